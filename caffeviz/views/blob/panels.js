// What is drawn side by side (one side, or host, device and their difference), and each one's scale.

/**
 * @typedef {import("./page.js").Page} Page
 * @typedef {object} Panel
 * @property {"host" | "device" | "difference"} name
 * @property {string} state
 * @property {ArrayLike<number> | null} values null where nothing is allocated
 * @property {any} stats of the whole side, as in util/stats.py; null for the difference
 * @property {[number, number][]} ranges the values at the two ends of the colours, for each tile
 */

/** @param {Page} page @param {Panel} host @param {Panel} device @returns {Panel} */
function difference(page, { values: a }, { values: b }) {
  /** @type {Panel} */
  const panel = { name: "difference", state: "", values: null, stats: null, ranges: [] };
  if (!a || !b) return panel;
  const values = new Float64Array(a.length);
  page.eachOfAll((at) => {
    if (!Object.is(a[at], b[at])) values[at] = a[at] - b[at];
  });
  return { ...panel, values };
}

/**
 * Ends for each tile, common to the panels: the shared ones, stretched to the magnitudes on the page.
 * @param {Page} page @param {Panel[]} panels @param {number[]} shared @param {string} scale
 * @param {number} kept the share of non-zero values that a clipped scale spans
 * @returns {Panel["ranges"]}
 */
function measured(page, panels, [low, high], scale, kept) {
  const largest = new Float64Array(page.tileCount);
  /** @type {number[]} */
  const sizes = [];
  for (let tile = 0; tile < page.tileCount; tile++) {
    for (const { values } of panels) {
      page.each(tile, (at) => {
        const size = Math.abs(values[at]);
        if (!size || !Number.isFinite(size)) return;
        largest[tile] = Math.max(largest[tile], size);
        if (scale === "clipped") sizes.push(size);
      });
    }
  }
  if (sizes.length) largest.fill(Float64Array.from(sizes).sort()[Math.floor((sizes.length - 1) * kept)]);
  else if (scale !== "channel") largest.fill(Math.max(...largest));
  return Array.from(largest, (limit) => [(low / high) * (limit || 1), limit || 1]);
}

/** @param {any} blob the payload @param {Page} page @param {any} settings @returns {Panel[]} */
export function panelsOf(blob, page, settings) {
  const { sides, ends } = blob.fields[settings.field];
  const { scale } = settings;
  const { kept } = blob.colours;
  const panels = (settings.side === "both" ? ["host", "device"] : [settings.side]).map((name) => {
    const { state, buffer } = sides[name] ?? { state: "absent", buffer: null };
    return {
      name,
      state,
      values: page.buffers[buffer] ?? null,
      stats: blob.stats[buffer] ?? null,
      ranges: /** @type {Panel["ranges"]} */ ([]),
    };
  });
  const drawn = panels.filter((panel) => panel.values);
  if (drawn.length) {
    const kind = page.colour.axis !== null ? "pixels" : settings.grey ? "grey" : "signed";
    const shared = ends[settings.side][kind];
    const ranges =
      scale === "shared" ? Array(page.tileCount).fill(shared) : measured(page, drawn, shared, scale, kept);
    for (const panel of drawn) panel.ranges = ranges;
  }
  if (panels.length === 1) return panels;
  const third = difference(page, panels[0], panels[1]);
  if (third.values) third.ranges = measured(page, [third], [-1, 1], scale, kept);
  return [...panels, third];
}
