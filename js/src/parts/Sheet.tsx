import { type ComponentChildren, Fragment } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Theme } from "../theme";

interface Props {
  title: string;
  subtitle?: string;
  badges?: string[];
  theme: Theme;
  state?: string;
  /** Beside the title. */
  actions?: ComponentChildren;
  children: ComponentChildren;
}

/** The paper that everything is drawn on, with its styles and its heading. */
export function Sheet({ title, subtitle, badges, theme, state, actions, children }: Props) {
  const sheet = useKeptFocus();
  return (
    <div class="utilcard" ref={sheet} data-theme={theme} data-state={state ?? "ready"}>
      <style>{STYLES}</style>
      <div class="uc-sheet">
        <div class="uc-header">
          <div>
            <div class="uc-title">
              <h1>{title}</h1>
              {badges?.map((badge) => (
                <span key={badge} class="uc-badge">
                  {badge}
                </span>
              ))}
            </div>
            {subtitle && (
              <p class="uc-subtitle uc-muted">
                {subtitle.split(/(?<= ·) /).map((part) => (
                  <Fragment key={part}>
                    <span>{part}</span>{" "}
                  </Fragment>
                ))}
              </p>
            )}
          </div>
          <div class="uc-actions">{actions}</div>
        </div>
        {children}
      </div>
    </div>
  );
}

/** A button such as Reset zoom goes when pressed. The focus would then leave the notebook. */
function useKeptFocus() {
  const sheet = useRef<HTMLDivElement>(null);
  const had = sheet.current?.matches(":focus-within");
  useLayoutEffect(() => {
    const element = sheet.current;
    if (!had || !element || element.matches(":focus-within")) return;
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
    element.addEventListener("blur", () => element.removeAttribute("tabindex"), { once: true });
  });
  return sheet;
}
