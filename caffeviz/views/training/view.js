// Panels of curves with one cursor: a solver's history as it grows, or a solver file's schedule.

import { sizeOf } from "../shared/axes.js";
import { onAppearance } from "../shared/colour.js";
import { button, fill, h, toggle } from "../shared/dom.js";
import { skippedList } from "../shared/skipped.js";
import { nearest, plot, reading } from "./plot.js";

const HINT = "Click the plot, or use the arrow keys, to read off an iteration.";

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, heading, tools, announce, keys }) {
  /** @type {{panel: any, box: HTMLElement, isLast: boolean, legend: HTMLElement, chart?: any}[]} */
  let drawn = [];
  /** @type {number | null} */
  let hovered = null;
  const [notes, panels] = [h("div.cv-stack.cvt-notes"), h("div.cvt-panels")];
  const settings = payload.settings ? h("pre.cv-code", payload.settings) : null;
  const main = h("div.cv-fill.cvt-main", panels, settings);
  const log = toggle("Log scale", state.get("log_scale"), (on) => state.set("log_scale", on));
  const latest = button("Latest", () => state.set("selection", null));
  tools(log, latest);
  fill(el, notes, skippedList(payload.skipped ?? []), main, h("div.cv-hint", HINT));

  const iterations = () => payload.panels[0].series[0].x;
  const snap = (/** @type {PointerEvent} */ event) =>
    iterations()[nearest(iterations(), drawn[0].chart.valueAt(event))] ?? null;

  function read() {
    const at = hovered ?? state.get("selection");
    for (const { chart, legend, panel } of drawn) {
      const values = panel.series.map((/** @type {any} */ curve) =>
        reading(curve, panel.unit, at ?? payload.span[1]),
      );
      fill(legend, h("b", panel.title), values);
      chart?.point(at);
    }
    latest.ariaPressed = String(state.get("selection") === null);
    if (hovered === null && !payload.isRunning)
      announce(
        drawn
          .flatMap(({ legend }) => [...legend.children].slice(1).map((part) => part.textContent))
          .join("; "),
      );
  }

  function draw() {
    log.set(state.get("log_scale"));
    drawn = payload.panels.map((/** @type {any} */ panel, /** @type {number} */ i) => {
      const isLast = i === payload.panels.length - 1;
      const box = h("div.cvt-plot", { style: { flex: `${panel.height} 1 ${isLast ? 3.5 : 1}em` } });
      return { panel, box, isLast, legend: h("div.cv-row") };
    });
    fill(
      panels,
      drawn.map(({ legend, box }) => [legend, box]),
    );
    read(); // The legends take their room first.
    for (const [i, each] of drawn.entries()) {
      const options = { span: payload.span, isLog: !i && state.get("log_scale"), isLast: each.isLast };
      each.chart = plot(each.panel, sizeOf(each.box), options);
      each.box.append(each.chart.element);
    }
    read();
  }

  function update(/** @type {any} */ fresh) {
    payload = fresh;
    const badge = payload.isRunning && [" ", h("span.cv-badge.cv-good.cv-running", "running")];
    heading(payload.name, [payload.detail, badge]);
    fill(
      notes,
      payload.notes.map((/** @type {string} */ note) => h("div.cv-note", note)),
      payload.warnings.map((/** @type {string} */ note) => h("div.cv-note.cv-bad", note)),
    );
    notes.hidden = !notes.childElementCount;
    main.style.setProperty("--cv-height", payload.panels.length > 2 ? "33em" : "25em");
    draw();
  }

  const hover = (/** @type {PointerEvent} */ event) => {
    hovered = event.type === "pointerleave" ? null : snap(event);
    read();
  };
  for (const type of ["pointermove", "pointerleave"]) panels.addEventListener(type, hover);
  panels.addEventListener("pointerdown", (/** @type {PointerEvent} */ event) =>
    state.set("selection", snap(event)),
  );
  const move = (/** @type {number} */ by) => () => {
    const x = iterations();
    const i =
      nearest(x, state.get("selection") ?? payload.span[1]) +
      (Math.abs(by) < 1 ? Math.sign(by) * Math.ceil(Math.abs(by) * x.length) : by);
    hovered = null;
    const to = x[Math.max(0, Math.min(x.length - 1, i))];
    return x.length > 0 && to !== state.get("selection") && state.set("selection", to);
  };
  keys({
    ArrowLeft: move(-1),
    ArrowRight: move(1),
    PageUp: move(-0.1),
    PageDown: move(0.1),
    Home: move(Number.NEGATIVE_INFINITY),
    End: () => state.set("selection", null),
  });
  state.on("selection", read);
  state.on("log_scale", draw);
  update(payload);
  onAppearance(main, draw);
  return { update };
}
