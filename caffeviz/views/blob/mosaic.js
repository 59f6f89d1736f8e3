// Painting one panel's tiles, labels and marks on a canvas.

import { colour, inkOn, rgb, themeOf } from "../shared/colour.js";
import { h } from "../shared/dom.js";
import { formatNumber } from "../shared/format.js";
import { clamp, indexOf } from "./navigation.js";

/**
 * @typedef {import("./geometry.js").Geometry} Geometry
 * @typedef {import("./panels.js").Panel} Panel
 * @typedef {{canvas: HTMLCanvasElement, pen: CanvasRenderingContext2D, geometry: Geometry, panel: Panel,
 *   font: (size: number) => string, em: number, marks: Record<string, [glyph: string, token: string]>,
 *   ramp: Uint8Array}} Job
 */

const MOST_GLYPHS = 4096;

/** One pixel for each cell, with the tiles one under another. @param {Job} job @param {any} settings */
function pixelsOf({ canvas, geometry: { page, across, down }, panel, marks, ramp }, settings) {
  const { x, y, colour: channels } = page;
  const image = new ImageData(across, down * page.tileCount);
  const { data } = image;
  const { values } = panel;
  const shades = Array.from({ length: ramp.length / 3 }, (_, i) => ramp.subarray(3 * i, 3 * i + 3));
  const signed = (/** @type {number} */ share) =>
    shades[Math.round(clamp(share, 0, 1) * (shades.length - 1))];
  const [nan, infinite] = [rgb(canvas, marks.NaN[1]), rgb(canvas, marks["+inf"][1])];
  const [red, green, blue] = (settings.bgr ? [2, 1, 0] : [0, 1, 2]).map((c) => c * channels.stride);
  const isPlain = channels.axis !== null || settings.grey;
  /** @type {{tile: number, row: number, column: number, kind: string}[]} */
  const odd = [];
  for (let tile = 0; tile < page.tileCount; tile++) {
    const [low, high] = panel.ranges[tile];
    const level = (/** @type {number} */ v) => (255 * (v / high - low / high)) / (1 - low / high);
    let out = tile * across * down * 4;
    for (let row = 0; row < y.count; row++) {
      let at = page.tileBase(tile) + row * y.stride;
      for (let column = 0; column < x.count; column++, at += x.stride, out += 4) {
        const [r, g, b] = [values[at + red], values[at + green], values[at + blue]];
        const value = !Number.isFinite(r) ? r : !Number.isFinite(g) ? g : b;
        /** @type {ArrayLike<number>} */
        let shade = Number.isNaN(value) ? nan : infinite;
        if (Number.isFinite(value))
          shade = isPlain ? [level(r), level(g), level(b)] : signed(level(value) / 255);
        else if (odd.length <= MOST_GLYPHS) odd.push({ tile, row, column, kind: formatNumber(value) });
        data[out] = shade[0];
        data[out + 1] = shade[1];
        data[out + 2] = shade[2];
        data[out + 3] = 255;
      }
    }
  }
  return { image, odd };
}

/** The tiles, enlarged without smoothing. @param {Job} job @param {ImageData} image */
function paintTiles({ canvas, pen, geometry }, image) {
  const { page, across, down, tileWidth, tileHeight } = geometry;
  const perSheet = Math.min(page.tileCount, Math.ceil(4096 / down)); // A canvas cannot be of any height.
  const sheet = h("canvas", { width: across, height: down * perSheet });
  pen.imageSmoothingEnabled = Math.min(geometry.cellWidth, geometry.cellHeight) * devicePixelRatio < 1;
  pen.strokeStyle = colour(canvas, "line-strong");
  for (let tile = 0; tile < page.tileCount; tile++) {
    const [left, top] = geometry.corner(tile);
    if (tile % perSheet === 0) sheet.getContext("2d").putImageData(image, 0, -tile * down);
    pen.drawImage(sheet, 0, (tile % perSheet) * down, across, down, left, top, tileWidth, tileHeight);
    if (!geometry.isWrapped) pen.strokeRect(left + 0.25, top + 0.25, tileWidth - 0.5, tileHeight - 0.5);
  }
}

/** Tiles' numbers, or the indices along the edges. @param {Job} job @param {boolean} withRanges */
function paintLabels({ canvas, pen, geometry, panel, font, em }, withRanges) {
  const { page, left, top } = geometry;
  Object.assign(pen, { font: font(0.78 * em), fillStyle: colour(canvas, "muted"), textBaseline: "middle" });
  for (let tile = 0; geometry.label && tile < page.tileCount; tile++) {
    const [x, y] = geometry.corner(tile);
    const [low, high] = panel.ranges[tile];
    const range = withRanges ? ` ${low < 0 ? "±" : "≤"}${formatNumber(high, 2)}` : "";
    pen.fillText(`${page.inner.start + tile}${range}`, x, y - 0.5 * em, geometry.pitchX - 2);
  }
  if (!top) return;
  /** @type {(count: number, pitch: number, room: number, draw: (i: number, at: number) => void) => void} */
  const ruler = (count, pitch, room, draw) => {
    const every = 2 ** Math.max(0, Math.ceil(Math.log2(room / pitch)));
    for (let i = 0; i < count; i += every)
      if (!i || (count - i) * pitch > room / 2) draw(i, (i + 0.5) * pitch);
  };
  const { isGrid, isWrapped, across } = geometry;
  const [columns, rows] = isGrid ? [page.inner, page.outer] : [page.x, isWrapped ? page.x : page.y];
  const [pitchX, pitchY] = isGrid
    ? [geometry.pitchX, geometry.pitchY]
    : [geometry.cellWidth, geometry.cellHeight];
  const room = (String(columns.stop).length * 0.5 + 0.9) * em;
  pen.textAlign = "center";
  ruler(isGrid ? columns.count : across, pitchX, room, (i, at) => {
    const text = isWrapped ? `+${i * columns.step}` : String(columns.start + i * columns.step);
    pen.fillText(text, left + at, 0.6 * em);
  });
  pen.textAlign = "right";
  if (rows.axis === null) return;
  ruler(isGrid ? rows.count : geometry.down, pitchY, 1.3 * em, (i, at) => {
    pen.fillText(String(rows.start + i * rows.step * (isWrapped ? across : 1)), left - 0.35 * em, top + at);
  });
}

/** The numbers themselves, where cells are large enough. @param {Job} job @param {ImageData} image @param {boolean} whole */
function paintValues({ pen, geometry, panel, font, em }, image, whole) {
  const { page, cellWidth, cellHeight, across, down } = geometry;
  if (page.colour.axis !== null || cellWidth < (whole ? 1.9 : 2.5) * em || cellHeight < 1.1 * em)
    return false;
  Object.assign(pen, {
    font: font(Math.min(0.95 * em, cellWidth / (whole ? 2.4 : 3.9))),
    textAlign: "center",
  });
  for (let tile = 0; tile < page.tileCount; tile++) {
    let n = 0;
    page.each(tile, (at) => {
      const out = (tile * across * down + n) * 4;
      const [x, y] = geometry.centre({ tile, row: Math.floor(n / page.x.count), column: n++ % page.x.count });
      const value = panel.values[at];
      pen.fillStyle = inkOn(image.data.subarray(out, out + 3));
      pen.fillText(formatNumber(value, Math.abs(value) < 0.1 ? 2 : 3), x, y, cellWidth - 4);
    });
  }
  return true;
}

/** A glyph on each NaN and infinity, enlarged to be seen among small cells. @param {Job} job @param {any[]} cells */
function paintOdd({ canvas, pen, geometry, font, em, marks }, cells) {
  const cell = Math.min(geometry.cellWidth, geometry.cellHeight, 1.6 * em);
  const size = Math.max(cell, 0.8 * em);
  if (cells.length > (size > cell ? 1024 : MOST_GLYPHS)) return; // So many make a patch of their own colour.
  const shades = Object.fromEntries(
    Object.entries(marks).map(([kind, [, token]]) => [kind, rgb(canvas, token)]),
  );
  Object.assign(pen, { font: `bold ${font(size)}`, textAlign: "center" });
  for (const odd of cells) {
    const [x, y] = geometry.centre(odd);
    pen.fillStyle = `rgb(${shades[odd.kind]})`;
    pen.fillRect(x - size / 2, y - size / 2, size, size);
    pen.fillStyle = inkOn(shades[odd.kind]);
    pen.fillText(marks[odd.kind][0], x, y + 0.05 * size);
  }
}

/**
 * @param {HTMLCanvasElement} canvas one that is in the document
 * @param {Geometry} geometry @param {Panel} panel @param {any} blob the payload @param {any} settings
 */
export function paint(canvas, geometry, panel, blob, settings) {
  const { page, width, height } = geometry;
  const { fontSize, fontFamily } = getComputedStyle(canvas);
  canvas.width = Math.ceil(width * devicePixelRatio);
  canvas.height = Math.ceil(height * devicePixelRatio);
  Object.assign(canvas.style, { width: `${width}px`, height: `${height}px` });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const font = (/** @type {number} */ size) => `${size}px ${fontFamily}`;
  const [marks, ramp] = [blob.colours.odd, blob.colours.signed[themeOf(canvas)]];
  const job = { canvas, pen, geometry, panel, font, em: Number.parseFloat(fontSize), marks, ramp };

  const { image, odd } = pixelsOf(job, settings);
  paintTiles(job, image);
  paintLabels(job, settings.scale === "channel");
  const hasValues = paintValues(job, image, panel.values instanceof Uint8Array);
  const skipped = Object.entries(page.isSampled ? (panel.stats?.marks ?? {}) : {}).flatMap(
    ([kind, offsets]) =>
      offsets.map((/** @type {number} */ offset) => ({ kind, ...page.cellOf(indexOf(offset, blob.shape)) })),
  );
  paintOdd(job, [...(hasValues ? [] : odd), ...skipped.filter((cell) => "tile" in cell)]);
}
