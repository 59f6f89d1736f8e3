// The sync player: its options, and one pane for each trace.

import { fill, h, segmented, toggle } from "../shared/dom.js";
import { filter } from "./filter.js";
import { pane } from "./pane.js";
import { quizOf } from "./score.js";
import { Steps } from "./steps.js";
import { timelineTab } from "./timeline_tab.js";

const TRAITS = ["step", "other_step"];
const PARTS = { diagram: "Diagram", findings: "Findings", outline: "Steps", branch: "syncedmem.py" };
const SWITCHES = { predict: "Predict", ...PARTS, fold: "Fold" };
const TABS = ["Memory", "Timeline"];
const KEYS = "Keys: ← → step · Space plays · C next copy · F next finding";

/**
 * @param {import("../shared/host.js").Context} context
 * @returns {{update: (payload: any) => void, dispose: () => void, animate: () => void}}
 */
export function render(context) {
  const { el, state, heading, tools, keys } = context;
  let [payload, active] = [context.payload, 0];
  /** @type {[Steps[], ReturnType<typeof pane>[]]} */
  let [traces, panes] = [[], []];
  /** @type {[ReturnType<typeof filter>, ReturnType<typeof timelineTab>]} */
  let [chooser, tab] = [null, null];
  const switches = Object.fromEntries(
    Object.entries(SWITCHES).map(([name, label]) => [
      name,
      toggle(label, false, (on) => state.set(name, on)),
    ]),
  );
  const [choices, both, detail] = [h("div", { hidden: true }), h("div.pl-panes"), h("span.pl-detail")];
  const blobs = toggle("Blobs", false, (on) => {
    choices.hidden = !on;
  });
  const { predict, ...others } = switches;
  const options = h("div.pl-options", Object.values(others), blobs, h("span.cv-muted.pl-keys", KEYS));
  heading("Sync player", detail);
  const tabs = segmented("Tab", TABS, TABS[0], (name) => state.set("timeline", name === "Timeline"));
  const below = h("div.pl-below");
  tools(tabs, predict);
  el.classList.add("pl-root");
  el.append(both, below, options, choices);

  function drawDetail() {
    const [right, made] = quizOf(state).score;
    const score = made ? `${right} of ${made} right` : "predict each step";
    fill(detail, state.get("predict") ? score : payload.summary);
  }

  function drawOptions() {
    const [predicting, chosen] = [state.get("predict"), state.get("blobs")];
    for (const name in switches) switches[name].set(panes.some((each) => each.shows(name)));
    const found = traces.reduce((sum, { data }) => sum + data.findings.length, 0);
    fill(switches.findings, "Findings", found > 0 && ` (${found})`);
    switches.findings.hidden = predicting || !(found || traces.some(({ data }) => data.notes.length));
    switches.fold.hidden = !panes.some((each) => each.hasFolds);
    const hasBlobs = traces.some(({ data }) => data.hasBlobs);
    switches.diagram.hidden = !hasBlobs; // These three are about heads.
    switches.branch.hidden =
      !hasBlobs || traces.every(({ last, data }) => last && !Object.keys(data.branches).length);
    predict.hidden = !hasBlobs && !predicting;
    const things = hasBlobs ? "Blobs" : "Arrays";
    blobs.textContent = chosen.length ? `${things} (${chosen.length})` : things;
    blobs.hidden = traces.every(({ data }) => !data.names.length) && !chosen.length;
    chooser.draw();
    tabs.hidden = predicting || options.hidden; // The timeline would give the copies away.
    const timing = !tabs.hidden && (state.get("timeline") ?? !hasBlobs);
    tabs.set(TABS[Number(timing)]);
    below.hidden = !timing;
    if (timing) tab.open();
    el.classList.toggle("pl-timing", timing);
    el.classList.toggle("pl-predicting", predicting);
    drawDetail();
  }

  function activate(/** @type {number} */ index) {
    active = index;
    for (const [i, column] of [...both.children].entries())
      column.classList.toggle("pl-has-keys", i === active);
    keys(panes[active].keys);
  }

  function drawPanes() {
    panes = traces.map((steps, index) => pane(steps, TRAITS[index], context, () => tab?.mark(index)));
    const columns = panes.map(({ element }, index) => {
      const { last, data } = traces[index];
      const totals = h("span.pl-totals", payload.totals[index]);
      return h(
        "div",
        { role: "group", "aria-label": payload.titles[index], onfocusin: () => activate(index) },
        traces.length > 1 && h("div.pl-pane-title", h("b", payload.titles[index]), " ", totals),
        last || data.names.length ? element : h("div.cv-note", data.notes.join(" ") || payload.howToRecord),
      );
    });
    fill(both, columns);
    tab = timelineTab(context, payload.timeline, panes);
    fill(below, tab.element);
    activate(active);
    drawOptions();
  }

  const dispose = () => panes.splice(0).map((each) => each.dispose());
  function update(/** @type {any} */ data) {
    dispose();
    payload = data;
    traces = data.traces.map((/** @type {any} */ each) => new Steps(each));
    chooser = filter([...new Set(traces.flatMap((steps) => steps.data.names))], state);
    options.hidden = traces.every((steps) => !steps.last && !steps.data.names.length);
    fill(choices, chooser.element);
    drawPanes();
  }
  update(payload);

  state.on("_quiz", drawDetail);
  for (const name of [...Object.keys(switches), "timeline"])
    state.on(name, () => {
      drawOptions();
      for (const each of panes) each.configure();
    });
  for (const [index, trait] of TRAITS.entries()) state.on(trait, (step) => panes[index]?.follow(step));
  state.on("blobs", () => {
    for (const [index, step] of dispose().entries()) state.set(TRAITS[index], step);
    drawPanes();
  });
  return { update, dispose, animate: () => panes[0].animate() };
}
