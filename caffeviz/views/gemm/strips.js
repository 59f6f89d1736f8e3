// The flat buffers, with the elements that one cell of C uses.

import { h, svg } from "../shared/dom.js";
import { formatCount, plural } from "../shared/format.js";
import { title } from "./layout.js";

const [MOST_CELLS, MOST_MARKS] = [32, 120];

/** Every element, in groups of one stored row. @param {number} count @param {number} ld @param {number[]} lit */
function cells(count, ld, lit) {
  const cell = (/** @type {number} */ at) => h(lit.includes(at) ? "span.cv-gm-on" : "span", at);
  const groups = Array.from({ length: count / ld }, (_, row) =>
    h(
      "span.cv-gm-group",
      Array.from({ length: ld }, (_, column) => cell(row * ld + column)),
    ),
  );
  return h("div.cv-gm-cells", groups);
}

/** The whole buffer as a bar. @param {number} count @param {number[]} starts @param {number} length of each mark */
function bar(count, starts, length) {
  const marks = starts.map(
    (at) => `M${(1000 * at) / count},0h${(1000 * length) / count}v1H${(1000 * at) / count}z`,
  );
  return svg(
    "svg.cv-gm-bar",
    { viewBox: "0 0 1000 1", preserveAspectRatio: "none" },
    svg("rect.cv-gm-box", { width: 1000, height: 1 }),
    svg("path.cv-gm-lit", { d: marks.join("") }),
  );
}

/**
 * @param {import("./layout.js").Matrix} matrix
 * @param {import("./layout.js").Run} run
 * @param {string} what the part of the matrix that is lit, such as "Row 3"
 */
export function drawStrip(matrix, run, what) {
  const count = matrix.rows * matrix.columns;
  const together = run.step === 1n || run.length === 1;
  const every = Math.ceil(run.length / MOST_MARKS);
  const lit = Array.from(
    { length: Math.ceil(run.length / every) },
    (_, p) => Number(run.start) + p * every * Number(run.step),
  );
  const where =
    run.length === 1
      ? `at offset ${run.start}`
      : `${plural(run.length, "value")} from offset ${run.start}, ${together ? "side by side" : `${run.step} apart`}`;
  const thinned = !together && every > 1 ? ` (${lit.length} marked)` : "";
  const stored = `Stored as ${plural(count / matrix.ld, "row")} of ${formatCount(matrix.ld)}`;
  return h(
    `div.cv-gm-strip.cv-gm-${matrix.name}`,
    { "data-buffer": matrix.name },
    h("span.cv-gm-name", matrix.name),
    count <= MOST_CELLS
      ? cells(count, matrix.ld, lit)
      : bar(count, together ? [lit[0]] : lit, together ? run.length : 1),
    h("div.cv-hint", `${stored}. ${what} of ${title(matrix)} is ${where}${thinned}.`),
  );
}
