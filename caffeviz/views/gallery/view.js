// A database as pages of pictures, under the histogram of its labels and above the record that is open.

import { mountRecord, picture } from "../record/record.js";
import { button, fill, h, onKeys, select } from "../shared/dom.js";
import { formatCount, plural } from "../shared/format.js";
import { describeCensus, histogram } from "./histogram.js";
import { kernelRecords, savedRecords } from "./records.js";

const SLICES_UNASKED = 4; // The labels of a large database are counted only on request.

/** @param {import("../shared/host.js").Context} context */
export function render({ el, payload, state, request, live, heading, announce, keys }) {
  const { perPage } = payload;
  const records = live ? kernelRecords(request) : savedRecords(payload);
  let { census, first: shown } = payload;
  let [turn, slices, isLoading, isStale] = [0, 0, false, false];

  const chart = h("div.cvg-chart");
  const [tally, filter, place] = [h("span.cv-label"), h("span"), h("span.cvg-place")];
  const [grid, notes] = [h("div.cvg-grid", { role: "group", "aria-label": "Records" }), h("div.cv-muted")];
  const notice = h("div.cv-note.cv-warn", { role: "alert", hidden: true });
  const detail = h("div.cv-stack.cvg-detail", { hidden: true });
  const warn = (/** @type {any} */ text) => Object.assign(notice, { textContent: text || "", hidden: !text });

  const matches = () => {
    const label = state.get("label");
    const known = census.bars.find((/** @type {any[]} */ bar) => bar[0] === label)?.[2];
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
  const finder = h("input.cv-input.cvg-find", {
    "aria-label": "Key or position",
    placeholder: "key or position",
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
  const form = h("span.cv-field", finder, button("Find", find));

  function drawCensus() {
    const focused = chart.querySelector(":focus")?.dataset.label;
    const label = state.get("label");
    heading(payload.name, `LMDB · ${plural(census.total, "record")}`);
    fill(tally, describeCensus(census));
    Object.assign(counter, {
      hidden: !live || census.counted === census.total,
      textContent: slices ? "Stop counting" : "Count the rest",
    });
    fill(chart, census.bars.length > 0 && histogram(census, label, choose));
    chart.querySelector(`[data-label="${focused}"]`)?.focus();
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

  /** @param {any} fresh */
  function takeCensus(fresh) {
    const hasChanged = fresh.version !== census.version;
    census = fresh;
    if (hasChanged) {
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
    const isMixed = new Set(shown.cards.map((/** @type {any} */ card) => card.about)).size > 1;
    const card = (/** @type {any} */ { index, key, caption, about, image }) =>
      h(
        "button.cvg-card",
        {
          type: "button",
          "data-index": index,
          "aria-label": `${key}: ${caption}; ${about}`,
          onclick: () => state.set("selection", state.get("selection") === index ? null : index),
        },
        image ? picture(image, "") : h("span.cvr-image.cvg-blank.cv-absent", about),
        h("b.cvg-caption", caption),
        h("span.cvg-caption.cv-mono.cv-muted", key),
        isMixed && image && h("span.cvg-caption.cv-muted", about.replaceAll(" × ", "×")),
      );
    fill(grid, shown.cards.map(card));
    const remarks = new Set(shown.cards.flatMap((/** @type {any} */ card) => card.notes));
    const format = !isMixed && shown.cards.length > 0 && `On this page: ${shown.cards[0].about}. `;
    const hint = shown.cards.length > 0 && "Click a record to follow it from its key to its planes.";
    fill(notes, format, remarks.size > 0 && `Pictures: ${[...remarks].join("; ")}. `, hint);
    drawCensus();
    mark();
    if (hadFocus) el.closest(".cv-root").focus({ preventScroll: true });
    announce(`${payload.name}: records ${place.textContent}.`);
  }

  function mark() {
    for (const card of grid.children)
      card.ariaPressed = String(Number(card.dataset.index) === state.get("selection"));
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
    mark();
    if (index === null) {
      if (detail.matches(":focus-within")) el.closest(".cv-root").focus({ preventScroll: true });
      detail.hidden = true;
      return;
    }
    const record = known ?? (await records.record(index).catch((error) => error));
    if (mine !== turn) return;
    if (!known && record.census) takeCensus(record.census);
    const body = h("div.cv-stack");
    const title = h("b.cv-grow", `Record #${formatCount(index)}`);
    fill(
      detail,
      h(
        "div.cv-row",
        title,
        button("Close", () => state.set("selection", null)),
      ),
      body,
    );
    detail.hidden = false;
    if (record instanceof Error)
      return fill(body, h("div.cv-note.cv-warn", { role: "alert" }, record.message));
    mountRecord(body, record, (args) => request("planes", { index, args }));
    if (!known && el.closest(".cv-root").matches(":focus-within")) title.scrollIntoView({ block: "nearest" });
    announce(`Record ${index}, key ${record.key}: ${record.about}; ${record.label}.`);
  }

  /** Open a neighbouring record of this page. @param {number} right @param {number} down */
  function walk(right, down) {
    const cards = [...grid.children];
    const columns = cards.filter((card) => card.offsetTop === cards[0].offsetTop).length;
    const at = cards.findIndex((card) => card.ariaPressed === "true");
    const next = cards[at < 0 ? 0 : at + right + down * columns];
    if (next) state.set("selection", Number(next.dataset.index));
  }

  const paging = { PageUp: () => go(state.get("page") - 1), PageDown: () => go(state.get("page") + 1) };
  onKeys(grid, { ArrowUp: () => walk(0, -1), ArrowDown: () => walk(0, 1) });
  keys({
    ...paging,
    Home: () => go(0),
    End: () => go(lastPage()),
    ArrowLeft: () => walk(-1, 0),
    ArrowRight: () => walk(1, 0),
    Escape: () => state.set("selection", null),
  });
  const pager = h("div.cv-field", turners.slice(0, 2), place, turners.slice(2));
  if (!census.total) fill(el, h("div.cv-note", "This database has no records."));
  else
    fill(
      el,
      h("div", h("div.cv-row.cvg-tally", tally, counter), chart),
      h("div.cv-row", pager, filter, h("span.cv-grow"), form),
      notice,
      grid,
      notes,
      detail,
    );
  drawPage();
  state.on("page", (page) => (isLoading || page !== shown.page) && load());
  state.on("label", load);
  state.on("selection", () => open());
  if (shown.page !== state.get("page") || shown.label !== state.get("label")) load();
  open(payload.opened?.[state.get("selection")]);
  if (live) count(SLICES_UNASKED);
  return { dispose: () => count(0) };
}
