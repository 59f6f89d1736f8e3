// The chart with its tools and its readout. The timeline view and the player both show it.

import { button, fill, h, onKeys, select } from "../shared/dom.js";

import { Chart } from "./chart.js";
import { Items } from "./items.js";

/**
 * @typedef {import("./chart.js").Choice & {sentence?: string}} Choice
 *
 * @typedef {object} Options
 * @property {(which: number, event: number) => void} [onpick] the reader chose something of a trace's event
 * @property {() => void} [onsight] another card, other times or another moment of a memory row is shown
 * @property {number} [room] in em; memory rows are left out if they would make the chart taller
 * @property {(card: string) => Promise<any>} [ask] gives the payload of a card that the first one lacks
 */

const HINT =
  "Point at anything for its line and what happens there. Double-click or Ctrl + wheel zooms; drag pans.";
const SETTLED = 120; // Milliseconds without a move, after which a zoom is reported.
const EMPTY = "Nothing was computed or copied, so no time passed.";

/** A swatch and what it means. @param {Partial<import("./paint.js").Look>} look */
export function key({ fill, edge, hatched, key: meaning }) {
  const style = { "--tl-fill": `var(--cv-${fill})`, "--tl-edge": `var(--cv-${edge || fill})` };
  return h(hatched ? "span.tl-key.tl-hatched" : "span.tl-key", { style }, meaning);
}

/**
 * @param {any} payload from `timeline_payload`
 * @param {import("../shared/host.js").State} state the panel follows and sets its `card` and `zoom`
 * @param {Options} [options]
 */
export function timelinePanel(
  payload,
  state,
  { onpick, onsight, ask, room = Number.POSITIVE_INFINITY } = {},
) {
  const byCard = { ...payload.byCard };
  let [card, wanted] = [payload.card, payload.card];
  /** @type {(Choice | null)[]} what is picked in each timeline */
  let picked = [];
  /** @type {Choice | null} */
  let latest = null;

  /** @type {Choice | null} */
  let pointed = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let settling;
  let hasMoved = false; // Since the chart last showed the zoom that the state holds.

  const chart = new Chart(payload.rules, {
    onpoint(choice) {
      const isOtherMoment = pointed?.moment !== choice?.moment;
      pointed = choice;
      describe();
      if (isOtherMoment) onsight?.();
    },
    onpick: pick,
    onlook() {
      hasMoved = true;
      clearTimeout(settling);
      settling = setTimeout(settle, SETTLED);
    },
  });
  const headline = h("span.tl-headline.cv-grow");
  const [where, sentence] = [h("div.tl-where"), h("div.tl-sentence")];
  const bands = h("div.tl-bands");
  const offered = payload.cards.filter((/** @type {string} */ name) => ask || name in byCard);
  const cards = select("Card", offered, card, (name) => {
    state.set("zoom", null); // On another card, other work lies at these times.
    state.set("card", name);
    showCard(name);
  });
  cards.hidden = offered.length < 2;
  const zoom = h(
    "span.cv-segmented",
    button("−", () => chart.zoom(0.5), { "aria-label": "Zoom out" }),
    button("+", () => chart.zoom(2), { "aria-label": "Zoom in" }),
    button("All", () => chart.fit(), { "aria-label": "Show all" }),
  );
  const element = h(
    "div.cv-stack.tl-panel",
    { tabindex: -1 },
    h("div.cv-row.tl-tools", headline, cards, zoom),
    chart.element,
    bands,
    h("div.cv-panel.tl-readout", { role: "status" }, where, sentence),
  );
  const zoomIn = () => chart.zoom(2);
  const keys = { "+": zoomIn, "=": zoomIn, "-": () => chart.zoom(0.5), 0: () => chart.fit() };
  onKeys(element, keys);

  function settle() {
    if (hasMoved) state.set("zoom", chart.times);
    describe();
    onsight?.();
  }

  function showZoom() {
    const times = state.get("zoom");
    if (times) chart.look(times[0], times[1] - times[0]);
    else chart.fit();
    hasMoved = false;
  }

  /** Frame what is picked and pointed at, and put one of them into words. */
  function describe() {
    chart.choices = [pointed, latest, ...picked.filter((each) => each !== latest)].filter((each) => !!each);
    chart.redraw();
    const choice = pointed ?? latest;
    element.classList.toggle("tl-hinting", !choice);
    if (!choice) {
      const notes = new Set(chart.timelines.flatMap(({ data }) => data.notes));
      fill(
        where,
        byCard[card].legend.map((/** @type {string} */ style) => key(payload.rules.looks[style])),
      );
      return fill(
        sentence,
        chart.timelines.some(({ data }) => data.seconds) ? [...notes].join(" ") || HINT : EMPTY,
      );
    }
    const [items, { moment }, item] = [chart.timelines[choice.which], choice, choice.items[0]];
    const [layer, line, time, said] =
      moment === undefined
        ? [items.kind(item).layer, items.kind(item).where, items.start[item], items.sentence(item)]
        : ["", items.memory.where(moment), items.memory.time[moment], items.memory.sentence(moment)];
    fill(
      where,
      layer && h("span.cv-badge", layer),
      h("span.cv-mono.tl-code", line),
      h("span.cv-muted", `at ${chart.moment(time)}`),
    );
    fill(sentence, choice.sentence ?? said);
  }

  /** @param {Choice | null} choice */
  function pick(choice) {
    const wasMoment = latest?.moment !== undefined;
    [picked, latest, pointed] = [[], choice, null];
    if (choice) chart.reveal(choice);
    describe();
    if (wasMoment || choice?.moment !== undefined) onsight?.();
    const event = choice ? chart.timelines[choice.which].event(choice.items[0]) : -1;
    if (choice && event >= 0) onpick?.(choice.which, event);
  }

  /** Light what a range of events caused. @param {number} which @param {number} first @param {number} last */
  function mark(which, first, last, shouldReveal = true) {
    const timeline = chart.timelines[which];
    const isIn = (/** @type {number} */ item) =>
      timeline.event(item) >= first && timeline.event(item) <= last;
    const items = first < 0 ? [] : timeline.where(isIn);
    const length = (/** @type {number} */ item) => timeline.end[item] - timeline.start[item];
    items.sort((a, b) => length(b) - length(a));
    // The readout tells of the first: the longest, unless the reader has just picked another of them.
    const own = latest?.which === which && picked[which] !== latest ? items.indexOf(latest.items[0]) : -1;
    if (own > 0) items.unshift(...items.splice(own, 1));
    latest = picked[which] = items.length ? { which, items } : null;
    pointed = null;
    if (latest && shouldReveal) chart.reveal(latest);
    describe();
  }

  function draw() {
    const shown = byCard[card];
    if (latest?.items.length === 1) picked[latest.which] ??= latest; // It stays picked on another card.
    const events = picked.map((choice) =>
      choice?.items.map((item) => chart.timelines[choice.which].event(item)),
    );
    [picked, latest, pointed] = [[], null, null];
    const rows = shown.timelines.flatMap((/** @type {any} */ data) => data.rows);
    const hasRoom =
      rows.reduce((/** @type {number} */ sum, /** @type {any} */ row) => sum + row.height, 0) <= room;
    chart.show(
      shown.timelines.map((/** @type {any} */ data) => new Items(data, hasRoom)),
      payload.titles,
    );
    showZoom();
    fill(
      bands,
      shown.bands.map((/** @type {any} */ { label, colour }) => key({ fill: colour, key: label })),
    );
    bands.hidden = !(hasRoom && shown.bands.length);
    fill(headline, shown.headline);
    chart.canvas.setAttribute("aria-label", `Timeline: ${shown.headline}`);
    describe();
    events.forEach((marked, which) => {
      marked?.sort((a, b) => a - b);
      if (marked) mark(which, marked[0], marked[marked.length - 1], false);
    });
  }

  /** @param {string} name */
  async function showCard(name) {
    wanted = name;
    try {
      if (!(name in byCard)) Object.assign(byCard, (await ask?.(name))?.byCard);
    } catch (error) {
      cards.set(card);
      return fill(sentence, /** @type {Error} */ (error).message);
    }
    if (name !== wanted || name === card) return;
    card = name;
    cards.set(card);
    draw();
    onsight?.();
  }

  draw();
  state.on("zoom", (times) => String(times) === String(chart.times) || showZoom());
  state.on("card", (name) => showCard(name || payload.card));
  showCard(state.get("card") || payload.card);
  return { element, chart, keys, pick, mark, picked: () => latest, described: () => pointed ?? latest };
}
