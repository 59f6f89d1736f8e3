// What is drawn side by side (one side, or host, device and their difference), and each one's scale.

/**
 * @typedef {import("./page.js").Page} Page
 * @typedef {object} Panel
 * @property {"host" | "device" | "difference"} name
 * @property {string} state
 * @property {ArrayLike<number> | null} values null where nothing is allocated
 * @property {any} stats of the whole side, as in caffeviz/stats.py; null for the difference
 * @property {[number, number][]} ranges the values at the two ends of the colours, for each tile
 */

/** @param {Page} page @param {Panel} host @param {Panel} device @returns {Panel} */
function difference(page, { values: a }, { values: b }) {
  const panel = { name: "difference", state: "", values: null, stats: null, ranges: [] };
  if (!a || !b) return panel;
  const values = new Float64Array(a.length);
  page.eachOfAll((at) => {
    if (!Object.is(a[at], b[at])) values[at] = a[at] - b[at];
  });
  return { ...panel, values };
}

/** The least and greatest finite value. @param {ArrayLike<number>} values @param {(visit: any) => void} each */
function extent(values, each) {
  let [low, high] = [Number.POSITIVE_INFINITY, Number.NEGATIVE_INFINITY];
  each((/** @type {number} */ at) => {
    const value = values[at];
    if (!Number.isFinite(value)) return;
    if (value < low) low = value;
    if (value > high) high = value;
  });
  return low <= high ? [low, high] : [0, 0];
}

/** The magnitude that a share of the non-zero values on screen stay within. @param {Page} page @param {Panel[]} panels */
function usualMagnitude(page, panels, share) {
  const sizes = [];
  for (const { values } of panels) {
    page.eachOfAll((at) => values[at] && Number.isFinite(values[at]) && sizes.push(Math.abs(values[at])));
  }
  return Float64Array.from(sizes).sort()[Math.floor((sizes.length - 1) * share)] ?? 0;
}

/**
 * The ends of the colours for values from low to high.
 * @param {{full: number[][]}} rule RULE of panels.py
 * @param {"signed" | "grey" | "pixels"} kind @param {number} low @param {number} high
 * @returns {[number, number]}
 */
function ends({ full }, kind, low, high) {
  const limit = Math.max(-low, high) || 1;
  if (kind === "signed" || low < 0) return [-limit, limit];
  return [0, full.find(([least, top]) => kind === "pixels" && least < high && high <= top)?.[1] ?? limit];
}

/** Give panels one scale, so that equal values look equal. @param {Page} page @param {Panel[]} panels @param {any} settings */
function scale(page, panels, settings, rule) {
  const kind = page.colour.axis !== null ? "pixels" : settings.grey ? "grey" : "signed";
  const clip =
    settings.scale === "clipped" ? usualMagnitude(page, panels, rule.kept) : Number.POSITIVE_INFINITY;
  const join = (/** @type {number[][]} */ extents) => {
    const [low, high] = [Math.min(...extents.map((e) => e[0])), Math.max(...extents.map((e) => e[1]))];
    return ends(rule, kind, Math.max(low, -clip), Math.min(high, clip));
  };
  const whole = (/** @type {Panel} */ { stats, values }) =>
    stats?.finite ? [stats.min, stats.max] : extent(values, (visit) => page.eachOfAll(visit));
  const shared = settings.scale === "channel" ? null : join(panels.map(whole));
  const ranges = Array.from(
    { length: page.tileCount },
    (_, tile) =>
      shared ?? join(panels.map(({ values }) => extent(values, (visit) => page.each(tile, visit)))),
  );
  for (const panel of panels) panel.ranges = ranges;
}

/** @param {any} blob the payload @param {Page} page @param {any} settings @returns {Panel[]} */
export function panelsOf(blob, page, settings) {
  const { sides } = blob.fields[settings.field];
  const panels = (settings.side === "both" ? ["host", "device"] : [settings.side]).map((name) => {
    const { state, buffer } = sides[name] ?? { state: "absent", buffer: null };
    return {
      name,
      state,
      values: page.buffers[buffer] ?? null,
      stats: blob.stats[buffer] ?? null,
      ranges: [],
    };
  });
  const drawn = panels.filter((panel) => panel.values);
  if (drawn.length) scale(page, drawn, settings, blob.rule);
  if (panels.length === 1) return panels;
  const third = difference(page, panels[0], panels[1]);
  if (third.values) scale(page, [third], settings, blob.rule);
  return [...panels, third];
}
