// Where a gemm's elements lie in its three buffers. layout.py is the twin for text and pictures.

/**
 * @typedef {{m: number, n: number, k: number, transposes: string, dtype: string}} Gemm
 *
 * @typedef {object} Matrix A buffer, as the matrix that enters the product.
 * @property {string} name
 * @property {boolean} flipped it is the transpose of the row-major matrix that the buffer stores
 * @property {string} axes the letters of its height and width, such as "MK"
 * @property {number} rows
 * @property {number} columns
 * @property {number} ld the length of a stored row
 *
 * @typedef {{start: bigint, step: bigint, length: number}} Run evenly spaced offsets
 */

/** op(A), op(B) and C. @param {Gemm} gemm @returns {Matrix[]} */
export function matrices({ m, n, k, transposes }) {
  const [a, b] = [...transposes].map((letter) => letter === "T");
  return [
    { name: "A", flipped: a, axes: "MK", rows: m, columns: k, ld: a ? m : k },
    { name: "B", flipped: b, axes: "KN", rows: k, columns: n, ld: b ? k : n },
    { name: "C", flipped: false, axes: "MN", rows: m, columns: n, ld: n },
  ];
}

/** @param {Matrix} matrix @returns {Matrix} */
export const transposed = (matrix) => ({
  ...matrix,
  flipped: !matrix.flipped,
  axes: matrix.axes[1] + matrix.axes[0],
  rows: matrix.columns,
  columns: matrix.rows,
});

/** @param {Matrix} matrix */
export const title = (matrix) => matrix.name + (matrix.flipped ? "ᵀ" : "");

/** @param {Matrix} matrix */
export const leading = (matrix) => `ld${matrix.name.toLowerCase()} = ${matrix.ld}`;

/** Offsets can pass 2 ** 53. @param {Matrix} matrix @param {number} row @param {number} column */
export function offset({ flipped, ld }, row, column) {
  return BigInt(flipped ? column : row) * BigInt(ld) + BigInt(flipped ? row : column);
}

/** What C[i, j] takes from A and B, and its own place. @param {Gemm} gemm @param {number[]} cell @returns {Run[]} */
export function usedOffsets(gemm, [i, j]) {
  const [a, b, c] = matrices(gemm);
  return [
    { start: offset(a, i, 0), step: offset(a, 0, 1), length: gemm.k },
    { start: offset(b, 0, j), step: offset(b, 1, 0), length: gemm.k },
    { start: offset(c, i, j), step: 1n, length: 1 },
  ];
}

/** C[i, j] in terms of the flat buffers. @param {Gemm} gemm @param {number[]} cell */
export function formula(gemm, cell) {
  const [a, b, c] = usedOffsets(gemm, cell);
  const [left, right] = [a, b].map(({ start, step }) => `${start} + ${step === 1n ? "" : step}p`);
  return `C[${c.start}] = sum of A[${left}] × B[${right}] for p = 0 to ${gemm.k - 1}`;
}

/**
 * The calls that Caffe makes to CBLAS and to cuBLAS. Each argument comes with the operand it belongs to, if any.
 * @param {Gemm} gemm
 * @returns {{name: string, args: string[][]}[]}
 */
export function calls(gemm) {
  const [a, b, c] = matrices(gemm);
  const letter = { float16: "h", float32: "s", float64: "d" }[gemm.dtype];
  const [m, n, k] = [[`M=${gemm.m}`, "A"], [`N=${gemm.n}`, "B"], [`K=${gemm.k}`]];
  const [first, second, out] = [a, b, c].map((x) => [`${x.name}, ${leading(x).replaceAll(" ", "")}`, x.name]);
  const flags = [a, b].map((x) => [x.flipped ? "Trans" : "NoTrans", x.name]);
  const ops = [b, a].map((x) => [x.flipped ? "OP_T" : "OP_N", x.name]);
  return [
    {
      name: `cblas_${letter}gemm`,
      args: [["RowMajor"], ...flags, m, n, k, ["alpha"], first, second, ["beta"], out],
    },
    {
      name: `cublas${letter.toUpperCase()}gemm`,
      args: [["handle"], ...ops, n, m, k, ["alpha"], second, first, ["beta"], out],
    },
  ];
}
