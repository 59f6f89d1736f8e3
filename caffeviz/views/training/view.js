// Panels of curves with one cursor: a solver's history as it grows, or a solver file's schedule.

import { skippedList } from "../net/parts.js";
import { onAppearance } from "../shared/colour.js";
import { button, fill, h, toggle } from "../shared/dom.js";
import { nearest, plot, reading } from "./plot.js";

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, heading, announce, keys }) {
  /** @type {{chart: ReturnType<typeof plot>, legend: HTMLElement, panel: any}[]} */
  let drawn = [];
  /** @type {number | null} */
  let hovered = null;
  const [notes, panels] = [h("div.cv-stack.cvt-notes"), h("div")];
  const frame = h("div.cvt-panels", panels);
  const log = toggle("Log scale", state.get("log_scale"), (on) => state.set("log_scale", on));
  const latest = button("Latest", () => state.set("selection", null));
  const hint = h("span.cv-muted.cv-grow", "Click the plot, or use the arrow keys, to read off an iteration.");
  fill(
    el,
    h("div.cv-row", log, latest, hint),
    notes,
    skippedList(payload.skipped ?? []),
    frame,
    payload.settings ? h("pre.cv-mono.cv-panel.cvn-text", payload.settings) : null,
  );

  const iterations = () => payload.panels[0].series[0].x;
  const snap = (/** @type {PointerEvent} */ event) =>
    iterations()[nearest(iterations(), drawn[0].chart.iterationAt(event))] ?? null;

  function read() {
    const at = hovered ?? state.get("selection");
    for (const { chart, legend, panel } of drawn) {
      const values = panel.series.map((/** @type {any} */ curve) =>
        reading(curve, panel.unit, at ?? payload.span[1]),
      );
      fill(legend, h("b", panel.title), values);
      chart.point(at);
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
    const width = Math.max(20, frame.clientWidth / Number.parseFloat(getComputedStyle(frame).fontSize) || 60);
    heading(payload.name, [
      payload.detail,
      payload.isRunning && [" ", h("span.cv-badge.cv-good.cv-running", "running")],
    ]);
    log.set(state.get("log_scale"));
    fill(
      notes,
      payload.notes.map((/** @type {string} */ note) => h("div.cv-note", note)),
      payload.warnings.map((/** @type {string} */ note) => h("div.cv-note.cv-bad", note)),
    );
    notes.hidden = !notes.childElementCount;
    drawn = payload.panels.map((/** @type {any} */ panel, /** @type {number} */ i) => {
      const options = {
        span: payload.span,
        width,
        isLog: !i && state.get("log_scale"),
        hasAxis: i === payload.panels.length - 1,
      };
      return { panel, chart: plot(panel, options), legend: h("div.cv-row") };
    });
    fill(
      panels,
      drawn.map(({ legend, chart }) => [legend, chart.element]),
    );
    read();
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
    if (x.length) state.set("selection", x[Math.max(0, Math.min(x.length - 1, i))]);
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
  draw();
  onAppearance(frame, draw);
  return {
    update(fresh) {
      payload = fresh;
      draw();
    },
  };
}
