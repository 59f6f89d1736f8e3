// The memory row, as memory_row.py packs it: what is held at each moment, and painting it.

import { formatBytes, formatCount } from "../shared/format.js";

import { pixel } from "./paint.js";

/**
 * @typedef {{name: string, nbytes: number, where: string, place: string, band: number}} Kind
 * @typedef {{kind: Kind, count: number}} Alike buffers of one kind
 * @typedef {import("./paint.js").Box} Box
 * @typedef {import("./paint.js").Axis} Axis
 */

const NAMED = 3; // In a sentence.

/** "8 MB", or "3 × 8 MB". @param {Alike} alike */
export const amount = ({ kind, count }) =>
  (count > 1 ? `${formatCount(count)} × ` : "") + formatBytes(kind.nbytes);

/** @param {Alike[]} held */
export const total = (held) =>
  formatBytes(held.reduce((sum, { kind, count }) => sum + count * kind.nbytes, 0));

export class Memory {
  /** @param {any} data */
  constructor(data) {
    this.data = data;
    /** @type {Float64Array} when each moment begins; many may begin at once */
    this.time = data.time;
    /** @type {Float32Array} */
    this.bytes = data.tops[data.tops.length - 1];
  }

  /** The first of the moments between two times that hold the most, or -1. @param {number} from @param {number} to */
  fullest(from, to) {
    const { time, bytes } = this;
    let [low, high] = [0, time.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (time[middle] < from) low = middle + 1;
      else high = middle;
    }
    let best = low - 1;
    for (let moment = low; time[moment] <= to; moment++)
      if (bytes[moment] > (bytes[best] ?? 0)) best = moment;
    const peak = this.data.peak.moment; // `bytes` is rounded, so an earlier moment may look as full.
    if (time[peak] <= to && time[peak + 1] >= from) return peak;
    return bytes[best] ? best : -1;
  }

  /** What is held at a moment, the most bytes first. @param {number} moment @returns {Alike[]} */
  held(moment) {
    const { kinds, kind, made, gone } = this.data;
    const counts = new Uint32Array(kinds.length);
    for (let buffer = 0; buffer < kind.length; buffer++) {
      if (made[buffer] <= moment && moment < gone[buffer]) counts[kind[buffer]]++;
    }
    return Array.from(counts, (count, number) => ({ kind: kinds[number], count }))
      .filter(({ count }) => count)
      .sort((a, b) => b.count * b.kind.nbytes - a.count * a.kind.nbytes);
  }

  /** The line whose allocation began a moment, if one did. @param {number} moment @returns {string} */
  where(moment) {
    const { kinds, kind, made } = this.data;
    return kinds[kind[made.indexOf(moment)]]?.where ?? "";
  }

  /** @param {number} moment */
  sentence(moment) {
    const held = this.held(moment);
    const named = held
      .slice(0, NAMED)
      .map((each) => `${amount(each)} for ${each.kind.name} (${each.kind.place})`);
    if (held.length > NAMED) named.push(`${total(held.slice(NAMED))} more`);
    return `${moment === this.data.peak.moment ? "The peak is" : "It holds"} ${total(held)}: ${named.join(", ")}.`;
  }

  /**
   * Each pixel shows the fullest moment in it, so that no peak is lost at any zoom.
   * @param {import("./paint.js").Painter} painter @param {Box} box @param {Axis} axis
   * @param {number[]} chosen moments to mark
   */
  paint(painter, box, axis, chosen) {
    const { pen, em, colours } = painter;
    const { tops, scale, peak, capacity } = this.data;
    const { left, width, from, to } = axis;
    const bottom = box.top + box.height;
    const y = (/** @type {number} */ nbytes) => bottom - ((box.height - 0.4 * em) * nbytes) / scale;
    const step = (to - from) / width;
    const shown = Array.from({ length: width }, (_, x) =>
      this.fullest(from + x * step, from + (x + 1) * step),
    );
    for (let band = tops.length - 1; band >= 0; band--) {
      pen.beginPath();
      for (const [x, moment] of shown.entries()) {
        const top = y(tops[band][moment] ?? 0);
        pen.rect(left + x, top, 1, bottom - top);
      }
      pen.fillStyle = painter.colour(this.data.colours[band]);
      pen.fill();
    }
    if (capacity) {
      const top = y(capacity.nbytes);
      for (let x = 0; x < width; x += em)
        painter.block(colours.bad, left + x, 0.6 * em, { top: top - 1, height: 2 });
      painter.tag(capacity.label, colours.bad, left + 0.3 * em, Math.min(top + 0.8 * em, bottom - 0.6 * em));
    }
    const x = (/** @type {number} */ moment) => pixel(axis, this.time[moment]);
    for (const moment of chosen) painter.block(colours.text, x(moment) - 1, 2, box);
    painter.dot(x(peak.moment), y(this.bytes[peak.moment]));
  }
}
