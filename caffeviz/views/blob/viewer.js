// The blob viewer, to be mounted in its own view or inside another.

import { onAppearance } from "../shared/colour.js";
import { fill, h, onKeys, toggle } from "../shared/dom.js";
import { formatBytes, formatShape, plural } from "../shared/format.js";
import { pagers, sideNote, switches, truncation, zoomButtons } from "./controls.js";
import { readout, statistics, storage } from "./facts.js";
import { createFigures } from "./figures.js";
import { clamp, indexOf, Navigation } from "./navigation.js";
import { covers, Page } from "./page.js";
import { panelsOf } from "./panels.js";

/**
 * @typedef {object} Options
 * @property {boolean} [title] false leaves out the line with the name and shape
 * @property {Record<string, any>} [settings] in place of the payload's own
 * @property {(name: string, value: any) => void} [onchange] told when the reader changes a setting
 * @typedef {((args: {window: number[][]}) => Promise<any>) | null} Fetch leads to BlobSource.answer
 */

const MOST_BLOCKS = 8;
const SAMPLED_READOUTS = 6;
const HEIGHT = 39; // In em. With its header, a viewer this high fits JupyterLab on a screen of 720 pixels.
const HINT = "Click an element to select it, or use the arrow keys.";

/** "64 × 784 · float32 · 201 kB". @param {any} blob the payload */
export const describeBlob = ({ shape, dtype, count, itemsize }) =>
  [
    shape.length || count ? formatShape(shape) : "no shape",
    dtype,
    plural(count, "value"),
    formatBytes(count * itemsize),
  ].join(" · ");

class Viewer {
  /** @param {HTMLElement} element @param {any} blob @param {Fetch} fetch @param {Options} options */
  constructor(element, blob, fetch, options) {
    this.blob = blob;
    this.fetch = fetch;
    this.options = options;
    /** @type {Record<string, any>} */
    this.settings = { ...blob.settings, ...options.settings };
    this.navigation = new Navigation(blob.shape, blob.layouts[this.settings.arrange]);
    this.blocks = blob.block ? [blob.block] : [];
    /** @type {Page | null} */
    this.page = null;
    /** @type {import("./panels.js").Panel[]} */
    this.panels = [];
    this.figures = createFigures(blob, {
      hover: (index) => this.#point(index),
      pick: (index) => this.#change("selection", index),
      zoom: () => this.#zoom(1),
    });
    const parts = {
      controls: h("div.cv-row.cvb-controls"),
      changed: h("div.cv-note.cv-warn", { role: "alert", hidden: true }),
      note: h("div.cv-note.cvb-note", { hidden: true }),
      truncation: h("div.cvb-truncation"),
      readout: h("div.cvb-readout.cv-row.cv-panel"),
      slot: h("div.cvb-slot"),
      main: h("div.cv-fill.cvb-main"),
      facts: h("div.cvb-facts"),
      storage: h("div.cvb-storage"),
      caption: h("div.cv-sr", { role: "status" }),
    };
    this.parts = parts;
    parts.main.append(h("div.cvb-picture", parts.truncation, this.figures.element), parts.facts);
    parts.slot.append(parts.readout);
    this.root = h(
      "div.cvb-viewer.cv-stack",
      options.title !== false &&
        h("div.cv-heading", h("b", blob.name), h("span.cv-muted", describeBlob(blob))),
      [parts.controls, parts.changed, parts.note, parts.main],
      [parts.slot, parts.storage, parts.caption],
    );
    fill(element, this.root);
    onKeys(this.root, this.keys);
    onAppearance(this.root, () => this.#resize());
    const stretch = () => this.#isStretched && requestAnimationFrame(() => this.#resize());
    new ResizeObserver(stretch).observe(parts.main);
    this.#reveal();
    this.#drawControls();
    this.#draw();
  }

  /** @returns {Record<string, () => unknown>} */
  get keys() {
    const zoom = (/** @type {number} */ by) => () => this.#zoom(by);
    return {
      ArrowLeft: () => this.#walk(-1, 0),
      ArrowRight: () => this.#walk(1, 0),
      ArrowUp: () => this.#walk(0, -1),
      ArrowDown: () => this.#walk(0, 1),
      PageUp: () => this.#turn(-1),
      PageDown: () => this.#turn(1),
      "[": () => this.#hop(-1),
      "]": () => this.#hop(1),
      "+": zoom(1),
      "=": zoom(1),
      "-": zoom(-1),
      Escape: () => this.settings.selection !== null && this.#change("selection", null),
    };
  }

  /** Take a setting from outside, as from Python. @param {string} name @param {any} value */
  set(name, value) {
    if (JSON.stringify(value) === JSON.stringify(this.settings[name])) return;
    if (name === "arrange" && !(value in this.blob.layouts)) return; // It belongs to a payload on its way.
    this.#apply(name, value);
    if (name !== "selection") return;
    this.#reveal();
    this.#drawControls();
    this.#draw();
  }

  /** @param {string} name @param {any} value */
  #change(name, value) {
    this.#apply(name, value);
    this.options.onchange?.(name, value);
  }

  /** @param {string} name @param {any} value */
  #apply(name, value) {
    const { navigation } = this;
    this.settings[name] = value;
    if (name === "selection") {
      const before = String(navigation.window);
      if (value) navigation.moveTo(value);
      if (before === String(navigation.window)) return this.#drawSelection();
    } else {
      if (name === "arrange") navigation.use(this.blob.layouts[value]);
      this.#drawControls();
    }
    this.#draw();
  }

  /** Bring the selected element on screen, closely enough that it is drawn. */
  #reveal() {
    const { selection } = this.settings;
    if (!selection) return;
    this.navigation.moveTo(selection);
    if (typeof this.#pageNow()?.positionOf(selection) !== "number") this.navigation.zoomToExact();
  }

  /** Move the cursor, and with it the selection if there is one. @param {number[]} index */
  #move(index) {
    if (this.settings.selection) return this.#change("selection", index);
    this.navigation.moveTo(index);
    this.#draw();
  }

  /** @param {number} right @param {number} down */
  #walk(right, down) {
    if (!this.page) return;
    const wrapping = this.figures.wrapping();
    const { axis, step } = down && !wrapping ? this.page.y : this.page.x;
    const by = this.settings.selection ? (right + down * (wrapping || 1)) * step : 0;
    const { at } = this.navigation;
    this.#change("selection", axis === null ? at : this.navigation.along(axis, at[axis] + by));
  }

  /** To the same place in the next or previous tile. @param {number} by */
  #hop(by) {
    const { at, layout } = this.navigation;
    const axis = layout.colour ?? layout.tiles.at(-1);
    if (axis !== undefined && this.page)
      this.#change("selection", this.navigation.along(axis, at[axis] + by));
  }

  /** To the next or previous page, as an odometer turns. @param {number} by */
  #turn(by) {
    const { shape, spans, zoom } = this.navigation;
    const index = [...this.navigation.at];
    for (const axis of [...shape.keys()].reverse()) {
      const span = spans[zoom][axis];
      const [page, pages] = [Math.floor(index[axis] / span) + by, Math.ceil(shape[axis] / span)];
      index[axis] = Math.min(shape[axis] - 1, ((page + pages) % pages) * span + (index[axis] % span));
      if (page >= 0 && page < pages) return this.#move(index);
    }
    return false;
  }

  /** @param {number} by */
  #zoom(by) {
    this.navigation.zoomTo(this.navigation.zoom + by);
    this.#drawControls();
    this.#draw();
  }

  #drawControls() {
    const { blob, navigation, parts, settings } = this;
    const focusable = () => [...this.root.querySelectorAll("button, input")];
    const name = (/** @type {Element} */ control) => control.ariaLabel ?? control.textContent.split(":")[0];
    const focused = focusable().find((control) => control.matches(":focus"));
    const { source, layouts, colours } = switches(blob, settings, (key, value) => this.#change(key, value));
    this.pagers = pagers(navigation, (axis, i) => this.#move(navigation.along(axis, i)));
    const { head } = blob.fields[settings.field];
    const isOpen = parts.controls.matches(".cvb-open");
    const more = toggle("Colours", isOpen, (on) => parts.controls.classList.toggle("cvb-open", on));
    more.classList.add("cvb-more");
    const zoom = zoomButtons(navigation, (by) => this.#zoom(by));
    const look = [layouts, more, h("span.cvb-colours", colours), zoom, this.pagers.elements];
    fill(parts.controls, source, head && h("span.cv-muted.cv-mono", head), blob.block && look);
    if (focused)
      (focusable().find((control) => name(control) === name(focused)) ?? this.figures.element).focus();
  }

  /** The window's values, if a block holds them. */
  #pageNow() {
    const { window, layout } = this.navigation;
    const block = this.blocks.find((block) => covers(block, window));
    return block ? new Page(block, window, layout) : null;
  }

  /** Ask for the present window. One request runs at a time, so dragging a slider queues none. */
  async #load() {
    if (this.isLoading) return;
    const { window } = this.navigation;
    this.isLoading = true;
    this.root.ariaBusy = "true";
    let refusal = "";
    try {
      if (!this.fetch) throw new Error("This view holds only the first page of the blob.");
      const { block, notice } = await this.fetch({ window });
      this.blocks = [block, ...this.blocks.slice(0, -1).slice(0, MOST_BLOCKS), ...this.blocks.slice(-1)];
      Object.assign(this.parts.changed, { textContent: notice, hidden: !notice });
    } catch (error) {
      refusal = error.message;
    }
    this.isLoading = false;
    this.root.ariaBusy = "false";
    this.#draw(String(window) === String(this.navigation.window) ? refusal : "");
  }

  /** @param {string} [refusal] why the window's values cannot be had @returns {void} */
  #draw(refusal = "") {
    const { blob, navigation, parts, settings, figures } = this;
    this.pagers.show();
    const page = this.#pageNow();
    if (blob.block && !page && !refusal) return void this.#load();
    this.page = page;
    this.panels = page ? panelsOf(blob, page, settings) : [];
    const field = blob.fields[settings.field];
    const note = sideNote(blob, settings, (offset) => this.#go(offset));
    parts.note.hidden = !note;
    fill(parts.note, note);

    const hasValues = this.panels.some((panel) => panel.values);
    parts.facts.hidden = !hasValues;
    fill(parts.truncation, hasValues && truncation(navigation, page));
    parts.slot.hidden = !hasValues;
    if (hasValues) this.#sizeReadout();
    this.#drawSelection(); // The words take their room first.
    if (hasValues) figures.draw(page, this.panels, settings, this.#room());
    else if (refusal) figures.say(refusal);
    else if (!blob.count) figures.say("Empty: there are no values.");
    else if (field.head === "UNINITIALIZED")
      figures.say("Nothing is allocated yet. The first access gives zeros.");
    else figures.say(`Nothing is allocated on the ${settings.side}. The first access there will copy.`);
    if (figures.crowded().some((which) => navigation.halve(which))) {
      this.#drawControls();
      return this.#draw();
    }
    figures.element.ariaLabel = `${blob.name} ${settings.field}, ${formatShape(blob.shape)}. ${
      hasValues ? `${parts.truncation.textContent} ${HINT}` : figures.element.textContent
    }`;
    this.#drawSelection();
  }

  /**
   * Give the readout a fixed place, as high as the page's last elements need. If it grew while the reader
   * pointed, the picture would be drawn again under the pointer.
   */
  #sizeReadout() {
    const { blob, page, panels, parts, settings } = this;
    const columns = [...Array(Math.min(SAMPLED_READOUTS, page.x.count)).keys()].map(
      (i) => page.x.count - 1 - i,
    );
    const trials = columns.map((column) => {
      const index = page.indexAt(page.tileCount - 1, page.y.count - 1, column);
      return h("div.cvb-readout.cv-row.cv-panel", readout(blob, page, panels, index, settings.bgr));
    });
    parts.slot.style.height = "";
    parts.slot.append(...trials);
    const height = Math.max(...trials.map((trial) => trial.offsetHeight));
    for (const trial of trials) trial.remove();
    parts.slot.style.height = `${height}px`;
  }

  /** Draw again, on whole pages if they fit now. */
  #resize() {
    const whole = this.blob.layouts[this.settings.arrange];
    if (!this.navigation.zoom && this.navigation.layout !== whole) {
      this.navigation.use(whole);
      this.#drawControls();
    }
    this.#draw();
  }

  /** Whether the picture has a given height, as in Projector or inside another view, and not its own. */
  get #isStretched() {
    return getComputedStyle(this.parts.main).contain === "size";
  }

  /** The height that the picture may have. */
  #room() {
    const { root, parts, figures } = this;
    if (this.#isStretched) return figures.element.clientHeight;
    const em = Number.parseFloat(getComputedStyle(root).fontSize);
    const rest = root.offsetHeight - parts.main.offsetHeight + parts.truncation.offsetHeight;
    return clamp(HEIGHT * em - rest, 14 * em, 32 * em);
  }

  /** Select an element and bring it on screen. @param {number} offset */
  #go(offset) {
    const index = indexOf(offset, this.blob.shape);
    this.set("selection", index);
    this.options.onchange?.("selection", index);
    this.figures.element.focus({ preventScroll: true });
  }

  #drawSelection() {
    const { blob, page, panels, parts } = this;
    const selected = this.settings.selection;
    const panel = panels.find(({ state }) => state === "current") ?? panels[0];
    const value = selected && panel?.values?.[page.positionOf(selected)];
    const whose = panels.length > 1 ? ` on the ${panel.name}` : "";
    if (panel?.stats) {
      fill(
        parts.facts,
        h("div.cv-label", `all values${whose}`),
        statistics(panel.stats, blob, value ?? undefined, (offset) => this.#go(offset)),
      );
    }
    fill(parts.storage, storage(blob, page, selected));
    this.figures.mark("selection", selected);
    this.#point(null);
    fill(parts.caption, selected ? parts.readout.textContent : this.figures.element.ariaLabel);
  }

  /** Read out the element under the pointer, or else the selected one. @param {number[] | null} hovered */
  #point(hovered) {
    const { blob, page, panels, parts, settings } = this;
    const index = hovered ?? settings.selection;
    this.figures.mark("hover", hovered);
    fill(
      parts.readout,
      index && page ? readout(blob, page, panels, index, settings.bgr) : h("span.cv-muted", HINT),
    );
  }
}

/**
 * Fill an element with the viewer of a `BlobSource.payload()`.
 * @param {HTMLElement} element @param {any} payload @param {Fetch} fetch @param {Options} [options]
 */
export const mountBlob = (element, payload, fetch, options = {}) =>
  new Viewer(element, payload, fetch, options);
