// One timeline as payload.py packs it: its spans, waits and layer bands, here all called items.

import { formatSeconds } from "../shared/format.js";

import { Memory } from "./memory.js";

/** @typedef {{style: string, name: string, labels: string[], sentence: string, where: string, layer: string}} Kind */
/** @typedef {{lane: string, height: number, title?: string, share?: string, items: Int32Array}} Row */

export class Items {
  /** @param {any} data @param {boolean} withMemory */
  constructor(data, withMemory) {
    this.data = data;
    /** @type {Row[]} */
    this.rows = data.rows.filter((/** @type {Row} */ row) => withMemory || row.lane !== "memory");
    /** @type {Float64Array} */
    this.start = data.start;
    /** @type {Float64Array} */
    this.end = data.end;
    /** @type {Uint8Array} */
    this.rowOf = data.row;
    this.memory = withMemory && data.memory ? new Memory(data.memory) : null;
    this.launched = new Int32Array(data.start.length).fill(-1);
    for (let item = 0; item < data.launch.length; item++) {
      if (data.launch[item] >= 0) this.launched[data.launch[item]] = item;
    }
  }

  /** @param {number} item @returns {Kind} */
  kind(item) {
    return this.data.kinds[this.data.kind[item]];
  }

  /** The index of its event in the trace, or -1. @param {number} item @returns {number} */
  event(item) {
    return this.data.event[item] ?? -1;
  }

  /** The host's call that started it, or -1. @param {number} item @returns {number} */
  launch(item) {
    return this.data.launch[item] ?? -1;
  }

  /** The work that a wait, or a queued span, waited for; or -1. @param {number} item @returns {number} */
  awaited(item) {
    return this.data.awaited[item] ?? -1;
  }

  /** @param {(item: number) => boolean} test @returns {number[]} */
  where(test) {
    const found = [];
    for (let item = 0; item < this.start.length; item++) if (test(item)) found.push(item);
    return found;
  }

  /**
   * The arrows between two times, or none if there are too many.
   * @param {number} from @param {number} to @param {number} most
   * @param {(kind: number, item: number) => boolean} test
   */
  arrows(from, to, most, test) {
    const { item, kind, fromTime, toTime } = this.data.arrows;
    const found = [];
    for (let arrow = 0; arrow < item.length && found.length <= most; arrow++) {
      const [a, b] = [fromTime[arrow], toTime[arrow]];
      if (Math.max(a, b) >= from && Math.min(a, b) <= to && test(kind[arrow], item[arrow])) found.push(arrow);
    }
    return found.length > most ? [] : found;
  }

  /** The seconds of an item that lie between two times. @param {number} item @param {number} from @param {number} to */
  within(item, from, to) {
    return Math.max(0, Math.min(to, this.end[item]) - Math.max(from, this.start[item]));
  }

  /**
   * The item of a row that is nearest to a moment, or -1 if none is within reach.
   * @param {number} row @param {number} time @param {number} reach in seconds
   */
  nearest(row, time, reach) {
    let [best, least] = [-1, reach];
    for (const item of this.rows[row].items) {
      const distance = Math.max(this.start[item] - time, time - this.end[item], 0);
      if (distance <= least) [best, least] = [item, distance];
    }
    return best;
  }

  /** @param {number} item */
  sentence(item) {
    const said = this.kind(item).sentence.replace("\0", formatSeconds(this.end[item] - this.start[item]));
    const [launch, awaited] = [this.launch(item), this.awaited(item)];
    const queued = launch < 0 ? 0 : this.start[item] - this.end[launch];
    if (queued < 1e-6) return said;
    const behind = awaited < 0 ? "" : `, behind ${this.kind(awaited).name}`;
    return `${said} It lay in the queue for ${formatSeconds(queued)}${behind}.`;
  }
}
