// The two log-log charts: speed by size, and the roofline.

import { axes, logarithmic } from "../shared/axes.js";
import { h, svg } from "../shared/dom.js";
import { formatBytes } from "../shared/format.js";
import { ceiling, figure, ridge, sizeText, tone } from "./rows.js";

/** @typedef {import("./rows.js").Shown} Shown @typedef {import("./rows.js").Row} Row */

const MARKS = [
  "M-4,0a4,4 0 1 0 8,0a4,4 0 1 0 -8,0",
  "M-3.6,-3.6h7.2v7.2h-7.2z",
  "M0,-5l4.8,8.4h-9.6z",
  "M0,-5l5,5l-5,5l-5,-5z",
  "M0,5l4.8,-8.4h-9.6z",
  "M-1.6,-5h3.2v3.4h3.4v3.2h-3.4v3.4h-3.2v-3.4h-3.4v-3.2h3.4z",
  "M5,0l-8.4,4.8v-9.6z",
  "M-5,0l8.4,4.8v-9.6z",
];

/** @param {{side: string, source: string}} owner a series or a roof */
const look = ({ side, source }) => `${tone(side)}.cv-pf-${source}`;

/** @param {import("./rows.js").Series} series */
const mark = (series) => svg("path.cv-pf-mark", { d: MARKS[series.mark % MARKS.length] });

/** @param {Shown} shown */
export const legend = (shown) =>
  shown.series.map((series) =>
    h(
      "span.cv-pf-key",
      svg(
        `svg.${look(series)}`,
        { viewBox: "-13 -7 26 14" },
        svg("path.cv-pf-line", { d: "M-13,0H13" }),
        mark(series),
      ),
      `${series.label} (${series.source})`,
    ),
  );

/** @typedef {import("../shared/axes.js").Size} Size */

/** A log scale with some room around the values, and two or more powers of its base. @param {number[]} values */
function around(values, base = 10, margin = 1.35) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const room = Math.max(margin, Math.sqrt((base * base * 1.01 * low) / high));
  return logarithmic(low / room, high * room, base);
}

/** @param {number[]} speeds in FLOP/s @param {string} title */
const speedAxis = (speeds, title) => ({
  scale: around(speeds),
  format: (/** @type {number} */ speed) => figure(speed / 1e9),
  title,
});

/** A row's mark, which selects it. @param {Row} row @param {number} x @param {number} y @param {Size} size */
const point = (row, x, y, { em }) =>
  svg(
    `g.cv-pf-point.${look(row.series)}`,
    { transform: `translate(${x},${y}) scale(${em / 13})`, "data-row": row.index },
    svg(
      "title",
      `${row.shape.place ?? ""} ${sizeText(row.shape)}, ${row.series.label} (${row.series.source})`,
    ),
    svg("circle.cv-pf-halo", { r: 8.5 }),
    mark(row.series),
  );

/** @param {Shown} shown @param {Size} size @param {number | null} crossover */
export function speedChart(shown, size, crossover) {
  // Both settings of the switch share one scale, so that the eye sees the GPU's curve move.
  const reach = shown.rows.flatMap(({ shape, low, high, upload, download }) => [
    shape.flops / low,
    shape.flops / (upload + high + download),
  ]);
  const square = shown.rows.every(({ shape }) => shape.m === shape.n && shape.n === shape.k);
  const title = square ? "n, for M = N = K = n" : "n, the cube root of M × N × K";
  const scale = around(
    shown.rows.map((row) => row.shape.edge),
    2,
    1.25,
  );
  const copies = shown.variant.source && !shown.resident ? ", with copies" : "";
  const up = speedAxis(reach, `GFLOP/s${copies}`);
  const { element, x, y, right, top, bottom } = axes("Speed by size", size, { scale, title }, up);
  const level = (/** @type {Row} */ row, compute = row.compute) =>
    y(row.shape.flops / (row.total - row.compute + compute));
  const lines = shown.series.map((series) =>
    svg(
      `g.${look(series)}`,
      svg("polyline.cv-pf-line", {
        points: series.rows.map((row) => `${x(row.shape.edge)},${level(row)}`).join(" "),
      }),
      svg("path.cv-pf-spread", {
        d: series.rows
          .map((row) => `M${x(row.shape.edge)},${level(row, row.low)}V${level(row, row.high)}`)
          .join(""),
      }),
    ),
  );
  if (crossover) {
    const at = x(Math.min(scale.high, Math.max(scale.low, crossover)));
    const caption = { x: right - 0.3 * size.em, y: bottom - 0.4 * size.em, "text-anchor": "end" };
    const shade = svg("rect", { x: at, y: top, width: right - at, height: bottom - top });
    const line = svg("path", { d: `M${at},${top}V${bottom}` });
    element.append(
      svg("g.cv-pf-crossover", shade, line, svg("text", caption, `crossover, n ≈ ${crossover}`)),
    );
  }
  element.append(...lines, ...shown.rows.map((row) => point(row, x(row.shape.edge), level(row), size)));
  return element;
}

/** @param {Shown} shown @param {Size} size */
export function roofline(shown, size) {
  const scale = around([...shown.rows.map((row) => row.shape.intensity), ...shown.roofs.map(ridge)], 2, 1.7);
  const ends = shown.roofs.flatMap((roof) => [ceiling(roof, scale.low), 1.3 * roof.flops]);
  const across = { scale, title: "FLOP for each byte of the operands" };
  const up = speedAxis([...shown.rows.map((row) => row.speed), ...ends], "GFLOP/s, computation alone");
  const { element, x, y } = axes("Roofline", size, across, up);
  for (const roof of shown.roofs) {
    const corners = [scale.low, ridge(roof), scale.high].map((at) => `${x(at)},${y(ceiling(roof, at))}`);
    element.append(roofLine(roof, corners.join(" ")));
  }
  element.append(...shown.rows.map((row) => point(row, x(row.shape.intensity), y(row.speed), size)));
  return element;
}

/** @param {import("./rows.js").Roof} roof @param {string} points */
const roofLine = (roof, points) =>
  svg(`g.cv-pf-roof.cv-pf-${roof.dtype}.${look(roof)}`, svg("polyline.cv-pf-line", { points }));

/** @param {Shown} shown */
export function roofKeys({ roofs }) {
  const mixed = new Set(roofs.map((roof) => roof.dtype)).size > 1;
  return roofs.map((roof) =>
    h(
      "div.cv-pf-key",
      svg("svg", { viewBox: "-13 -7 26 14" }, roofLine(roof, "-13,0 13,0")),
      `${roof.side.toUpperCase()}${mixed ? ` ${roof.dtype}` : ""} (${roof.source}): `,
      `${figure(roof.flops / 1e9)} GFLOP/s, ${formatBytes(roof.bandwidth)}/s`,
    ),
  );
}
