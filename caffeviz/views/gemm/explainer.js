// One gemm from three sides: as Caffe writes it, as cuBLAS reads it, and as it lies in memory.

import { sizeOf } from "../shared/axes.js";
import { onAppearance } from "../shared/colour.js";
import { fill, h, onKeys, svg } from "../shared/dom.js";
import { calls, formula, matrices, title, transposed, usedOffsets } from "./layout.js";
import { drawProduct, isNumbered, isWidened, scaleOf } from "./product.js";
import { drawStrip } from "./strips.js";

const SWAP =
  "cuBLAS is column-major, and a row-major buffer read column by column is its own " +
  "transpose. So Caffe passes B before A and N before M, and asks for Cᵀ, whose column-major bytes are " +
  "exactly the row-major C. Nothing is copied or moved.";

/**
 * A labelled whole number, kept within its bounds.
 * @param {string} label @param {number} min @param {(value: number) => void} onchange
 */
export function numberField(label, min, onchange) {
  let shown = min;
  const input = h("input.cv-input", { type: "number", min, step: 1, "aria-label": label });
  const set = (/** @type {number} */ value, /** @type {number} */ max) => {
    shown = value;
    Object.assign(input, { value, max });
    input.style.width = `${Math.max(2, String(value).length) + 4.5}ch`;
  };
  const commit = () => {
    const typed = Number.isNaN(input.valueAsNumber) ? shown : Math.round(input.valueAsNumber);
    set(Math.max(min, Math.min(Number(input.max), typed)), Number(input.max));
    onchange(shown);
  };
  input.addEventListener("change", commit);
  // JupyterLab cancels Enter, and with it the change.
  input.addEventListener("keydown", (/** @type {KeyboardEvent} */ { key }) => key === "Enter" && commit());
  return Object.assign(h("label.cv-field", h("span", label), input), { set });
}

/** One of the two products, with its call. @param {(cell: number[]) => void} choose @param {string} label */
function half(choose, label) {
  const [heading, call] = [h("div"), h("code.cv-code.cv-gm-call")];
  const picture = svg("svg.cv-gm-product", { tabindex: 0, role: "img", "aria-label": `${label} product` });
  /** @type {ReturnType<typeof drawProduct>} */
  let drawn;
  const point = (/** @type {PointerEvent} */ event) => {
    const { x, y } = picture.getBoundingClientRect();
    const cell = event.buttons === 1 && drawn.cellAt(event.clientX - x, event.clientY - y);
    if (cell) choose(cell);
  };
  picture.addEventListener("pointerdown", (/** @type {PointerEvent} */ event) => {
    picture.setPointerCapture(event.pointerId);
    point(event);
  });
  picture.addEventListener("pointermove", point);
  /**
   * @param {import("./layout.js").Matrix[]} three @param {{name: string, args: string[][]}} blas
   */
  const write = (three, blas) => {
    const [left, top, result] = three.map(title);
    fill(heading, h("span.cv-label", `${label}: `), h("b", `${result} = ${left} ${top}`));
    const args = blas.args.map(([text, owner], index) => [
      index > 0 && ", ",
      h(owner ? `span.cv-gm-arg.cv-gm-${owner}` : "span", text),
    ]);
    fill(call, `${blas.name}(`, args, ")");
  };
  const draw = (/** @type {Parameters<typeof drawProduct>} */ ...args) => {
    drawn = drawProduct(...args);
    fill(picture, drawn.parts);
  };
  return { parts: [heading, picture, call], picture, write, draw };
}

/**
 * @param {{onchoose?: (cell: number[]) => void, announce: (sentence: string) => void}} options
 * @returns {{element: HTMLElement, keys: Record<string, () => unknown>,
 *   show: (gemm: import("./layout.js").Gemm, cell?: number[]) => void}}
 */
export function explainer({ onchoose, announce }) {
  /** @type {import("./layout.js").Gemm} */
  let gemm;
  let cell = [0, 0];
  const choose = (/** @type {number[]} */ wanted) => {
    show(gemm, wanted);
    announce(sum.textContent);
    onchoose?.(cell);
  };
  const caffe = half(choose, "Caffe, row-major");
  const cublas = half(([row, column]) => choose([column, row]), "cuBLAS, column-major");
  const row = numberField("Row", 0, (i) => choose([i, cell[1]]));
  const column = numberField("Column", 0, (j) => choose([cell[0], j]));
  const [sum, legend, strips] = [h("span.cv-mono.cv-gm-sum"), h("span"), h("div.cv-gm-strips")];
  const halves = h("div.cv-fill.cv-gm-halves", caffe.parts, cublas.parts);

  /** @param {import("./layout.js").Gemm} next @param {number[]} [wanted] */
  function show(next, wanted = next === gemm ? cell : [next.m >> 1, next.n >> 1]) {
    gemm = next;
    cell = [gemm.m, gemm.n].map((size, axis) => Math.max(0, Math.min(size - 1, wanted[axis])));
    const [[i, j], [a, b, c], blas] = [cell, matrices(gemm), calls(gemm)];
    const swapped = [b, a, c].map(transposed);
    caffe.write([a, b, c], blas[0]);
    cublas.write(swapped, blas[1]);
    row.set(i, gemm.m - 1);
    column.set(j, gemm.n - 1);
    fill(sum, formula(gemm, cell));
    const [runs, parts] = [usedOffsets(gemm, cell), [`Row ${i}`, `Column ${j}`, `Cell (${i}, ${j})`]];
    fill(
      strips,
      [a, b, c].map((matrix, index) => drawStrip(matrix, runs[index], parts[index])),
    );
    const size = sizeOf(caffe.picture); // What the words have left.
    const scale = scaleOf(gemm, size);
    caffe.draw([a, b, c], [i, j], scale, size);
    cublas.draw(swapped, [j, i], scale, size);
    const remark = isWidened([gemm.m, gemm.n, gemm.k], scale) ? "; the thinnest side is not to scale" : "";
    fill(
      legend,
      `Memory runs along the lines${isNumbered(scale, size.em) ? "; cells show offsets" : remark}.`,
    );
  }

  const move = (/** @type {number} */ down, /** @type {number} */ across) => () =>
    choose([cell[0] + down, cell[1] + across]);
  const step = (/** @type {number} */ by) => () => {
    const i = cell[0] + Math.floor((cell[1] + by) / gemm.n);
    return i >= 0 && i < gemm.m && choose([i, (cell[1] + by + gemm.n) % gemm.n]);
  };
  const [up, down, left, right] = [move(-1, 0), move(1, 0), move(0, -1), move(0, 1)];
  const keys = {
    ArrowUp: up,
    ArrowDown: down,
    ArrowLeft: left,
    ArrowRight: right,
    PageUp: step(-1),
    PageDown: step(1),
  };
  onKeys(cublas.picture, { ArrowUp: left, ArrowDown: right, ArrowLeft: up, ArrowRight: down });
  const element = h(
    "div.cv-stack.cv-gm",
    halves,
    h("div.cv-row", h("span.cv-label", "Cell of C"), row, column, sum),
    strips,
    h("details.cv-hint", h("summary", legend, " ", h("b", "Why does cuBLAS get B before A?")), SWAP),
  );
  onAppearance(halves, () => gemm && show(gemm));
  onKeys(element, keys);
  return { element, keys, show };
}
