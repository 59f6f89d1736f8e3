// Bars of time: one call's upload, computation and download, and a trace's time by layer.

import { h } from "../shared/dom.js";
import { formatSeconds, plural } from "../shared/format.js";
import { figure, percent, sizeText, tone } from "./rows.js";

/** @typedef {import("./rows.js").Shown} Shown @typedef {import("./rows.js").Row} Row */

/** @param {string} part @param {number} share of the track */
const segment = (part, share) =>
  share > 0 && h(`span.cv-pf-${part}`, { style: { width: `${100 * share}%` } });

/** @param {number} row @param {string} side @param {any} label @param {any} segments @param {string} time @param {any} source */
const line = (row, side, label, segments, time, source) =>
  h(
    `div.cv-pf-bar.${tone(side)}`,
    { "data-row": row },
    label,
    h("span.cv-pf-track", segments),
    h("span.cv-pf-time", time),
    source,
  );

export const partKeys = () =>
  ["upload", "compute", "download"].map((part) => h("span.cv-pf-key.cv-device", h(`i.cv-pf-${part}`), part));

/** Which side wins a shape, and by how much. @param {Row[]} rows */
function winner(rows) {
  const [cpu, gpu] = ["cpu", "gpu"].map((side) =>
    Math.min(
      ...rows.filter((row) => row.method === "gemm" && row.series.side === side).map((row) => row.total),
    ),
  );
  if (!Number.isFinite(cpu + gpu) || new Set(rows.map((row) => row.shape)).size > 1) return null;
  const [side, ratio] = gpu < cpu ? ["gpu", cpu / gpu] : ["cpu", gpu / cpu];
  const times = ratio < 9.95 ? ratio.toFixed(1) : figure(Math.round(ratio));
  return h(`span.cv-pf-winner.${tone(side)}`, `${side.toUpperCase()} ${times}× faster`);
}

/** The rows of each size, on a scale of their own. It holds still when the copies are switched off. @param {Shown} shown */
export function callBars(shown) {
  /** @type {Map<any, Row[]>} */
  const groups = new Map();
  for (const row of shown.rows) {
    const key = row.shape.place ? row.shape : sizeText(row.shape);
    groups.set(key, [...(groups.get(key) ?? []), row]);
  }
  return [...groups.values()].map((rows) => {
    const longest = Math.max(...rows.map((row) => row.upload + row.compute + row.download));
    const { shape } = rows[0];
    const bars = rows.map((row) => {
      const parts = shown.resident ? ["compute"] : ["upload", "compute", "download"];
      const segments = parts.map((part) => segment(part, /** @type {any} */ (row)[part] / longest));
      const { label, side, source } = row.series;
      return line(
        row.index,
        side,
        h("span", label),
        segments,
        formatSeconds(row.total),
        h("span.cv-muted", source),
      );
    });
    const name = h(
      "div.cv-pf-name",
      shape.place && h("div.cv-pf-place", shape.place),
      h("div", sizeText(shape)),
      winner(rows),
    );
    return h("div.cv-pf-group", { style: { "--lines": rows.length } }, name, bars);
  });
}

/** What each layer's calls took, the costliest first. @param {Shown} shown @param {any} payload */
export function layerBars(shown, payload) {
  /** @type {any[]} */
  const uses = payload.uses.map((/** @type {any} */ use, /** @type {number} */ index) => {
    const [seconds, source] = shown.variant.costs[index];
    return { ...use, seconds: seconds ?? 0, source, shape: payload.shapes[use.shape] };
  });
  uses.sort((a, b) => b.seconds - a.seconds);
  const total = uses.reduce((sum, use) => sum + use.seconds, 0);
  return uses.map(({ shape, side, place, calls, seconds, source }) => {
    const rows = shown.rows.filter((row) => row.shape === shape);
    const row = rows.findLast((each) => each.series.side === side) ?? rows[0];
    const detail = `${plural(calls, `${side.toUpperCase()} call`)}, ${sizeText(shape)}`;
    const label = h("span.cv-pf-place", place);
    const below = h("span.cv-muted.cv-pf-calls", h("span", detail), h("span", source));
    const time = seconds ? `${formatSeconds(seconds)}, ${percent(seconds / total)}` : "";
    return line(row.index, side, label, segment("compute", seconds / uses[0].seconds), time, below);
  });
}
