// The canvas: where each row lies, which times are in sight, and what the pointer does.

import { onAppearance } from "../shared/colour.js";
import { h } from "../shared/dom.js";

import { formatMoment, Painter, pixel, QUEUE, WAIT } from "./paint.js";

/**
 * @typedef {import("./items.js").Items} Items
 * @typedef {{which: number, items: number[], moment?: number}} Choice
 *   some items of the first or second timeline, or a moment of its memory row
 *
 * @typedef {object} Listeners
 * @property {(choice: Choice | null) => void} onpoint
 * @property {(choice: Choice | null) => void} onpick
 * @property {() => void} onlook other times have come into sight
 */

const SHORTEST = 1e-7; // Seconds across the chart, at the deepest zoom.
// Heights in em, before they are stretched to fill the chart.
const [AXIS, TITLE] = [1.4, 1.35];

export class Chart {
  /** @param {import("./paint.js").Rules} rules @param {Listeners} listeners */
  constructor(rules, listeners) {
    this.rules = rules;
    this.onlook = listeners.onlook;
    this.canvas = h("canvas", { role: "img" });
    this.element = h("div.cv-fill.tl-chart", this.canvas);
    /** @type {Items[]} */
    this.timelines = [];
    /** @type {string[]} */
    this.titles = [];
    /** @type {Choice[]} what is framed */
    this.choices = [];
    /** @type {import("./paint.js").Box[][]} for each timeline and row */
    this.boxes = [];
    this.axis = { left: 0, width: 1, from: 0, to: 1 };
    this.total = 1;
    this.isDue = false;
    /** @type {Painter | null} */
    this.painter = null;
    onAppearance(this.element, () => {
      this.painter = null;
      this.redraw();
    });
    this.listen(listeners);
  }

  /** @param {Items[]} timelines @param {string[]} titles shown if there are two timelines */
  show(timelines, titles) {
    Object.assign(this, { timelines, titles });
    this.total = Math.max(SHORTEST, ...timelines.map(({ data }) => data.seconds)) * 1.01;
    this.element.style.setProperty("--tl-height", `${AXIS + this.naturalHeight()}em`);
  }

  naturalHeight() {
    const rows = this.timelines.flatMap((items) => items.rows);
    const titles = this.timelines.length > 1 ? TITLE * this.timelines.length : 0;
    return rows.reduce((sum, row) => sum + row.height, titles);
  }

  /** Show these times, or the nearest that can be shown. @param {number} from @param {number} length */
  look(from, length) {
    const kept = Math.max(SHORTEST, Math.min(this.total, length));
    this.axis.from = Math.max(0, Math.min(this.total - kept, from));
    this.axis.to = this.axis.from + kept;
    Object.assign(this.canvas.dataset, { from: this.axis.from, to: this.axis.to });
    this.redraw();
    this.onlook();
  }

  get length() {
    return this.axis.to - this.axis.from;
  }

  /** The times in sight, or null if all are. @returns {[number, number] | null} */
  get times() {
    return this.length < 0.999 * this.total ? [this.axis.from, this.axis.to] : null;
  }

  /** A time with as many digits as the zoom calls for. @param {number} time */
  moment(time) {
    return formatMoment(time, this.length / 500, this.axis.to);
  }

  fit() {
    this.look(0, this.total);
  }

  /** @param {number} factor above 1 zooms in @param {number} [time] stays put; by default, what is framed */
  zoom(factor, time = this.centre()) {
    const length = Math.max(SHORTEST, this.length / factor);
    this.look(time - ((time - this.axis.from) * length) / this.length, length);
  }

  centre() {
    const { from, to } = this.axis;
    const [start, end] = this.choices.length ? this.extent(this.choices[0]) : [from, to];
    return end < from || start > to ? (from + to) / 2 : (Math.max(start, from) + Math.min(end, to)) / 2;
  }

  /** @param {Choice} choice */
  extent({ which, items, moment }) {
    const { start, end, memory } = this.timelines[which];
    if (moment !== undefined) return [memory.time[moment], memory.time[moment + 1]];
    return [
      items.reduce((least, item) => Math.min(least, start[item]), Number.POSITIVE_INFINITY),
      items.reduce((most, item) => Math.max(most, end[item]), 0),
    ];
  }

  /** Pan until the choice is in sight. @param {Choice} choice */
  reveal(choice) {
    const [start, end] = this.extent(choice);
    if (end < this.axis.from || start > this.axis.to) this.look(start - this.length / 4, this.length);
  }

  /** Zoom until the choice takes the middle half. @param {Choice} choice */
  zoomTo(choice) {
    const [start, end] = this.extent(choice);
    this.look(start - (end - start) / 2, 2 * (end - start));
  }

  /** @param {MouseEvent} event */
  timeAt({ offsetX }) {
    return this.axis.from + ((offsetX - this.axis.left) / this.axis.width) * this.length;
  }

  /** @param {MouseEvent} event @returns {Choice | null} */
  choiceAt(event) {
    const y = event.offsetY;
    for (const [which, boxes] of this.boxes.entries()) {
      const row = boxes.findIndex(({ top, height }) => y >= top - 1 && y <= top + height + 1);
      if (row < 0 || event.offsetX < this.axis.left - 4) continue;
      const [timeline, time] = [this.timelines[which], this.timeAt(event)];
      const reach = (4 * this.length) / this.axis.width;
      if (timeline.rows[row].lane === "memory") {
        const moment = timeline.memory.fullest(time - reach, time + reach);
        return moment < 0 ? null : { which, items: [], moment };
      }
      const item = timeline.nearest(row, time, reach);
      if (item >= 0) return { which, items: [item] };
    }
    return null;
  }

  /** @param {Listeners} listeners */
  listen({ onpoint, onpick }) {
    const on = this.canvas.addEventListener.bind(this.canvas);
    let press = { x: 0, from: 0, dragged: false };
    on("pointerdown", (/** @type {PointerEvent} */ event) => {
      press = { x: event.clientX, from: this.axis.from, dragged: false };
      if (event.button === 0) this.canvas.setPointerCapture(event.pointerId);
    });
    on("pointermove", (/** @type {PointerEvent} */ event) => {
      if (!this.canvas.hasPointerCapture(event.pointerId)) return onpoint(this.choiceAt(event));
      const moved = event.clientX - press.x;
      press.dragged ||= Math.abs(moved) > 4;
      if (press.dragged) this.look(press.from - (moved / this.axis.width) * this.length, this.length);
    });
    on("pointerleave", () => onpoint(null));
    on("click", (/** @type {MouseEvent} */ event) => press.dragged || onpick(this.choiceAt(event)));
    on("dblclick", (/** @type {MouseEvent} */ event) => {
      const choice = this.choiceAt(event);
      if (choice?.items.length) this.zoomTo(choice);
      else this.zoom(2, this.timeAt(event));
    });
    const onwheel = (/** @type {WheelEvent} */ event) => {
      const sideways = event.shiftKey ? event.deltaX || event.deltaY : event.deltaX;
      if (event.ctrlKey || event.metaKey) {
        this.zoom(Math.exp(-Math.max(-50, Math.min(50, event.deltaY)) / 100), this.timeAt(event));
      } else if (event.shiftKey || Math.abs(sideways) > Math.abs(event.deltaY)) {
        this.look(this.axis.from + (sideways / this.axis.width) * this.length, this.length);
      } else return; // The plain wheel scrolls the notebook.
      event.preventDefault();
    };
    on("wheel", onwheel, { passive: false });
  }

  /** Draw before the next frame, once however often this is called. */
  redraw() {
    if (this.isDue) return;
    this.isDue = true;
    requestAnimationFrame(() => {
      this.isDue = false;
      if (this.element.clientWidth) this.draw();
    });
  }

  draw() {
    const { canvas, axis } = this;
    const { clientWidth: width, clientHeight: height } = this.element;
    const size = {
      width: Math.round(width * devicePixelRatio),
      height: Math.round(height * devicePixelRatio),
    };
    if (canvas.width !== size.width || canvas.height !== size.height) Object.assign(canvas, size);
    this.painter ??= new Painter(canvas, this.rules);
    const { painter } = this;
    const { pen, em, colours } = painter;
    pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
    pen.clearRect(0, 0, width, height);
    const isWide = width > 36 * em;
    axis.left = Math.round((isWide ? 10.2 : 5.2) * em);
    axis.width = Math.max(1, width - axis.left);
    this.layOut(em, height);

    for (const box of this.boxes.flat()) painter.block(colours.panel, axis.left, axis.width, box);
    painter.ticks(axis, height);
    for (const [which, items] of this.timelines.entries()) {
      const boxes = this.boxes[which];
      this.drawTitles(painter, which, isWide);
      const own = this.choices.filter((choice) => choice.which === which);
      const chosen = own.flatMap((choice) => choice.items);
      pen.save();
      pen.beginPath();
      pen.rect(axis.left - 1, 0, width, height);
      pen.clip();
      const arrows = items.arrows.bind(items, axis.from, axis.to, this.rules.mostArrows);
      const linked = arrows((kind) => kind !== QUEUE);
      painter.arrows(items, linked, boxes, axis);
      for (const [row, box] of boxes.entries()) painter.row(items, items.rows[row].items, box, axis);
      const [{ top }, last] = [boxes[0], boxes[boxes.length - 1]];
      items.memory?.paint(
        painter,
        last,
        axis,
        own.map((choice) => choice.moment).filter((moment) => moment !== undefined),
      );
      const finish = pixel(axis, items.data.seconds);
      painter.block(colours.muted, finish, 1, { top, height: last.top + last.height - top });
      const waits = linked.filter((arrow) => items.data.arrows.kind[arrow] === WAIT);
      painter.arrows(items, waits, boxes, axis);
      const work = new Set(chosen.map((item) => (items.launched[item] < 0 ? item : items.launched[item])));
      const ofWork = work.size ? arrows((_, item) => work.has(item)) : [];
      painter.arrows(items, ofWork, boxes, axis, true);
      painter.frames(items, boxes, axis, chosen);
      pen.restore();
    }
    const overview = { top: AXIS * em - 3, height: 2 }; // Like a scroll bar: the part of the whole that is in sight.
    const [from, part] = [axis.from / this.total, this.length / this.total];
    if (this.times) {
      painter.block(colours.line, axis.left, axis.width, overview);
      painter.block(colours.accent, axis.left + from * axis.width, Math.max(4, part * axis.width), overview);
    }
  }

  /** @param {number} em @param {number} height */
  layOut(em, height) {
    let top = AXIS * em;
    const stretch = (height - top) / this.naturalHeight();
    this.boxes = this.timelines.map(({ rows }) => {
      if (this.timelines.length > 1) top += TITLE * stretch;
      return rows.map(({ lane, height: natural }) => {
        const room = natural * stretch;
        // Arrows need the space below a row, if there is any to spare.
        const gap = lane === "layers" ? 1 : Math.max(2, 0.4 * (Math.min(room, 1.5 * stretch) - 1.3 * em));
        const box = { top: Math.round(top), height: Math.round(room - gap) };
        top += room;
        return box;
      });
    });
  }

  /** @param {Painter} painter @param {number} which @param {boolean} isWide */
  drawTitles(painter, which, isWide) {
    const { pen, em, colours } = painter;
    const { rows, data } = this.timelines[which];
    const boxes = this.boxes[which];
    for (const [number, { lane, title, share }] of rows.entries()) {
      const y = boxes[number].top + boxes[number].height / 2;
      if (lane === "memory") {
        painter.type(colours.text, "left", 0.93);
        pen.fillText(title, 0, y - 0.6 * em, this.axis.left - 4);
        painter.type(colours.text, "left", 1.1, 600);
        pen.fillText(share, 0, y + 0.65 * em, this.axis.left - 4);
        continue;
      }
      painter.type(title ? colours.text : colours.muted, "left", title ? 0.93 : 0.8);
      pen.fillText(title ?? "layer", 0, y);
      painter.type(colours.muted, "right", 0.85);
      if (isWide && share) pen.fillText(share, this.axis.left - 0.5 * em, y);
    }
    if (this.timelines.length < 2) return;
    const [y, width] = [boxes[0].top - 0.65 * em, this.axis.left + this.axis.width];
    painter.block(colours.bg, 0, width, { top: y - 0.6 * em, height: 1.2 * em });
    painter.type(colours.text, "left", 0.93, 600);
    const title = painter.fitted([this.titles[which]], width / 2);
    const x = Math.max(this.axis.left, pen.measureText(title).width + em);
    pen.fillText(title, 0, y);
    painter.type(colours.muted);
    pen.fillText(painter.fitted([data.summary], width - x), x, y);
  }
}
