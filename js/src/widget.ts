/** The only file that knows anywidget. */
import type { AnyModel, Render } from "@anywidget/types";
import { decode } from "@msgpack/msgpack";
import { type FunctionComponent, h, render as show } from "preact";
import type { Kernel, Root, Titled } from "./kernel";
import { download, supersede, wakeAll } from "./page";

/** A busy kernel may never answer; the export then carries the detail that is already here. */
const EXPORT_PATIENCE_MS = 4000;

/** Draw `Top` in exports and saved notebooks, and as a widget. `first` names the view's traits. */
export function host<Payload, View extends object>(
  bundle: string,
  Top: FunctionComponent<Root<Payload, View>>,
  first: View,
) {
  wakeAll(bundle, Top, first);
  const keys = Object.keys(first);

  const render: Render = ({ model, el }) => {
    const kernel = connect(model, bundle, draw);
    let payload = decode(model.get("_payload")) as Payload;

    function draw() {
      const view = Object.fromEntries(keys.map((key) => [key, model.get(key)])) as View;
      show(h(Top, { payload, view, onView, kernel }), el);
    }
    function onView(change: Partial<View>) {
      for (const [key, value] of Object.entries(change)) model.set(key, value);
      try {
        model.save_changes();
      } catch {
        kernel.catchUp().catch(() => {}); // It finds out that the kernel has stopped.
      }
    }

    for (const key of keys) model.on(`change:${key}`, draw);
    model.on("change:_payload", () => {
      payload = decode(model.get("_payload")) as Payload;
      draw();
    });
    const release = supersede(model.get("_key"), el);
    keepOwnKeys(el);
    draw();
    return () => {
      release();
      show(null, el);
    };
  };
  return { render };
}

const OWN_KEYS = /^(Arrow.*|Home|End|Escape|Enter| )$/;

/** Jupyter sees each key first, and leaves it alone only if the focused element opts out. */
function keepOwnKeys(element: HTMLElement) {
  const claim = ({ target, key, ctrlKey, metaKey, altKey, shiftKey }: KeyboardEvent) => {
    if (!(target instanceof Element && element.contains(target))) return;
    const plain = !(ctrlKey || metaKey || altKey || shiftKey);
    const own = plain && OWN_KEYS.test(key) && !target.matches(".utilcard");
    target.toggleAttribute("data-lm-suppress-shortcuts", own);
  };
  element.addEventListener("focusin", () => window.addEventListener("keydown", claim, true));
  element.addEventListener("focusout", () => window.removeEventListener("keydown", claim, true));
}

/** `changed` is called when the kernel turns out to have stopped. */
function connect(model: AnyModel, bundle: string, changed: () => void): Kernel {
  const waiting = new Map<number, (error: string | undefined, packed?: DataView) => void>();
  let ahead_s = 0;
  model.on("msg:custom", ({ id, error }, [packed]) => {
    waiting.get(id)?.(error, packed);
    waiting.delete(id);
  });
  // Jupyter says this when the connection drops or returns. Only a message tells which it was.
  model.on("comm_live_update", () => setTimeout(() => kernel.catchUp().catch(() => {}), 500));

  const kernel: Kernel = {
    stopped: false,
    now: () => Date.now() / 1000 + ahead_s,
    // Every view of the card hears every answer, so ids must differ between views too.
    ask: <T>(want: string, given = {}) =>
      new Promise<T>((resolve, reject) => {
        const id = Math.floor(Math.random() * Number.MAX_SAFE_INTEGER);
        waiting.set(id, (error, packed) =>
          packed ? resolve(decode(packed) as T) : reject(new Error(error)),
        );
        try {
          model.send({ id, want, given });
        } catch {
          kernel.stopped = true;
          for (const settle of waiting.values()) settle("");
          changed();
        }
      }),
    async catchUp() {
      const now = await kernel.ask<number>("news", { revision: model.get("_revision") });
      ahead_s = now - Date.now() / 1000;
    },
    async save(held, view) {
      const late = new Promise<Titled>((resolve) => setTimeout(resolve, EXPORT_PATIENCE_MS, held));
      const payload = await Promise.race([
        kernel.ask<Titled>("export", view).catch(() => held),
        late,
      ]);
      // marimo serves the script from a URL, and keeps it out of the model.
      const script = model.get("_esm") ?? (await (await fetch(import.meta.url)).text());
      await download(payload, view, bundle, script);
      return payload !== held;
    },
  };
  return kernel;
}
