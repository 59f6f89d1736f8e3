// Where each tile and cell of a page lies on a canvas, in CSS pixels.

import { clamp } from "./navigation.js";

export class Geometry {
  /**
   * @param {import("./page.js").Page} page
   * @param {{width: number, height: number, em: number, captions: number}} room
   *   `captions` is how many characters a tile's label would like
   */
  constructor(page, { width, height, em, captions }) {
    const { x, y, tileCount, outer, inner } = page;
    this.page = page;
    this.isGrid = outer.axis !== null && tileCount > 1;
    // A long run of values is wrapped like text.
    this.isWrapped = y.count === 1 && x.count > 16 && tileCount === 1;
    this.across = this.isWrapped ? Math.max(16, 2 ** Math.round(Math.log2(4 * x.count) / 2)) : x.count;
    this.down = this.isWrapped ? Math.ceil(x.count / this.across) : y.count;

    const hasRulers = tileCount === 1 && x.axis !== null;
    const digits = String((this.isGrid ? outer : this.isWrapped ? x : y).stop - 1).length;
    this.left = this.isGrid || hasRulers ? Math.ceil((digits * 0.55 + 0.6) * em) : 0;
    this.top = this.isGrid || hasRulers ? Math.ceil(1.3 * em) : 0;
    this.label = tileCount > 1 && !this.isGrid ? Math.ceil(1.1 * em) : 0;
    this.gap = tileCount > 1 ? Math.round(0.3 * em) : 0;

    const [wide, high] = this.isWrapped ? [this.across, this.down] : [x.count * x.step, y.count * y.step];
    const fit = (/** @type {number} */ columns) => {
      const rows = Math.ceil(tileCount / columns);
      const most = [
        (width - this.left) / columns - this.gap,
        (height - this.top) / rows - this.gap - this.label,
      ];
      return { columns, most, unit: Math.min(most[0] / wide, most[1] / high, 5 * em) };
    };
    let best = fit(this.isGrid ? inner.count : 1);
    const mostColumns = this.isGrid ? 0 : Math.min(tileCount, width / ((captions * 0.5 + 0.4) * em));
    for (let columns = 2; columns <= mostColumns; columns++) {
      const isRound = columns < 12 || columns % 4 === 0;
      if (isRound && fit(columns).unit >= best.unit) best = fit(columns);
    }
    this.columns = best.columns;

    // Cells are square, unless a tile would be a sliver. Many tiles may run past the height asked for.
    const least = Math.min(1.3 * em, best.most[0]) / Math.max(wide, high);
    const unit = Math.max(best.unit, least);
    const size = (/** @type {number} */ length, /** @type {number} */ cells, /** @type {number} */ most) => {
      const isThin = 3 * length < Math.max(wide, high);
      const thinnest = isThin ? Math.min(cells * em, 9 * em, tileCount === 1 ? most : 0.6 * em) : 1;
      const pixels = Math.max(unit * length, thinnest, 1);
      return pixels >= 4 * cells ? Math.floor(pixels / cells) * cells : Math.round(pixels);
    };
    this.tileWidth = size(wide, this.across, best.most[0]);
    this.tileHeight = size(high, this.down, best.most[1]);
    this.cellWidth = this.tileWidth / this.across;
    this.cellHeight = this.tileHeight / this.down;
    this.pitchX = Math.ceil(Math.max(this.tileWidth, this.label && captions * 0.5 * em)) + this.gap;
    this.pitchY = this.tileHeight + this.gap + this.label;
    this.width = this.left + this.columns * this.pitchX - this.gap;
    this.height = this.top + Math.ceil(tileCount / this.columns) * this.pitchY - this.gap;
    this.isTooHigh = this.height > height + 1;
    this.isTooNarrow = this.isGrid && (best.most[0] < 0.9 * em || this.width > width + 1);
  }

  /** A tile's top left corner. @param {number} tile */
  corner(tile) {
    const row = Math.floor(tile / this.columns);
    return [this.left + (tile % this.columns) * this.pitchX, this.top + row * this.pitchY + this.label];
  }

  /** A cell's centre. @param {{tile: number, row: number, column: number}} cell */
  centre({ tile, row, column }) {
    const [left, top] = this.corner(tile);
    const [i, j] = this.isWrapped ? [Math.floor(column / this.across), column % this.across] : [row, column];
    return [left + (j + 0.5) * this.cellWidth, top + (i + 0.5) * this.cellHeight];
  }

  /** The blob index of the element at a point, or null. @param {number} px @param {number} py */
  indexAt(px, py) {
    const across = clamp(Math.floor((px - this.left) / this.pitchX), 0, this.columns - 1);
    const tile = Math.floor((py - this.top) / this.pitchY) * this.columns + across;
    const [left, top] = this.corner(tile);
    const [i, j] = [Math.floor((py - top) / this.cellHeight), Math.floor((px - left) / this.cellWidth)];
    if (tile < 0 || tile >= this.page.tileCount || i < 0 || j < 0 || i >= this.down || j >= this.across)
      return null;
    const [row, column] = this.isWrapped ? [0, i * this.across + j] : [i, j];
    return column < this.page.x.count ? this.page.indexAt(tile, row, column) : null;
  }
}
