// The steps that the reader chose to see. A position counts along them; position 0 is always step 0.

import { foldSteps } from "./folds.js";
import { blobOf, lastAtMost } from "./steps.js";

const SUMMED_UP = 500; // Of a long fold, only so many last steps are looked at for its rows and calls.

/** @typedef {{copies: number, bytes: number}} Traffic */

export class Route {
  /** @param {import("./steps.js").Steps} steps @param {string[]} names of blobs; none means all */
  constructor(steps, names) {
    const { data } = steps;
    const chosen = new Set([...data.names.keys()].filter((blob) => names.includes(data.names[blob])));
    this.steps = steps;
    this.filtered = names.length > 0;
    /** @type {number[]} the rows that may get a lane */
    this.rows = this.filtered
      ? [...chosen].flatMap((blob) => (steps.bare.has(blob) ? [2 * blob] : [2 * blob, 2 * blob + 1]))
      : [...data.usedRows];
    const concerns = (/** @type {number} */ step) =>
      !step || !this.filtered || steps.rows(step).some((row) => chosen.has(blobOf(row)));
    this.stepAt = Int32Array.from(data.operationOf.keys()).filter(concerns);
    this.last = this.stepAt.length - 1;

    /** @type {Record<string, {at: number[], bytes: number[]}>} where copies cross, and their running size */
    this.copies = Object.fromEntries(
      ["both", "h2d", "d2h"].map((way) => [way, { at: /** @type {number[]} */ ([]), bytes: [0] }]),
    );
    /** @type {number[]} */
    this.calls = [];
    this.stepAt.forEach((step, position) => {
      const way = steps.word("way", step);
      if (steps.word("kind", step) === "call") this.calls.push(position);
      if (!this.copies[way]) return;
      for (const list of [this.copies.both, this.copies[way]]) {
        list.at.push(position);
        list.bytes.push(list.bytes.at(-1) + data.numbers.nbytes[data.operationOf[step]]);
      }
    });

    /** @type {{kind: string, line: number, message: string, related: string[], at: number[]}[]} */
    this.findings = data.findings.map((/** @type {any} */ finding) => ({
      ...finding,
      at: Array.from(finding.steps.filter(concerns), (step) => this.position(step)),
    }));
    this.findings = this.findings.filter((finding) => finding.at.length);
    this.folds = foldSteps(steps, this.stepAt);
  }

  /** That of a step, or of the last one before it; -1 is the last step. @param {number} step */
  position(step) {
    return step < 0 ? this.last : lastAtMost(this.stepAt, step);
  }

  /**
   * The copies between host and device from one position to another, both included.
   * @param {number} from @param {number} to @returns {Traffic}
   */
  traffic(from, to, way = "both") {
    const { at, bytes } = this.copies[way];
    const [first, end] = [lastAtMost(at, from - 1) + 1, lastAtMost(at, to) + 1];
    return { copies: end - first, bytes: bytes[end] - bytes[first] };
  }

  /** A fold as one operation. @param {import("./folds.js").Fold} fold @returns {import("./steps.js").Operation} */
  summary({ start, end, label }) {
    const some = this.stepAt.subarray(Math.max(start, end - SUMMED_UP), end + 1);
    const distinct = new Map(Array.from(some, (step) => [this.steps.data.operationOf[step], step]));
    const parts = [...distinct.values()].map((step) => this.steps.operation(step));
    const calls = new Set(
      parts.flatMap((part) => part.calls.split(", ")).filter((name) => /^\w+$/.test(name)),
    );
    return {
      ...this.steps.operation(0),
      kind: "fold",
      title: label,
      calls: [...calls].slice(0, 4).join(", ") + (calls.size > 4 ? ", …" : ""),
      touches: parts.flatMap((part) => part.touches),
    };
  }

  /** @param {number} from @param {number} to */
  callsIn(from, to) {
    return lastAtMost(this.calls, to) - lastAtMost(this.calls, from - 1);
  }

  /** @param {number} from @param {number} to */
  findingsIn(from, to) {
    return this.findings.filter(({ at }) => at[lastAtMost(at, to)] >= from);
  }
}

/** The first of some positions after one (`by` 1), or the last before it (-1). @param {number[]} at @param {number} position @param {number} by */
export const neighbour = (at, position, by) =>
  by > 0 ? at[lastAtMost(at, position) + 1] : at[lastAtMost(at, position - 1)];
