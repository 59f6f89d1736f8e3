// Where the reader is in a blob: the element under the cursor, the zoom, and so the window on screen.

/**
 * @typedef {{x: number | null, y: number | null, tiles: number[], colour: number | null,
 *   span: number[], step: number[], names: string[]}} Layout as in layout.py
 * @typedef {[start: number, stop: number, step: number]} Range
 */

const SMALLEST_PLANE = 12;

/** @param {number} value @param {number} low @param {number} high */
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));

/** Row-major, as Blob.offset. @param {number[]} index @param {number[]} shape */
export const offsetOf = (index, shape) => index.reduce((offset, i, axis) => offset * shape[axis] + i, 0);

/** @param {number} offset @param {number[]} shape @returns {number[]} */
export function indexOf(offset, shape) {
  const index = shape.map(() => 0);
  for (let axis = shape.length - 1, rest = offset; axis >= 0; axis--) {
    index[axis] = rest % shape[axis];
    rest = Math.floor(rest / shape[axis]);
  }
  return index;
}

export class Navigation {
  /** @param {number[]} shape @param {Layout} layout */
  constructor(shape, layout) {
    this.shape = shape;
    this.at = shape.map(() => 0);
    this.use(layout);
  }

  /** @param {Layout} layout */
  use(layout) {
    this.layout = layout;
    /** For each zoom, the indices on screen along each axis: the page, one tile, then ever less of it. */
    this.spans = [layout.span];
    const one = layout.span.map((span, axis) => (layout.tiles.includes(axis) ? 1 : span));
    if (layout.tiles.some((axis) => layout.span[axis] > 1)) this.spans.push(one);
    const plane = [layout.y, layout.x].filter((axis) => axis !== null);
    const isRun = plane.filter((axis) => this.shape[axis] > 1).length === 1;
    const [factor, least] = isRun ? [8, 64] : [2, SMALLEST_PLANE];
    for (let most = Math.max(...plane.map((axis) => one[axis])); most > least; ) {
      most = Math.max(least, Math.ceil(most / factor));
      this.spans.push(one.map((span, axis) => (plane.includes(axis) ? Math.min(span, most) : span)));
    }
    this.zoomTo(0);
  }

  /** Put half as many tiles on a page, along one of their axes. False if there are few. @param {number} which */
  halve(which) {
    const { span, tiles } = this.layout;
    if (this.zoom || !(span[tiles[which]] > 4)) return false;
    this.use({ ...this.layout, span: span.with(tiles[which], Math.ceil(span[tiles[which]] / 2)) });
    return true;
  }

  /** @param {number} zoom */
  zoomTo(zoom) {
    this.zoom = clamp(zoom, 0, this.spans.length - 1);
    this.starts = this.at.map((_, axis) => this.#start(axis));
  }

  /** Zoom in until every element on screen is drawn. */
  zoomToExact() {
    while (this.zoom < this.spans.length - 1 && this.window.some(([, , step]) => step > 1)) {
      this.zoomTo(this.zoom + 1);
    }
  }

  /** Move the cursor, and the window if the cursor leaves it. @param {number[]} index */
  moveTo(index) {
    this.at = index.map((i, axis) => clamp(i, 0, this.shape[axis] - 1));
    const span = this.spans[this.zoom];
    this.starts = this.starts.map((start, axis) =>
      this.at[axis] >= start && this.at[axis] < start + span[axis] ? start : this.#start(axis),
    );
  }

  /** The cursor with one axis changed. @param {number} axis @param {number} i */
  along(axis, i) {
    return this.at.with(axis, clamp(i, 0, this.shape[axis] - 1));
  }

  /** Pages start at multiples of their size; a part of a plane is centred. @param {number} axis */
  #start(axis) {
    const [span, at] = [this.spans[this.zoom][axis], this.at[axis]];
    if (axis !== this.layout.x && axis !== this.layout.y) return at - (at % span);
    return clamp(at - Math.floor(span / 2), 0, this.shape[axis] - span);
  }

  /** @returns {Range[]} */
  get window() {
    const { span: page, step, tiles } = this.layout;
    // One tile on its own has the whole page's share of samples.
    const finer = this.zoom ? Math.floor(Math.sqrt(tiles.reduce((n, axis) => n * page[axis], 1))) : 1;
    return this.starts.map((start, axis) => {
      const span = this.spans[this.zoom][axis];
      const samples = Math.ceil(page[axis] / step[axis]) * finer;
      return [start, Math.min(start + span, this.shape[axis]), Math.ceil(span / samples)];
    });
  }

  /** The axes that are not wholly on screen and are no part of a plane, which get a slider each. */
  get pagedAxes() {
    const { x, y } = this.layout;
    const span = this.spans[this.zoom];
    return [...this.shape.keys()].filter((axis) => axis !== x && axis !== y && span[axis] < this.shape[axis]);
  }
}
