// A database as pages of pictures beside the histogram of its labels. An open record leaves them one row.

import { mountRecord } from "../record/record.js";
import { onAppearance } from "../shared/colour.js";
import { button, fill, focusView, h, select } from "../shared/dom.js";
import { formatCount, plural } from "../shared/format.js";
import { cards, fitCards } from "./cards.js";
import { describeCensus, histogram } from "./histogram.js";
import { kernelRecords, savedRecords } from "./records.js";

const SLICES_UNASKED = 4; // The labels of a large database are counted only on request.

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, request, live, heading, announce, keys }) {
  const { perPage } = payload;
  const records = live ? kernelRecords(request) : savedRecords(payload);
  /** @type {{census: import("./records.js").Census, first: any}} */
  let { census, first: shown } = payload;
  let [turn, slices, isLoading, isStale] = [0, 0, false, false];

  const chart = h("div.cvg-chart");
  const [tally, filter, place] = [h("span.cv-label"), h("span.cvg-filter"), h("span.cvg-place")];
  const [grid, notes] = [h("div.cvg-grid", { role: "group", "aria-label": "Records" }), h("div.cv-hint")];
  const notice = h("div.cv-note.cv-warn", { role: "alert", hidden: true });
  const detail = h("div.cv-stack.cvg-detail", { hidden: true });
  const labels = h("div.cvg-labels", tally, chart);
  const body = h("div.cv-fill.cvg-body", labels, h("div.cvg-page", grid, notes), detail);
  const warn = (/** @type {any} */ text) => Object.assign(notice, { textContent: text || "", hidden: !text });

  const matches = () => {
    const label = state.get("label");
    const known = census.bars.find((bar) => bar[0] === label)?.[2];
    return label === null ? census.total : (known ?? shown.page * perPage + shown.cards.length);
  };
  const isOpenEnded = () => state.get("label") !== null && census.counted < census.total;
  const lastPage = () => Math.max(0, Math.ceil(matches() / perPage) - 1);
  const go = (/** @type {number} */ page) =>
    state.set("page", Math.max(0, Math.min(page, lastPage() + Number(live && isOpenEnded()))));
  const choose = (/** @type {number | null} */ label) => {
    state.set("page", 0);
    state.set("label", label);
  };

  const turners = [
    button("«", () => go(0), { "aria-label": "First page" }),
    button("‹", () => go(state.get("page") - 1), { "aria-label": "Previous page" }),
    button("›", () => go(state.get("page") + 1), { "aria-label": "Next page" }),
    button("»", () => go(lastPage()), { "aria-label": "Last page" }),
  ];
  const counter = button("Count the rest", () => count(slices ? 0 : Number.POSITIVE_INFINITY));
  labels.append(counter);
  const finder = h("input.cv-input.cvg-find", {
    "aria-label": "File name, key or position",
    placeholder: "file, key or position",
  });
  const find = async () => {
    try {
      const index = await records.find(finder.value, state.get("selection") ?? -1);
      warn("");
      state.set("label", null);
      state.set("page", Math.floor(index / perPage));
      state.set("selection", index);
    } catch (error) {
      warn(error.message);
    }
  };
  finder.addEventListener(
    "keydown",
    (/** @type {KeyboardEvent} */ { key, isComposing }) => key === "Enter" && !isComposing && find(),
  );
  const form = h("span.cv-field.cvg-form", finder, button("Find", find));

  function drawCensus() {
    const focused = chart.querySelector(":focus")?.dataset.label;
    const label = state.get("label");
    heading(payload.name, `LMDB · ${plural(census.total, "record")}`);
    labels.hidden = !census.total;
    fill(tally, describeCensus(census));
    Object.assign(counter, {
      hidden: !live || census.counted === census.total,
      textContent: slices ? "Stop counting" : "Count the rest",
    });
    fill(chart, census.bars.length > 0 && histogram(census, label, choose));
    chart.querySelector(`[data-label="${focused}"]`)?.focus();
    /** @type {[number, string][]} */
    const choices = census.bars.map(([l, name, n]) => [l, `${name} (${formatCount(n)})`]);
    if (label !== null && !choices.some(([l]) => l === label)) choices.push([label, String(label)]);
    if (filter.matches(":focus-within"))
      filter.firstChild.set(label); // It may be open.
    else fill(filter, select("Label", [[null, "all"], ...choices], label, choose));
    const start = shown.start ?? shown.page * perPage;
    const span = `${formatCount(start)}–${formatCount(start + shown.cards.length - 1)}`;
    const of = `${isOpenEnded() ? "at least " : ""}${formatCount(matches())}`;
    fill(place, shown.cards.length ? `${span} of ${of}` : "no records");
    turners.forEach((turner, i) => {
      turner.ariaDisabled = String(i < 2 ? !shown.page : shown.page >= lastPage() && !isOpenEnded());
    });
  }

  /** @param {import("./records.js").Census} fresh */
  function takeCensus(fresh) {
    const hasChanged = fresh.version !== census.version;
    census = fresh;
    if (hasChanged) {
      if (state.get("selection") >= census.total) state.set("selection", null);
      warn("The database has changed since it was shown. This is what it holds now.");
      queueMicrotask(() => [load(), open(), count(SLICES_UNASKED)]);
    }
    drawCensus();
  }

  /** Have so many more slices of the labels counted. @param {number} more */
  async function count(more) {
    const isRunning = slices > 0;
    slices = more;
    if (isRunning) return drawCensus();
    try {
      for (; slices > 0 && census.counted < census.total; slices--) takeCensus(await request("count"));
    } catch (error) {
      warn(error.message);
    }
    slices = 0;
    drawCensus();
  }

  function drawPage() {
    const hadFocus = grid.matches(":focus-within");
    const toggle = (/** @type {number} */ index) =>
      state.set("selection", state.get("selection") === index ? null : index);
    fill(grid, cards(shown.cards, toggle));
    const formats = new Set(shown.cards.map((/** @type {any} */ card) => card.about));
    const remarks = new Set(shown.cards.flatMap((/** @type {any} */ card) => card.notes));
    const format = formats.size === 1 && `On this page: ${shown.cards[0].about}. `;
    const hint = census.total
      ? "Click a record to follow it to its planes."
      : "This database has no records.";
    fill(notes, format, remarks.size > 0 && `Pictures: ${[...remarks].join("; ")}. `, hint);
    drawCensus();
    layOut();
    if (hadFocus) focusView(el);
    announce(`${payload.name}: records ${place.textContent}.`);
  }

  function layOut() {
    body.classList.toggle("cvg-open", !detail.hidden);
    for (const card of grid.children)
      card.ariaPressed = String(Number(card.dataset.index) === state.get("selection"));
    const chosen = grid.querySelector("[aria-pressed=true]");
    if (detail.hidden) fitCards(grid);
    else if (chosen) grid.scrollLeft = chosen.offsetLeft + (chosen.offsetWidth - grid.clientWidth) / 2;
  }

  /** Fetch the page that the state names. One request runs at a time, so a held key queues none. */
  async function load() {
    isStale = true;
    if (isLoading) return;
    isLoading = true;
    grid.ariaBusy = "true";
    await null; // Label and page often change together.
    while (isStale) {
      isStale = false;
      const [label, page] = [state.get("label"), state.get("page")];
      try {
        const answer = await records.page(label, page);
        isStale ||= Boolean(answer.pending);
        if (!isStale) {
          if (shown.label !== label || shown.page !== page) warn(answer.notice);
          shown = answer;
          state.set("page", answer.page);
          drawPage();
        }
        if (answer.census) takeCensus(answer.census);
      } catch (error) {
        shown = { label, page, cards: [] };
        drawPage();
        fill(place, `page ${formatCount(page + 1)}`);
        warn(error.message);
      }
    }
    isLoading = false;
    grid.ariaBusy = "false";
  }

  /** @param {any} [known] the record, if the payload has it */
  async function open(known) {
    const [index, mine] = [state.get("selection"), ++turn];
    if (index === null) {
      if (detail.matches(":focus-within")) focusView(el);
      detail.hidden = true;
      return layOut();
    }
    layOut();
    const record = known ?? (await records.record(index).catch((error) => error));
    // The record may be missing because the database has shrunk.
    if (record instanceof Error && live) await request("census").then(takeCensus, () => {});
    if (mine !== turn) return;
    if (!known && record.census) takeCensus(record.census);
    const close = button("Close", () => state.set("selection", null));
    const title = h("div.cv-row", h("b.cv-grow", `Record #${formatCount(index)}`), close);
    detail.hidden = false;
    layOut();
    if (record instanceof Error)
      return fill(detail, title, h("div.cv-note.cv-warn", { role: "alert" }, record.message));
    const hadFocus = detail.matches(":focus-within");
    mountRecord(detail, record, (args) => request("planes", { index, args }), title);
    if (hadFocus) close.focus({ preventScroll: true });
    announce(`Record ${index}, key ${record.key}: ${record.about}; ${record.label}.`);
  }

  /** Open a neighbouring record of this page. @param {number} by */
  function walk(by) {
    const all = [...grid.children];
    const at = all.findIndex((card) => card.ariaPressed === "true");
    const next = all[at < 0 ? 0 : at + by];
    if (next) state.set("selection", Number(next.dataset.index));
  }

  /** False at either end, so that a slide deck around the page gets the key. @param {number} by */
  function turnPage(by) {
    const before = state.get("page");
    go(before + by);
    return state.get("page") !== before;
  }

  keys({
    PageUp: () => turnPage(-1),
    PageDown: () => turnPage(1),
    Home: () => go(0),
    End: () => go(lastPage()),
    ArrowLeft: () => walk(-1),
    ArrowRight: () => walk(1),
    Escape: () => state.get("selection") !== null && state.set("selection", null),
  });
  const pager = h("div.cv-field", turners.slice(0, 2), place, turners.slice(2));
  el.classList.add("cvr-frame");
  fill(el, h("div.cv-row", pager, filter, form), notice, body);
  onAppearance(body, layOut);
  drawPage();
  state.on("page", (page) => (isLoading || page !== shown.page) && load());
  state.on("label", load);
  state.on("selection", () => open());
  if (shown.page !== state.get("page") || shown.label !== state.get("label")) load();
  open(payload.opened?.[state.get("selection")]);
  if (live) count(SLICES_UNASKED);
  return { update: (/** @type {any} */ fresh) => takeCensus(fresh.census), dispose: () => count(0) };
}
