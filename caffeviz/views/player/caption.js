// What the step is, and why it copied or did not; in predict mode, the question first.

import { onAppearance } from "../shared/colour.js";
import { button, fill, h, segmented } from "../shared/dom.js";
import { formatBytes, plural } from "../shared/format.js";
import { isRight } from "./score.js";
import { HEADS } from "./steps.js";
import { trafficText, verdict, wayText } from "./words.js";

const QUESTION = "Will it copy, which way, and what is the new head?";
const wayChoice = (/** @type {string} */ way) => (way ? wayText(way) : "no copy");

/** @param {import("./cursor.js").Cursor} cursor @param {import("./steps.js").Operation} operation */
function question(cursor, operation) {
  const check = button("Check", () => cursor.next(), { class: "cv-primary", disabled: true });
  const choose = (/** @type {string} */ name) => (/** @type {any} */ value) => {
    Object.assign(cursor.guess, { [name]: value });
    check.disabled = isRight(cursor.guess, operation) === undefined;
  };
  const ways = ["", "h2d", "d2h"].map((way) => [way, wayChoice(way)]);
  const ask = (/** @type {string} */ label, /** @type {any[]} */ choices, /** @type {string} */ name) => [
    h("span", label),
    segmented(label, choices, undefined, choose(name)),
  ];
  const heads = [...HEADS.entries()];
  return h("div.pl-quiz", ask("Will it copy?", ways, "way"), ask("The new head?", heads, "head"), check);
}

/** @param {import("./cursor.js").Guess} guess @param {import("./steps.js").Operation} operation */
function feedback(guess, operation) {
  const right = isRight(guess, operation);
  if (right === undefined) return null;
  const said = `${wayChoice(guess.way)}, ${HEADS[guess.head]}`;
  const is = `${wayChoice(operation.way)}, ${HEADS[operation.new]}`;
  return h(
    `div.pl-feedback.${right ? "cv-good" : "cv-bad"}`,
    right ? `✓ Right: ${is}.` : `✗ You said ${said}. It is ${is}.`,
    guess.late && " Seen before, so not scored.",
  );
}

/** @param {import("./route.js").Route} route @param {import("./folds.js").Fold} fold */
function summary(route, { start, end }) {
  const crossings = ["h2d", "d2h"]
    .map((way) => ({ way, ...route.traffic(start, end, way) }))
    .filter(({ copies }) => copies)
    .map(
      ({ way, copies, bytes }) =>
        `${plural(copies, "copy", "copies")} ${wayText(way)} (${formatBytes(bytes)})`,
    );
  const calls = route.callsIn(start, end);
  const work = `${plural(end - start + 1, "step")} taken as one${calls ? `, with ${plural(calls, "math call")}` : ""}`;
  return `${work}: ${crossings.join(" and ") || "nothing crosses between host and device"}.`;
}

/** Where the step stands: its repeats, its layer, and what the reader's line called. @param {import("./cursor.js").Cursor} cursor @param {string} title */
function context({ route, whole, focus }, title) {
  const { layer, pass, via } = route.steps.site(route.stepAt[focus]);
  const path = route.folds.path(focus);
  const around = whole ? path.slice(0, path.indexOf(whole)) : path;
  const labels = around.filter((fold) => fold.kind === "round").map((fold) => fold.label);
  if (whole) return labels;
  if (layer) return [...labels, `${layer} ${pass}`.trim()];
  return /^[\w.]+$/.test(via) && !title.includes(via.split(".").at(-1)) ? [...labels, `in ${via}()`] : labels;
}

/** The caption's elements, and its words for a screen reader. @param {import("./cursor.js").Cursor} cursor */
function compose(cursor) {
  const { route, whole, asking, focus, inside, guess, operation } = cursor;
  const [step, { title, calls }] = [route.stepAt[focus], operation];
  const sentence = asking ? QUESTION : whole ? summary(route, whole) : operation.sentence;
  const findings = cursor.predicting ? [] : route.findingsIn(whole?.start ?? focus, focus);
  const headline = h(
    "div.pl-headline",
    h("span.pl-title", title),
    whole
      ? h("span.cv-badge", trafficText(route.traffic(whole.start, whole.end)))
      : step > 0 && !asking && verdict(operation),
    h("span.cv-muted.pl-context", context(cursor, title).join(" · ")),
    whole && button("Step inside", () => cursor.enter()),
    !asking &&
      inside &&
      button("Skip", () => cursor.jump(inside.end, inside), {
        "aria-label": `Skip to the end of ${inside.label}`,
      }),
  );
  const note = feedback(guess, operation);
  const place = step && !whole ? `Step ${step}, line ${route.steps.site(step).line}: ` : "";
  const native = calls && h("span.pl-calls", `${route.steps.data.framework}:\u00a0`, h("b", calls));
  const told = h("p.pl-sentence", sentence, " ", native);
  return {
    elements: [headline, asking ? question(cursor, operation) : [note, told]],
    spoken: [note?.textContent, `${place}${title}.`, sentence, findings[0]?.message]
      .filter(Boolean)
      .join(" "),
  };
}

/** A few positions among which is the one with most to say. @param {import("./route.js").Route} route */
function wordiest({ steps, stepAt }) {
  const [most, at] = [new Int32Array(3), new Int32Array(3)];
  const lastUse = new Int32Array(steps.data.numbers.nbytes.length);
  for (let position = 0; position < stepAt.length; position++)
    lastUse[steps.data.operationOf[stepAt[position]]] = position;
  for (const position of lastUse) {
    const step = stepAt[position];
    const length = (/** @type {string} */ name) => steps.word(name, step).length;
    const [above, below] = [length("title") + 8 * length("way"), length("sentence") + length("calls")];
    for (const [i, letters] of [above, below, above + below].entries())
      if (letters >= most[i]) [most[i], at[i]] = [letters, position];
  }
  return new Set(at);
}

/** @param {import("./cursor.js").Cursor} cursor @param {(sentence: string) => void} announce */
export function caption(cursor, announce) {
  const words = h("div");
  const element = h("div.pl-caption", words);
  const samples = wordiest(cursor.route);

  /** Take the height of the tallest caption at this width, so that nothing below ever moves. */
  const fit = () => {
    const states = [...samples].flatMap((position) => {
      const whole = cursor.route.folds.path(position).find((fold) => !fold.open);
      const quiz = [
        { position, guess: { way: "d2h", head: 0, late: true } },
        { position: Math.max(0, position - 1), asking: position > 0 },
      ];
      return [
        { position },
        ...(whole ? [{ position: whole.end, whole }] : []),
        ...(cursor.predicting ? quiz : []),
      ];
    });
    /** @type {Partial<import("./cursor.js").Cursor>} */
    const plain = { whole: undefined, asking: false, guess: {} };
    const trials = states.map((state) =>
      h("div", compose(Object.assign(Object.create(cursor), plain, state)).elements),
    );
    element.append(...trials);
    const height = Math.max(...trials.map((trial) => trial.offsetHeight));
    for (const trial of trials) trial.remove();
    words.style.minHeight = `${(height + 1) / Number.parseFloat(getComputedStyle(words).fontSize)}em`;
  };
  onAppearance(element, fit);

  const draw = () => {
    const { elements, spoken } = compose(cursor);
    const hadFocus = element.contains(document.activeElement);
    fill(words, elements);
    if (hadFocus) element.closest(".pl-pane").focus({ preventScroll: true });
    announce(spoken);
  };
  return { element, draw, fit };
}
