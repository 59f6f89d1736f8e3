// Painting timelines on a canvas. Lengths are CSS pixels.

import { linear } from "../shared/axes.js";
import { colour } from "../shared/colour.js";

/**
 * @typedef {import("./items.js").Items} Items
 * @typedef {{top: number, height: number}} Box
 * @typedef {{left: number, width: number, from: number, to: number}} Axis which times lie where
 * @typedef {{fill: string, ink: string, edge: string, hatched: boolean, key: string}} Look
 * @typedef {{looks: Record<string, Look>, thin: number, mostArrows: number}} Rules from looks.py
 */

// The kinds of arrow, as in arrows.py.
const LAUNCH = 0;
export const WAIT = 1;
export const QUEUE = 2;

const TOKENS = ["bg", "panel", "line", "text", "muted", "accent", "host", "bad"];
const SQUEEZE = 1.15; // A label this much too long is narrowed, not cut.
const UNITS = /** @type {const} */ ([
  ["s", 1],
  ["ms", 1e-3],
  ["µs", 1e-6],
  ["ns", 1e-9],
]);

export class Painter {
  /**
   * Takes the theme and type size that the canvas's parent has now.
   * @param {HTMLCanvasElement} canvas @param {Rules} rules
   */
  constructor(canvas, rules) {
    const parent = /** @type {HTMLElement} */ (canvas.parentElement);
    const { fontSize, fontFamily } = getComputedStyle(parent);
    this.colours = Object.fromEntries(TOKENS.map((token) => [token, colour(parent, token)]));
    this.rules = rules;
    this.em = Number.parseFloat(fontSize);
    this.family = fontFamily;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.hatched = this.hatching(rules.looks.wait);
  }

  /** @param {Look} look */
  hatching({ fill, edge }) {
    const tile = Object.assign(document.createElement("canvas"), { width: 7, height: 7 });
    const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
    pen.fillStyle = this.colour(fill);
    pen.fillRect(0, 0, 7, 7);
    Object.assign(pen, { strokeStyle: this.colour(edge), globalAlpha: 0.6 });
    pen.stroke(new Path2D("M-1 8L8 -1M-1 1L1 -1M6 8L8 6"));
    return /** @type {CanvasPattern} */ (this.pen.createPattern(tile, "repeat"));
  }

  /** @param {string} ink @param {CanvasTextAlign} align @param {number} size in em @param {number} weight */
  type(ink, align = "left", size = 0.88, weight = 400) {
    const font = `${weight} ${size * this.em}px ${this.family}`;
    Object.assign(this.pen, { fillStyle: ink, textAlign: align, textBaseline: "middle", font });
  }

  /** @param {string} fill @param {number} x @param {number} width @param {Box} box */
  block(fill, x, width, { top, height }) {
    this.pen.fillStyle = fill;
    this.pen.fillRect(x, top, width, height);
  }

  /** A token of the palette as a fill. @param {string} token */
  colour(token) {
    this.colours[token] ??= colour(this.pen.canvas.parentElement, token);
    return this.colours[token];
  }

  /** Bold words on a patch of the background. @param {string} text @param {string} ink @param {number} x @param {number} y */
  tag(text, ink, x, y) {
    const { pen, em } = this;
    this.type(ink, "left", 0.88, 600);
    this.block(this.colours.bg, x, pen.measureText(text).width + 0.5 * em, {
      top: y - 0.55 * em,
      height: 1.1 * em,
    });
    pen.fillStyle = ink;
    pen.fillText(text, x + 0.25 * em, y);
  }

  /** @param {number} x @param {number} y */
  dot(x, y) {
    const { pen, em, colours } = this;
    Object.assign(pen, { fillStyle: colours.text, strokeStyle: colours.bg, lineWidth: 0.1 * em });
    pen.beginPath();
    pen.arc(x, y, 0.36 * em, 0, 2 * Math.PI);
    pen.fill();
    pen.stroke();
  }

  /** Round times along the top, and a line down from each. @param {Axis} axis @param {number} height */
  ticks({ left, width, from, to }, height) {
    const digits = Math.max(0, Math.log10(to / (to - from)));
    const times = linear(from, to).ticks(width / ((5 + 0.7 * digits) * this.em));
    const step = times.length > 1 ? times[1] - times[0] : (to - from) / 5;
    for (const time of times) {
      const x = Math.round(left + ((time - from) / (to - from)) * width);
      const label = time ? formatMoment(time, step, to) : "0";
      this.block(this.colours.line, x, 1, { top: 0.2 * this.em, height });
      this.type(this.colours.muted);
      if (x + 4 + this.pen.measureText(label).width < left + width) {
        this.pen.fillText(label, x + 4, 0.65 * this.em);
      }
    }
  }

  /**
   * The items of one row. Thin ones are not drawn one by one: each pixel shows how much of it they cover.
   * @param {Items} items @param {Int32Array | number[]} row @param {Box} box @param {Axis} axis
   */
  row(items, row, box, { left, width, from, to }) {
    const { start, end } = items;
    const scale = width / (to - from);
    /** @type {Record<string, Float32Array>} */
    const cover = {};
    this.type("", "left", Math.min(0.88, (0.85 * box.height) / this.em));
    for (let i = 0; i < row.length && start[row[i]] <= to; i++) {
      const item = row[i];
      if (end[item] < from) continue;
      const a = Math.max(0, (start[item] - from) * scale);
      const b = Math.min(width, (end[item] - from) * scale);
      const kind = items.kind(item);
      if (b - a >= this.rules.thin) {
        this.item(kind, left + a, b - a, box);
        continue;
      }
      cover[kind.style] ??= new Float32Array(Math.ceil(width) + 1);
      const pixels = cover[kind.style];
      for (let x = Math.floor(a); x <= b; x++) pixels[x] += Math.min(b, x + 1) - Math.max(a, x) + 1e-6;
    }
    for (const [style, { fill, edge }] of Object.entries(this.rules.looks)) {
      const [inside, outside] = [this.colour(fill), this.colour(edge || fill)];
      // A thin launch is paler than its edge, or many of them would look like the host's own work.
      const shade = style === "launch" ? `color-mix(in srgb, ${outside} 35%, ${inside})` : outside;
      if (cover[style]) this.cover(cover[style], shade, left, box);
    }
  }

  /** @param {import("./items.js").Kind} kind @param {number} x @param {number} width @param {Box} box */
  item({ style, labels }, x, width, box) {
    const { pen, em } = this;
    const { fill, ink, edge, hatched } = this.rules.looks[style];
    const drawn = width > 4 ? width - 1 : width; // A hair between neighbours.
    pen.fillStyle = hatched ? this.hatched : this.colour(fill);
    pen.fillRect(x, box.top, drawn, box.height);
    if (edge) {
      Object.assign(pen, { strokeStyle: this.colour(edge), lineWidth: 1 });
      pen.strokeRect(x + 0.5, box.top + 0.5, drawn - 1, box.height - 1);
    }
    const text = width > 1.6 * em && this.fitted(labels, SQUEEZE * (drawn - 5));
    if (!text) return;
    if (hatched) {
      const behind = { top: box.top + box.height / 2 - 0.45 * em, height: 0.9 * em };
      this.block(this.colour(fill), x + 1, Math.min(drawn - 2, pen.measureText(text).width + 4), behind);
    }
    pen.fillStyle = this.colour(ink);
    pen.fillText(text, x + 3, box.top + box.height / 2 + 0.5, drawn - 5);
  }

  /**
   * The first label that fits, or as much of the last as says something, or nothing.
   * @param {string[]} labels @param {number} room
   */
  fitted(labels, room) {
    const widthOf = (/** @type {string} */ text) => this.pen.measureText(text).width;
    const label = labels.find((text) => widthOf(text) <= room) ?? labels[labels.length - 1];
    if (widthOf(label) <= room) return label;
    const letters = Math.floor((label.length * room) / widthOf(label)) - 2;
    return letters >= 4 ? `${label.slice(0, letters)}…` : "";
  }

  /** @param {Float32Array} pixels @param {string} fill @param {number} left @param {Box} box */
  cover(pixels, fill, left, box) {
    const shade = (/** @type {number} */ x) => Math.ceil(Math.min(1, pixels[x]) * 5);
    this.pen.fillStyle = fill;
    for (let x = 0, first = 0; x < pixels.length; x++) {
      if (shade(x + 1) === shade(x)) continue;
      this.pen.globalAlpha = 0.5 + 0.1 * shade(x);
      if (shade(x)) this.pen.fillRect(left + first, box.top, x + 1 - first, box.height);
      first = x + 1;
    }
    this.pen.globalAlpha = 1;
  }

  /** @param {Items} items @param {number[]} some of its arrows @param {Box[]} boxes one for each row @param {Axis} axis */
  arrows(items, some, boxes, axis, strong = false) {
    const { kind, fromRow, fromTime, toRow, toTime } = items.data.arrows;
    const lineWidth = this.em / 13; // So that arrows grow with Projector's type.
    Object.assign(this.pen, strong ? { lineWidth: 2 * lineWidth } : { lineWidth, globalAlpha: 0.8 });
    for (const arrow of some) {
      const [a, b] = [boxes[fromRow[arrow]], boxes[toRow[arrow]]];
      const [y0, y1] = b.top > a.top ? [a.top + a.height, b.top] : [a.top, b.top + b.height];
      const ink = this.colours[kind[arrow] === LAUNCH ? "host" : "bad"];
      this.arrow(ink, pixel(axis, fromTime[arrow]), y0, pixel(axis, toTime[arrow]), y1);
    }
    this.pen.globalAlpha = 1;
  }

  /** @param {string} ink @param {number} x0 @param {number} y0 @param {number} x1 @param {number} y1 */
  arrow(ink, x0, y0, x1, y1) {
    const { pen } = this;
    const [angle, size] = [Math.atan2(y1 - y0, x1 - x0), (0.35 + 0.1 * pen.lineWidth) * this.em];
    Object.assign(pen, { strokeStyle: ink, fillStyle: ink });
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.lineTo(x1 - (size / 2) * Math.cos(angle), y1 - (size / 2) * Math.sin(angle));
    pen.stroke();
    pen.beginPath();
    pen.moveTo(x1, y1);
    for (const side of [-0.45, 0.45]) {
      pen.lineTo(x1 - size * Math.cos(angle + side), y1 - size * Math.sin(angle + side));
    }
    pen.fill();
  }

  /** A frame round each chosen item. @param {Items} items @param {Box[]} boxes @param {Axis} axis @param {number[]} chosen */
  frames(items, boxes, axis, chosen) {
    Object.assign(this.pen, { strokeStyle: this.colours.text, lineWidth: 2 });
    const reached = boxes.map(() => Number.NEGATIVE_INFINITY); // Of frames on the same pixels, one is enough.
    for (const item of chosen) {
      const row = items.rowOf[item];
      if (items.end[item] < axis.from || items.start[item] > axis.to) continue;
      const [a, b] = [Math.max(axis.left - 9, pixel(axis, items.start[item])), pixel(axis, items.end[item])];
      if (Math.abs(b - reached[row]) < 2) continue;
      reached[row] = b;
      this.pen.strokeRect(a, boxes[row].top, Math.max(1, b - a), boxes[row].height);
    }
  }
}

/**
 * A time with the digits that tell it from one a step away: "40.91235 s".
 * @param {number} time @param {number} step @param {number} [like] a time whose unit it takes
 */
export function formatMoment(time, step, like = time) {
  const [unit, size] = UNITS.find(([, size]) => like >= size) ?? UNITS[3];
  return `${(time / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-3)))} ${unit}`;
}

/** Where a time lies, kept within what a canvas can draw. @param {Axis} axis @param {number} time */
export function pixel({ left, width, from, to }, time) {
  return left + Math.max(-1e5, Math.min(1e5, ((time - from) / (to - from)) * width));
}
