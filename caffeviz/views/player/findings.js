// The findings of the step shown or, when asked for, all of them; and what the trace could not tell.

import { button, h, reveal } from "../shared/dom.js";
import { plural } from "../shared/format.js";
import { neighbour } from "./route.js";

const LISTED = 200;

/** @param {import("./cursor.js").Cursor} cursor @param {(action: () => void) => () => void} manual */
export function findings(cursor, manual) {
  const { route } = cursor;
  const rows = new Map(
    route.findings.slice(0, LISTED).map((finding) => {
      const go = manual(() => cursor.jump(neighbour(finding.at, cursor.position, 1) ?? finding.at[0]));
      const label = button(`⚠ ${finding.kind}, line ${finding.line}`, go);
      const related = finding.related.map((name) => h("div.pl-related", `↳ Its fix also removes ${name}.`));
      return [finding, h("div.cv-note.cv-warn.pl-finding", label, h("span", finding.message), related)];
    }),
  );
  const more = route.findings.length - rows.size;
  const notes = [...route.steps.data.notes];
  if (more) notes.push(`trace.findings() lists ${plural(more, "more finding")}.`);
  if (!rows.size) notes.unshift("No findings.");
  const element = h(
    "div.pl-findings",
    [...rows.values()],
    notes.map((note) => h("div.cv-muted", note)),
  );
  /** @type {Element[]} */
  let lit = [];
  const draw = () => {
    for (const row of lit) row.removeAttribute("aria-current");
    lit = route
      .findingsIn(cursor.whole?.start ?? cursor.position, cursor.position)
      .flatMap((finding) => rows.get(finding) ?? []);
    for (const row of lit) row.setAttribute("aria-current", "true");
    element.hidden = cursor.predicting || !(lit.length || element.classList.contains("pl-all"));
  };
  return { element, draw, scroll: () => reveal(element, lit[0]) };
}
