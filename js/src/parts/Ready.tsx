import type { ComponentChildren } from "preact";
import { mounted, SECTIONS } from "../features";
import type { Kernel } from "../kernel";
import { numbers, type Report, type View } from "../payload";
import type { Theme } from "../theme";
import { NARROW_PX, useWidth } from "../width";
import { Budget } from "./Budget";
import { Capacity } from "./Capacity";
import { Inspector } from "./Inspector";
import { Jobs } from "./Jobs";
import { Prose } from "./Prose";
import { Tables } from "./Tables";
import { Tiles } from "./Tiles";
import { Timeline } from "./Timeline";
import { Advice, Verdict } from "./Verdict";

interface Props {
  report: Report;
  view: View;
  onView(change: Partial<View>): void;
  kernel?: Kernel;
  theme: Theme;
  onOpen(job: string): void;
}

const LINES_SHOWN = 3;

/** A card with data: the answer first, then the evidence, then what is one click away. */
export function Ready({ report, view, onView, kernel, theme, onOpen }: Props) {
  const { stalls, whole, findings, notes, capacity } = report;
  const selected = view.selected === null ? -1 : stalls.ids.indexOf(view.selected);
  const viewport = view.viewport ?? whole;
  const [, ...laterActions] = report.verdict.actions;
  // On a phone, what runs to screens of its own is one click away.
  const [frame, width] = useWidth<HTMLDivElement>();
  const narrow = width < NARROW_PX;
  const shown = narrow ? 1 : LINES_SHOWN;
  const bought = capacity && <Capacity bought={capacity} />;
  const inTheOpen = !narrow && Boolean(capacity?.cascade.length);
  const jobs = report.jobs && <Jobs jobs={report.jobs} onOpen={onOpen} />;
  const timed = report.lanes.length + Object.keys(report.more_lanes).length > 0;

  /** A viewport of this length with the stall in its middle. */
  function around(stall: number, length_s: (stall_s: number) => number) {
    const [from_s, to_s] = [stalls.start_s, stalls.end_s].map(
      (s) => numbers(Float64Array, s)[stall],
    );
    const span_s = Math.min(length_s(to_s - from_s), whole.end_s);
    const start_s = Math.min(Math.max(0, (from_s + to_s - span_s) / 2), whole.end_s - span_s);
    const inView = to_s >= viewport.start_s && from_s <= viewport.end_s;
    return { inView, viewport: { ...viewport, start_s, end_s: start_s + span_s } };
  }
  function select(stall: number) {
    if (stall < 0) return onView({ selected: null });
    const moved = around(stall, () => viewport.end_s - viewport.start_s);
    onView({ selected: stalls.ids[stall], ...(!moved.inView && { viewport: moved.viewport }) });
  }
  function zoomToStall() {
    const margin_s = 6 * report.period_s;
    onView({ viewport: around(selected, (stall_s) => 2 * stall_s + margin_s).viewport });
  }

  return (
    <>
      <Verdict verdict={report.verdict} />
      {report.jobs?.leads && jobs}
      <Tiles tiles={report.tiles} />
      {report.budget.length > 0 && (
        <Budget budget={report.budget} caption={report.verdict.left_out} />
      )}
      {!report.jobs?.leads && jobs}
      {timed && (
        <Timeline {...{ report, view, onView, kernel, theme, selected }} onSelect={select} />
      )}
      {stalls.ids.length > 0 && (
        <Inspector
          {...{ report, kernel, selected }}
          signal={view.signal}
          onSelect={select}
          onZoom={zoomToStall}
        />
      )}
      {mounted(SECTIONS, report.sections, {})}
      {findings.length > 0 && (
        <div class="uc-findings">
          <h2>Findings</h2>
          {list(findings.slice(0, shown))}
        </div>
      )}
      {inTheOpen && bought}
      <div class="uc-notes">{list(notes.slice(0, shown))}</div>
      <div class="uc-more" ref={frame}>
        <Drawer title="More advice">
          {laterActions.length > 0 &&
            laterActions.map((action) => (
              <Advice key={action.action + action.evidence} {...action} />
            ))}
        </Drawer>
        <Drawer title="Cost and capacity">{!inTheOpen && bought}</Drawer>
        <Drawer title="More findings">{list(findings.slice(shown))}</Drawer>
        <Tables {...{ report, kernel }} onSelect={select} />
        <Drawer title="More notes">{list(notes.slice(shown))}</Drawer>
        <Drawer title="How this is worked out">{list(report.method)}</Drawer>
      </div>
    </>
  );
}

function Drawer({ title, children }: { title: string; children: ComponentChildren }) {
  if (!children) return null;
  return (
    <details>
      <summary>{title}</summary>
      {children}
    </details>
  );
}

function list(lines: string[]) {
  if (!lines.length) return null;
  return (
    <ul class="uc-lines">
      {lines.map((line) => (
        <li key={line}>
          <Prose text={line} />
        </li>
      ))}
    </ul>
  );
}
