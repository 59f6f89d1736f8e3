// The panels on screen, with the marks that follow the pointer and the selection across all of them.

import { fill, h, reveal } from "../shared/dom.js";
import { formatNumber } from "../shared/format.js";
import { Geometry } from "./geometry.js";
import { paint } from "./mosaic.js";

/** @typedef {import("./panels.js").Panel} Panel @typedef {import("./page.js").Page} Page */

/** What the colours mean. @param {Panel} panel @param {Page} page @param {any} settings */
function legend({ ranges }, page, settings) {
  const [low, high] = ranges[0];
  const own = settings.scale === "channel" && page.tileCount > 1;
  const [below, above] = settings.scale === "clipped" ? [low < 0 ? "≤ " : "", "≥ "] : ["", ""];
  const labels = own
    ? [low < 0 ? "−max" : "0", "each tile's own", "max"]
    : [below + formatNumber(low, 3), low < 0 ? "0" : "", above + formatNumber(high, 3)];
  const bar = h(settings.grey || page.colour.axis !== null ? "div.cvb-ramp.cvb-grey" : "div.cvb-ramp");
  const ticks = labels.map((label) => h("span", label));
  return h("div.cvb-legend", bar, h("div.cvb-ticks", ticks));
}

/** @param {Panel} panel */
function title({ name, state }) {
  if (name === "difference") return h("div.cvb-side", h("b", "host − device"));
  return h("div.cvb-side", h(`span.cv-badge.cv-${name}`, name), h("span.cv-muted", state));
}

/**
 * @param {any} blob the payload
 * @param {{hover: (index: number[] | null) => void, pick: (index: number[]) => void, zoom: () => void}} on
 */
export function createFigures(blob, on) {
  const element = h("div.cvb-figures", { tabindex: 0, role: "img" });
  /** @type {Geometry | null} */
  let geometry = null;

  const indexUnder = (/** @type {MouseEvent} */ { target, offsetX, offsetY }) =>
    (target instanceof HTMLCanvasElement && geometry?.indexAt(offsetX, offsetY)) || null;
  element.addEventListener("pointermove", (/** @type {MouseEvent} */ event) => on.hover(indexUnder(event)));
  element.addEventListener("pointerleave", () => on.hover(null));
  element.addEventListener("click", (/** @type {MouseEvent} */ event) => {
    const index = indexUnder(event);
    if (index && event.detail === 2) on.zoom();
    else if (index) on.pick(index);
  });

  /** @param {Page} page @param {Panel[]} panels @param {any} settings @param {number} room in height */
  function draw(page, panels, settings, room) {
    const em = Number.parseFloat(getComputedStyle(element).fontSize);
    const width = (element.clientWidth - (panels.length - 1) * 1.2 * em) / panels.length;
    if (!(width > 0)) return; // Not on screen yet.
    const captions = String(page.inner.stop).length + (settings.scale === "channel" ? 6 : 0);
    geometry = new Geometry(page, {
      width,
      height: room - (panels.length > 1 ? 4.4 : 2.5) * em, // Less the titles and the legends.
      em,
      captions,
    });
    const canvases = panels.map((panel) => panel.values && h("canvas"));
    const drawn = panels.map((panel, i) => {
      const size = {
        width: `${Math.max(geometry.width, Math.min(width, 11 * em))}px`,
        height: `${geometry.height}px`,
      };
      const body = panel.values
        ? h(
            "div.cvb-canvas",
            canvases[i],
            h("div.cvb-hover", { hidden: true }),
            h("div.cvb-selection", { hidden: true }),
          )
        : h("div.cvb-nothing.cv-absent", { style: size }, panel.name === "difference" ? "" : "not allocated");
      const parts = [
        panels.length > 1 && title(panel),
        body,
        panel.values && panel.stats?.finite !== 0 && legend(panel, page, settings),
      ];
      return h("div.cvb-figure", { "data-state": panel.state, style: { "--room": `${width}px` } }, parts);
    });
    fill(element, drawn);
    for (const [i, canvas] of canvases.entries())
      if (canvas) paint(canvas, geometry, panels[i], blob, settings);
  }

  /** @param {"hover" | "selection"} kind @param {number[] | null} index */
  function mark(kind, index) {
    const cell = index && geometry?.page.cellOf(index);
    for (const box of element.querySelectorAll(`.cvb-${kind}`)) {
      box.hidden = !cell;
      if (!cell) continue;
      const [left, top] = geometry.centre(cell);
      const place = { left, top, width: geometry.cellWidth, height: geometry.cellHeight };
      for (const [name, pixels] of Object.entries(place)) box.style[name] = `${pixels}px`;
    }
    if (cell && kind === "selection") reveal(element, element.querySelector(".cvb-selection"));
  }

  /** Show words in place of values. @param {string} text */
  function say(text) {
    geometry = null;
    fill(element, h("div.cvb-nothing.cv-absent.cv-grow", text));
  }

  /** How many cells a row has, if a run of values is wrapped; else 0. */
  const wrapping = () => (geometry?.isWrapped ? geometry.across : 0);

  /** Which of the layout's axes of tiles have too many on screen: 1 for a grid's columns, 0 for the rows. */
  const crowded = () => [...(geometry?.isTooNarrow ? [1] : []), ...(geometry?.isTooHigh ? [0] : [])];

  return { element, crowded, draw, mark, say, wrapping };
}
