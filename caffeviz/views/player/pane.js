// The player of one trace: all of its parts, drawn from one cursor.

import { onAppearance } from "../shared/colour.js";
import { h } from "../shared/dom.js";
import { caption, isRight } from "./caption.js";
import { controls } from "./controls.js";
import { Cursor } from "./cursor.js";
import { diagram } from "./diagram.js";
import { findings } from "./findings.js";
import { lanes } from "./lanes.js";
import { outline } from "./outline.js";
import { Route } from "./route.js";
import { scrubber } from "./scrubber.js";
import { branch, source } from "./source.js";

const SETTLE_MS = 120; // The kernel hears of the step once the reader has stopped on it.

/**
 * @param {import("./steps.js").Steps} steps
 * @param {string} trait the state that holds its step
 * @param {import("../shared/host.js").Context} context
 * @param {object} listeners
 * @param {(step: number, right?: boolean) => boolean} listeners.revealed tells whether that was the first time
 * @param {() => void} listeners.moved
 */
export function pane(steps, trait, { state, announce, payload }, { revealed, moved }) {
  const route = new Route(steps, state.get("blobs"));
  let report = 0;
  const noteAnswer = () => {
    const { predicting, asking, whole, guess, position, operation } = cursor;
    if (predicting && !asking && !whole && operation.kind === "access")
      guess.late ??= !revealed(route.stepAt[position], isRight(guess, operation));
  };
  const cursor = new Cursor(route, (forward) => {
    noteAnswer();
    draw();
    memory.animate(forward);
    moved();
    clearTimeout(report);
    report = setTimeout(state.set, SETTLE_MS, trait, route.stepAt[cursor.position]);
  });
  cursor.position = route.position(state.get(trait));

  const buttons = controls(cursor);
  const [track, list, problems] = [scrubber, outline, findings].map((part) => part(cursor, buttons.manual));
  const [code, states, memory, lines] = [source, diagram, lanes, branch].map((part) => part(cursor));
  const words = caption(cursor, announce);
  const texts = h("div.pl-texts", code.element, list.element, lines.element, problems.element);
  const element = h(
    "div.pl-pane",
    { tabindex: -1 },
    h(
      "div.pl-parts",
      h("div.pl-bar", buttons.element, h("div.pl-progress", track.element, buttons.place)),
      words.element,
      texts,
      h("div.pl-memory", memory.element, states.element),
    ),
  );
  const hasFolds = route.folds.items.length <= route.last;
  const layered = steps.data.sites.some((/** @type {any[]} */ site) => site[3]);
  element.classList.toggle("pl-layered", layered);
  // What is shown unasked. All of a net's steps come from one line, so their list says more than the code.
  const alone = payload.traces.length === 1;
  const defaults = {
    outline: layered || (hasFolds && alone),
    diagram: alone && [1, 2].includes(route.rows.length),
  };
  const shows = (/** @type {string} */ name) => Boolean(state.get(name) ?? defaults[name]);

  function draw() {
    const optional = [list, lines, states].filter((part) => !part.element.hidden);
    const parts = [buttons, track, code, words, memory, problems, ...optional];
    for (const part of parts) part.draw();
    for (const part of parts) part.scroll?.(); // These measure, so they come last and share one layout.
  }
  onAppearance(element, draw);

  /** Follow the view's options. */
  function configure() {
    list.element.hidden = !shows("outline");
    lines.element.hidden = !shows("branch");
    states.element.hidden = !shows("diagram");
    problems.element.classList.toggle("pl-all", shows("findings"));
    const panels = ["outline", "branch", "findings"].filter(shows).length;
    texts.style.setProperty(
      "--lines",
      panels || steps.data.roomy ? 14 : Math.min(14, code.longest + 4 * Math.sign(route.findings.length)),
    );
    texts.style.setProperty("--panels", panels + Math.sign(route.findings.length) / 2);
    cursor.folding = state.get("fold");
    if (!cursor.folding) cursor.whole = undefined;
    if (cursor.predicting !== state.get("predict")) {
      Object.assign(cursor, {
        predicting: state.get("predict"),
        revealed: cursor.position,
        asking: false,
        guess: {},
      });
      if (cursor.predicting) cursor.ask();
      if (element.isConnected) words.fit();
    }
    draw();
  }
  configure();

  return {
    element,
    cursor,
    hasFolds,
    shows,
    configure,
    keys: buttons.keys,
    animate: memory.animate,
    /** Go to a step that was chosen elsewhere. @param {number} step */
    follow(step) {
      if (route.position(step) !== cursor.position) cursor.place(route.position(step));
    },
    dispose() {
      buttons.pause();
      clearTimeout(report);
      return route.stepAt[cursor.position];
    },
  };
}
