// The payload, joined into the rows that the reader's choices make.

import { formatCount, formatNumber } from "../shared/format.js";

/**
 * @typedef {import("../gemm/layout.js").Gemm & {flops: number, nbytes: number, intensity: number, edge: number,
 *   input: number, output: number, family: number, place: string | null}} Shape
 * @typedef {{side: string, source: string, dtype: string, flops: number, bandwidth: number}} Roof
 * @typedef {{label: string, side: string, source: string, mark: number, rows: Row[]}} Series
 *
 * @typedef {object} Row Times are seconds a call.
 * @property {number} index into the profile's rows
 * @property {Shape} shape
 * @property {Series} series
 * @property {string} method
 * @property {number} compute the median; `low` and `high` are its quartiles
 * @property {number} low
 * @property {number} high
 * @property {number} upload 0 on the CPU
 * @property {number} download
 * @property {number} total with the copies, unless the operands are on the device
 * @property {number} speed FLOP/s of the computation alone
 * @property {Roof} roof
 * @property {number} share of what the roof allows this shape
 *
 * @typedef {object} Shown
 * @property {Row[]} all
 * @property {Row[]} rows those of the chosen family, as are `series` and `roofs`
 * @property {Series[]} series
 * @property {Roof[]} roofs
 * @property {any} variant the chosen GPU
 * @property {boolean} resident
 */

/** @param {any} payload @param {string} card @param {boolean} resident @param {number} family or -1 @returns {Shown} */
export function chosenRows(payload, card, resident, family) {
  const variant = payload.variants.find((/** @type {any} */ each) => each.key === card);
  /** @type {Row[]} */
  const all = [];
  const series = payload.series.map((/** @type {any} */ { label, side, mark, rows }) => {
    /** @type {Series} */
    const line = { label, side, mark, source: side === "gpu" ? variant.source : "measured", rows: [] };
    for (const index of rows) {
      const [shape, method] = [payload.shapes[payload.rows[index][0]], payload.rows[index][1]];
      const [compute, low, high, upload, download] = variant.times[index];
      const roof = variant.roofs.find((/** @type {Roof} */ r) => r.side === side && r.dtype === shape.dtype);
      const [total, speed] = [resident ? compute : upload + compute + download, shape.flops / compute];
      const share = speed / ceiling(roof, shape.intensity);
      const times = { compute, low, high, upload, download, total };
      all[index] = { index, shape, series: line, method, ...times, speed, roof, share };
      if (family < 0 || shape.family === family) line.rows.push(all[index]);
    }
    return line;
  });
  const rows = all.filter((row) => family < 0 || row.shape.family === family);
  const roofs = [...new Set(rows.map((row) => row.roof))];
  return {
    all,
    rows,
    series: series.filter((/** @type {Series} */ s) => s.rows.length),
    roofs,
    variant,
    resident,
  };
}

/** @param {Roof} roof @param {number} intensity */
export const ceiling = (roof, intensity) => Math.min(roof.flops, roof.bandwidth * intensity);

/** @param {Roof} roof */
export const ridge = (roof) => roof.flops / roof.bandwidth;

/** The class that gives a side its colour. @param {string} side */
export const tone = (side) => (side === "cpu" ? "cv-host" : "cv-device");

/** @param {Shape} shape */
export const sizeText = ({ m, n, k }) => `${m} × ${n} × ${k}`;

/** Three digits, in thousands where there are any. @param {number} x */
export const figure = (x) => (x >= 999.5 ? formatCount(Number(x.toPrecision(3))) : formatNumber(x, 3));

/** @param {number} share */
export const percent = (share) => (share < 0.005 ? "<1%" : `${Math.round(share * 100)}%`);
