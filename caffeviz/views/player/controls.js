// Play, pause and step, by button and by key.

import { button, fill, h, select, svg } from "../shared/dom.js";
import { formatCount } from "../shared/format.js";
import { write } from "./words.js";

/** @type {Record<string, string>} */
const ICONS = {
  First: "M2 2h2v12H2zM14 2v12L5 8z",
  Back: "M11 1.5 12.5 3l-5 5 5 5-1.5 1.5L4.5 8z",
  Next: "M5 1.5 3.5 3l5 5-5 5L5 14.5 11.5 8z",
  Last: "M12 2h2v12h-2zM2 2v12l9-6z",
  Play: "M3 1.5v13L14 8z",
  Pause: "M3 2h4v12H3zM9 2h4v12H9z",
};
const icon = (/** @type {string} */ name) =>
  svg("svg.pl-icon", { viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: ICONS[name] }));
const labelled = (/** @type {string} */ name) => [icon(name), h("span.pl-word", name)];

/** @param {import("./cursor.js").Cursor} cursor */
export function controls(cursor) {
  const { route } = cursor;
  let [timer, speed] = [0, 1];
  const setPlaying = (/** @type {number} */ next) => {
    clearTimeout(timer);
    if (Boolean(next) !== Boolean(timer)) fill(play, labelled(next ? "Pause" : "Play"));
    timer = next;
  };
  const pause = () => setPlaying(0);
  const tick = () => {
    cursor.next();
    const copies = route.steps.word("way", route.stepAt[cursor.position]);
    if (cursor.position === route.last || cursor.asking) pause();
    else setPlaying(setTimeout(tick, (copies || cursor.whole ? 2400 : 1600) / speed));
  };
  const playOrPause = () => {
    if (timer) return pause();
    if (cursor.position === route.last) cursor.jump(0);
    tick();
  };
  /** Anything that the reader does stops the playing. @param {() => void} action */
  const manual = (action) => () => {
    pause();
    action();
  };
  const flagged = route.findings.flatMap((finding) => finding.at).sort((a, b) => a - b);
  const [first, back, next, last] = [
    () => cursor.jump(0),
    () => cursor.back(),
    () => cursor.next(),
    () => cursor.jump(route.last),
  ].map(manual);
  const seek = (/** @type {number[]} */ at, /** @type {number} */ by) => manual(() => cursor.seek(at, by));
  const nextCopy = seek(route.copies.both.at, 1);

  const play = button(labelled("Play"), playOrPause, { class: "cv-primary pl-play" });
  /** @type {Record<string, import("../shared/dom.js").Child>} */
  const labels = { Back: labelled("Back"), Next: ["Next", icon("Next")] };
  const buttons = Object.entries({ First: first, Back: back, Next: next, Last: last }).map(([name, action]) =>
    button(labels[name] ?? icon(name), action, { "aria-label": name }),
  );
  const copy = button("Next copy", nextCopy);
  const speeds = select("Speed", ["0.5×", "1×", "2×", "4×", "16×"], "1×", (factor) => {
    speed = Number.parseFloat(factor);
  });
  const place = h("b.pl-count");
  place.style.minWidth = `${9 + 2 * formatCount(route.steps.last).length}ch`;
  const element = h("div.pl-buttons", play, h("div.cv-segmented", buttons), copy, speeds);

  const draw = () => {
    const { position, limit, asking, predicting } = cursor;
    const atStart = !position && !asking;
    const noCopyAhead = predicting ? position >= limit : !route.traffic(position + 1, limit).copies;
    const spent = [atStart, atStart, position === route.last, position >= limit, noCopyAhead];
    // Not `disabled`, which would drop the keyboard's focus out of the player.
    for (const [i, each] of [...buttons, copy].entries()) each.ariaDisabled = String(spent[i]);
    write(place, `Step ${formatCount(route.stepAt[cursor.focus])} of ${formatCount(route.steps.last)}`);
  };
  const keys = {
    " ": playOrPause,
    ArrowRight: next,
    PageDown: () => cursor.position < route.last && next(), // False hands the key to a slide deck.
    ArrowLeft: back,
    PageUp: () => cursor.position > 0 && back(),
    Home: first,
    End: last,
    ArrowDown: manual(() => cursor.enter()),
    c: nextCopy,
    C: seek(route.copies.both.at, -1),
    f: seek(flagged, 1),
    F: seek(flagged, -1),
  };
  return { element, place, draw, keys, manual, pause };
}
