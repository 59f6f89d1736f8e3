// Painting timelines on a canvas. Lengths are CSS pixels.

import { linear } from "../shared/axes.js";
import { colour } from "../shared/colour.js";

/**
 * @typedef {import("./items.js").Items} Items
 * @typedef {{top: number, height: number}} Box
 * @typedef {{left: number, width: number, from: number, to: number}} Axis which times lie where
 * @typedef {{fill: string | CanvasPattern, ink: string, solid: string, thin?: string}} Look
 *   Thin items are `thin`, or else `solid`.
 */

export const MOST_ARROWS = 60; // More would hide what they join.
const THIN = 2; // Narrower items are not drawn one by one: each pixel shows how much of it they cover.
const SQUEEZE = 1.15; // A label this much too long is narrowed, not cut.
const UNITS = /** @type {const} */ ([
  ["s", 1],
  ["ms", 1e-3],
  ["µs", 1e-6],
  ["ns", 1e-9],
]);

export class Painter {
  /** Takes the theme and type size that the canvas's parent has now. @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    const parent = /** @type {HTMLElement} */ (canvas.parentElement);
    const { fontSize, fontFamily } = getComputedStyle(parent);
    const tokens = "bg panel line line-strong text muted accent host host-soft device good bad bad-soft";
    this.colours = Object.fromEntries(tokens.split(" ").map((token) => [token, colour(parent, token)]));
    this.em = Number.parseFloat(fontSize);
    this.family = fontFamily;
    this.pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    const c = this.colours;
    const faint = `color-mix(in srgb, ${c.host} 35%, ${c["host-soft"]})`; // Or many launches look like host work.
    /** @type {Record<string, Look>} */
    this.looks = {
      layer: { fill: c.line, ink: c.text, solid: c["line-strong"] },
      backward: { fill: c.muted, ink: c.bg, solid: c.muted },
      host: { fill: c.host, ink: c.bg, solid: c.host },
      launch: { fill: c["host-soft"], ink: c.host, solid: c.host, thin: faint },
      device: { fill: c.device, ink: c.bg, solid: c.device },
      copy: { fill: c.good, ink: c.bg, solid: c.good },
      pageable: { fill: c.accent, ink: c.bg, solid: c.accent },
      wait: { fill: this.hatching(), ink: c.bad, solid: c.bad },
    };
  }

  hatching() {
    const tile = Object.assign(document.createElement("canvas"), { width: 7, height: 7 });
    const pen = /** @type {CanvasRenderingContext2D} */ (tile.getContext("2d"));
    pen.fillStyle = this.colours["bad-soft"];
    pen.fillRect(0, 0, 7, 7);
    Object.assign(pen, { strokeStyle: this.colours.bad, globalAlpha: 0.6 });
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

  /** Round times along the top, and a line down from each. @param {Axis} axis @param {number} height */
  ticks({ left, width, from, to }, height) {
    const [unit, size] = UNITS.find(([, size]) => to >= size) ?? UNITS[3];
    const digits = Math.max(0, Math.log10(to / (to - from)));
    const times = linear(from, to).ticks(width / ((5 + 0.7 * digits) * this.em));
    const step = times.length > 1 ? times[1] - times[0] : (to - from) / 5;
    const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-3));
    for (const time of times) {
      const x = Math.round(left + ((time - from) / (to - from)) * width);
      const label = time ? `${(time / size).toFixed(decimals)} ${unit}` : "0";
      this.block(this.colours.line, x, 1, { top: 0.2 * this.em, height });
      this.type(this.colours.muted);
      if (x + 4 + this.pen.measureText(label).width < left + width) {
        this.pen.fillText(label, x + 4, 0.65 * this.em);
      }
    }
  }

  /**
   * The items of one row.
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
      if (b - a >= THIN) {
        this.item(kind, left + a, b - a, box);
        continue;
      }
      cover[kind.style] ??= new Float32Array(Math.ceil(width) + 1);
      const pixels = cover[kind.style];
      for (let x = Math.floor(a); x <= b; x++) pixels[x] += Math.min(b, x + 1) - Math.max(a, x) + 1e-6;
    }
    for (const [style, { solid, thin = solid }] of Object.entries(this.looks)) {
      if (cover[style]) this.cover(cover[style], thin, left, box);
    }
  }

  /** @param {import("./items.js").Kind} kind @param {number} x @param {number} width @param {Box} box */
  item({ style, label }, x, width, box) {
    const { pen, em } = this;
    const { fill, ink, solid } = this.looks[style];
    const drawn = width > 4 ? width - 1 : width; // A hair between neighbours.
    pen.fillStyle = fill;
    pen.fillRect(x, box.top, drawn, box.height);
    if (ink === solid) {
      Object.assign(pen, { strokeStyle: solid, lineWidth: 1 });
      pen.strokeRect(x + 0.5, box.top + 0.5, drawn - 1, box.height - 1);
    }
    const text = width > 1.6 * em && this.fitted(label, SQUEEZE * (drawn - 5));
    if (!text) return;
    if (style === "wait") {
      const behind = { top: box.top + box.height / 2 - 0.45 * em, height: 0.9 * em };
      this.block(
        this.colours["bad-soft"],
        x + 1,
        Math.min(drawn - 2, pen.measureText(text).width + 4),
        behind,
      );
    }
    pen.fillStyle = ink;
    pen.fillText(text, x + 3, box.top + box.height / 2 + 0.5, drawn - 5);
  }

  /** The label, or as much of it as says something, or nothing. @param {string} label @param {number} room */
  fitted(label, room) {
    const fits = (/** @type {string} */ text) => this.pen.measureText(text).width <= room;
    if (fits(label)) return label;
    const short = label.replace(/^launch .*/, "launch").replace(/^(caffe_(gpu_|cpu_)?|aten::)/, "");
    if (fits(short)) return short;
    const letters = Math.floor((short.length * room) / this.pen.measureText(short).width) - 2;
    return letters >= 4 ? `${short.slice(0, letters)}…` : "";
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

  /**
   * Arrows from launches to their work, and from waits to what they waited for. Strong ones also show what
   * held a queued span back.
   * @param {Items} items @param {number[]} some @param {Box[]} boxes one for each row @param {Axis} axis
   */
  arrows(items, some, boxes, axis, strong = false) {
    if (some.length > MOST_ARROWS) return;
    const { start, end, rowOf } = items;
    const { host, bad } = this.colours;
    const x = (/** @type {number} */ time) => pixel(axis, time);
    const top = (/** @type {number} */ item) => boxes[rowOf[item]].top;
    const bottom = (/** @type {number} */ item) => top(item) + boxes[rowOf[item]].height;
    const lineWidth = this.em / 13; // So that arrows grow with Projector's type.
    Object.assign(this.pen, strong ? { lineWidth: 2 * lineWidth } : { lineWidth, globalAlpha: 0.8 });
    for (const item of some) {
      const [launch, awaited] = [items.launch(item), items.awaited(item)];
      if (launch >= 0) this.arrow(host, x(end[launch]), bottom(launch), x(start[item]), top(item));
      const isWait = items.kind(item).style === "wait";
      if (awaited < 0 || rowOf[awaited] === rowOf[item] || !(isWait || strong)) continue;
      const since = isWait ? end[item] : start[item];
      const [y0, y1] = top(awaited) > top(item) ? [bottom(item), top(awaited)] : [top(item), bottom(awaited)];
      this.arrow(bad, x(since) - 1, y0, x(Math.min(end[awaited], since)) - 1, y1);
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

/** Where a time lies, kept within what a canvas can draw. @param {Axis} axis @param {number} time */
export function pixel({ left, width, from, to }, time) {
  return left + Math.max(-1e5, Math.min(1e5, ((time - from) / (to - from)) * width));
}
