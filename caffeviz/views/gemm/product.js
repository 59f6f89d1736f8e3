// A product drawn to scale: the left factor beside the result, the right factor above it.

import { svg } from "../shared/dom.js";
import { leading, offset, title } from "./layout.js";

const THINNEST = 4; // Pixels.
// In em: between two matrices, the margins for labels, and the least cell that has room for its offset.
const [GAP, SIDE, TOP, BOTTOM, NUMBERED] = [0.6, 4.6, 1.4, 1.6, 0.9];

/**
 * Pixels an element, the same in both products.
 * @param {import("./layout.js").Gemm} gemm @param {import("../shared/axes.js").Size} size
 */
export function scaleOf({ m, n, k }, { width, height, em }) {
  const room = Math.min(height - (TOP + GAP + BOTTOM) * em, width - (2 * SIDE + GAP) * em);
  return Math.min(2.8 * em, Math.max(room, 3 * em) / (k + Math.max(m, n)));
}

/** Whether cells have room for their offsets. @param {number} scale @param {number} em */
export const isNumbered = (scale, em) => scale >= Math.max(16, NUMBERED * em);

/** Whether a side is drawn longer than it is, to be seen. @param {number[]} sizes @param {number} scale */
export const isWidened = (sizes, scale) => Math.min(...sizes) * scale < THINNEST;

/** @param {number} count */
const upTo = (count) => [...Array(count).keys()];

/**
 * @param {import("./layout.js").Matrix} matrix
 * @param {{x: number, y: number, width: number, height: number}} box
 * @param {number | null} row the lit row; null for all
 * @param {number | null} column
 * @param {boolean} hasNumbers
 */
function drawMatrix(matrix, box, row, column, hasNumbers) {
  const { x, y, width, height } = box;
  const [dx, dy] = [width / matrix.columns, height / matrix.rows];
  const [litWidth, litHeight] = [dx, dy].map((size) => Math.max(size, THINNEST));
  const lit = {
    ...box,
    ...(row !== null && { y: y + Math.min(row * dy, height - litHeight), height: litHeight }),
    ...(column !== null && { x: x + Math.min(column * dx, width - litWidth), width: litWidth }),
  };
  // The lines run the way memory does: between the stored rows, or between groups of them.
  const [count, extent] = matrix.flipped ? [matrix.columns, width] : [matrix.rows, height];
  const bands = Math.max(1, Math.min(count, Math.floor(extent / 6)));
  const grain = upTo(bands).map((band) => {
    const at = (band * extent) / bands;
    return matrix.flipped ? `M${x + at},${y}v${height}` : `M${x},${y + at}h${width}`;
  });
  const numbers = upTo(hasNumbers ? matrix.rows : 0).map((r) =>
    upTo(matrix.columns).map((c) => {
      const on = (row ?? r) === r && (column ?? c) === c;
      const place = { x: x + (c + 0.5) * dx, y: y + (r + 0.5) * dy, class: on ? "cv-gm-on" : null };
      return svg("text.cv-gm-number", place, String(offset(matrix, r, c)));
    }),
  );
  return svg(
    `g.cv-gm-${matrix.name}`,
    { "data-matrix": matrix.name, style: { "--cell": `${dx}px` } },
    svg("rect.cv-gm-box", box),
    svg("path.cv-gm-grain", { d: grain.join("") }),
    svg("rect.cv-gm-lit", lit),
    numbers,
  );
}

/**
 * @param {import("./layout.js").Matrix[]} three the left factor, the right factor and the result
 * @param {number[]} cell a row and a column of that result
 * @param {number} scale @param {import("../shared/axes.js").Size} size
 * @returns {{parts: Element[], cellAt: (x: number, y: number) => number[] | null}}
 */
export function drawProduct([left, top, result], [row, column], scale, { width, height, em }) {
  const [tall, wide, inner] = [left.rows, top.columns, top.rows].map((n) => Math.max(THINNEST, n * scale));
  const [gap, hasNumbers] = [GAP * em, isNumbered(scale, em)];
  const x = (width + inner + gap - wide) / 2;
  const y = (height + inner + gap - tall) / 2;
  const boxes = [
    { x: x - gap - inner, y, width: inner, height: tall },
    { x, y: y - gap - inner, width: wide, height: inner },
    { x, y, width: wide, height: tall },
  ];
  /** @type {(matrix: import("./layout.js").Matrix, at: number, level: number, anchor: string) => Element} */
  const label = (matrix, at, level, anchor) =>
    svg(
      `text.cv-gm-${matrix.name}`,
      { x: at, y: level, "text-anchor": anchor },
      svg("tspan.cv-gm-name", title(matrix)),
      ` ${leading(matrix)}`,
    );
  /** @type {(text: string, at: number, level: number, anchor: string) => Element} */
  const size = (text, at, level, anchor) => svg("text", { x: at, y: level, "text-anchor": anchor }, text);
  const middle = [y + (tall * (row + 0.5)) / left.rows, x + (wide * (column + 0.5)) / top.columns];
  const [above, below] = [boxes[1].y - 0.4 * em, y + tall + 1.2 * em];
  const parts = [
    drawMatrix(left, boxes[0], row, null, hasNumbers),
    drawMatrix(top, boxes[1], null, column, hasNumbers),
    drawMatrix(result, boxes[2], row, column, hasNumbers),
    !hasNumbers && svg("path.cv-gm-guide", { d: `M${x - gap},${middle[0]}H${middle[1]}V${y - gap}` }),
    label(left, x - gap - 0.3 * em, below, "end"),
    label(top, x - gap - 0.3 * em, Math.min(boxes[1].y + em, y - 1.4 * em), "end"),
    label(result, x, below, "start"),
    size(`${left.axes[0]} = ${left.rows}`, boxes[0].x - 0.4 * em, y + tall / 2 + 0.3 * em, "end"),
    size(`K = ${top.rows}`, x + wide + 0.4 * em, boxes[1].y + inner / 2 + 0.45 * em, "start"),
    size(`${top.axes[1]} = ${top.columns}`, x, above, "start"),
  ];
  /** A point in the result chooses a cell; in a factor, only a row or a column. */
  const cellAt = (/** @type {number} */ px, /** @type {number} */ py) => {
    const near = ({ x, y, width, height } = boxes[0]) =>
      px >= x - 4 && px <= x + width + 4 && py >= y - 4 && py <= y + height + 4;
    const [r, c] = [((py - y) / tall) * left.rows, ((px - x) / wide) * top.columns].map(Math.floor);
    return near(boxes[2]) ? [r, c] : near(boxes[0]) ? [r, column] : near(boxes[1]) ? [row, c] : null;
  };
  return { parts, cellAt };
}
