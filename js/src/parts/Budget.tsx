import type { Bucket } from "../payload";
import { Swatch } from "./Swatch";

/** The budget bar. Its legend also gives the bubbles' colours. */
export function Budget({ budget, caption }: { budget: Bucket[]; caption?: string }) {
  const longest_s = Math.max(...budget.map((bucket) => bucket.seconds));
  return (
    <div class="uc-budget">
      <h2>Where the time went</h2>
      <div class="uc-budget-bar" aria-hidden="true">
        {budget.map(
          ({ name, fill, seconds, percent }) =>
            seconds > 0 && (
              <span
                key={name}
                title={`${name} ${percent}`}
                style={{ "--fill": fill, flexGrow: seconds / longest_s }}
              />
            ),
        )}
      </div>
      <ul class="uc-legend">
        {budget.map(({ name, fill, percent, amount }) => (
          <li key={name}>
            <Swatch fill={fill} />
            {name} <b>{percent}</b> <span class="uc-muted">{amount}</span>
          </li>
        ))}
      </ul>
      {caption && <p class="uc-caption">{caption}</p>}
    </div>
  );
}
