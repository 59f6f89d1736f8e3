// The player of one trace: all of its parts, drawn from one cursor.

import { onAppearance } from "../shared/colour.js";
import { h } from "../shared/dom.js";
import { caption } from "./caption.js";
import { controls } from "./controls.js";
import { Cursor } from "./cursor.js";
import { diagram } from "./diagram.js";
import { findings } from "./findings.js";
import { lanes } from "./lanes.js";
import { outline } from "./outline.js";
import { Route } from "./route.js";
import { scorer } from "./score.js";
import { scrubber } from "./scrubber.js";
import { branch, source } from "./source.js";

const SETTLE_MS = 120; // The kernel hears of the step once the reader has stopped on it.

/**
 * @param {import("./steps.js").Steps} steps
 * @param {string} trait the state that holds its step
 * @param {import("../shared/host.js").Context} context
 * @param {() => void} moved
 */
export function pane(steps, trait, { state, announce, payload }, moved) {
  const route = new Route(steps, state.get("blobs"));
  let report = 0;
  const cursor = new Cursor(route, (forward) => {
    marks.note();
    draw();
    memory.animate(forward);
    moved();
    clearTimeout(report);
    report = setTimeout(() => {
      state.set(trait, route.stepAt[cursor.position]);
      marks.keep();
    }, SETTLE_MS);
  });
  cursor.position = route.position(state.get(trait));
  const marks = scorer(cursor, trait, state);

  const buttons = controls(cursor);
  const track = scrubber(cursor, buttons.manual, payload.traces);
  const [list, problems] = [outline, findings].map((part) => part(cursor, buttons.manual));
  const [code, states, memory, lines] = [source(cursor), diagram(cursor), lanes(cursor), branch(cursor)];
  const words = caption(cursor, announce);
  const hasRoom = payload.traces.length === 1 && route.rows.length <= 2; // Under the lanes.
  const texts = h("div.pl-texts", code.element, list.element, !hasRoom && lines.element, problems.element);
  const bar = h("div.pl-bar", buttons.element, h("div.pl-progress", track.element, buttons.place));
  const beside = h("div.pl-memory", memory.element, hasRoom && lines.element, states.element);
  const element = h("div.pl-pane", { tabindex: -1 }, h("div.pl-parts", bar, words.element, texts, beside));
  const hasFolds = route.folds.items.length <= route.last;
  const layered = steps.data.sites.some((/** @type {any[]} */ site) => site[3]);
  element.classList.toggle("pl-layered", layered);
  /** Whether a part is shown. Where the reader has not said, it is if it matters. @param {string} name */
  function shows(name) {
    /** @type {Record<string, boolean>} */
    const unasked = {
      outline: layered || (hasFolds && payload.traces.length === 1), // All of a net's steps come from one line.
      diagram: hasRoom && route.rows.length > 0 && steps.data.hasBlobs && !state.get("branch"),
    };
    return Boolean(state.get(name) ?? unasked[name]);
  }

  const scrolling = [code, list, lines, problems];
  function scroll() {
    for (const part of scrolling) if (!part.element.hidden) part.scroll();
  }
  function draw() {
    const optional = [list, lines, states].filter((part) => !part.element.hidden);
    for (const part of [buttons, track, code, words, memory, problems, ...optional]) part.draw();
    scroll(); // This measures, so it comes last.
  }
  onAppearance(element, draw);
  const resizes = new ResizeObserver(() => requestAnimationFrame(scroll));
  for (const part of scrolling) resizes.observe(part.element);

  /** Follow the view's options. */
  function configure() {
    list.element.hidden = !shows("outline");
    lines.element.hidden = !shows("branch");
    states.element.hidden = !shows("diagram");
    problems.element.classList.toggle("pl-all", shows("findings"));
    // What the texts need room for. A step's findings count as half a panel.
    const open = [!list.element.hidden, !lines.element.hidden && !hasRoom, shows("findings")].filter(Boolean);
    texts.style.setProperty("--findings", route.findings.length ? 1 : 0);
    texts.style.setProperty("--panels", `calc(${open.length} + var(--findings) / 2)`);
    texts.style.setProperty("--lines", steps.data.roomy ? 8 : code.longest);
    cursor.folding = state.get("fold");
    if (!cursor.folding) cursor.whole = undefined;
    if (cursor.predicting !== state.get("predict")) cursor.predict(state.get("predict"));
    if (element.isConnected) words.fit();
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
