// The reader's own code with the current line lit, and the branch of syncedmem.py that ran.

import { fill, h, reveal } from "../shared/dom.js";
import { HEADS } from "./steps.js";
import { write } from "./words.js";

const TOKENS =
  /("[^"]*"|'[^']*')|(#.*)|\b(and|as|assert|class|def|del|elif|else|for|from|if|import|in|is|not|or|pass|raise|return|while|with)\b/g;

const PIECES = /((?<![\w.])-?\.?\d[\w.]*(?:[-+]\d+)?)|([,([](?![)\]])|\)(?=\.))/;

/** Code that may wrap after a comma or bracket and between chained calls, but not in a number. @param {string} code */
const wrappable = (code) =>
  code.split(PIECES).map((part, i) => {
    if (!part || i % 3 === 0) return part;
    return i % 3 === 1 ? h("span.pl-literal", part) : [part, h("wbr")];
  });

/** A line of Python with its strings, comments and keywords tinted. @param {string} text */
function tinted(text) {
  const parts = text.split(TOKENS); // Plain text, then one item for each group.
  const kinds = ["string", "comment", "keyword"];
  return parts.map((part, i) => part && (i % 4 ? h(`span.pl-${kinds[(i % 4) - 1]}`, part) : wrappable(part)));
}

/** @param {number} number @param {string} text */
const codeLine = (number, text) =>
  h(
    "div.pl-line",
    h("span.pl-number", number),
    h(
      "span.pl-text",
      { style: { "--indent": `${Math.min(20, text.search(/\S|$/) + 4)}ch` } },
      tinted(text.slice(0, 400)),
    ),
  );

/** @param {import("./cursor.js").Cursor} cursor */
export function source(cursor) {
  const { steps } = cursor.route;
  /** @type {[name: string, lines: [number, string][]][]} */
  const files = steps.data.files;
  const [label, listing] = [h("div.cv-label"), h("div.pl-code")];
  const longest = files.reduce((most, [, lines]) => Math.max(most, lines.length), 0);
  const element = h("div.pl-source", label, listing);
  /** @type {[number | null, Map<number, Element>, Element[]]} */
  let [shownFile, lines, lit] = [null, new Map(), []];

  const draw = () => {
    const { route, whole, focus } = cursor;
    const { file, line } = steps.site(route.stepAt[focus] || Math.min(1, steps.last));
    if (file !== shownFile) {
      shownFile = file;
      lines = new Map((files[file]?.[1] ?? []).map(([number, text]) => [number, codeLine(number, text)]));
      for (const [number, row] of lines)
        row.classList.toggle("pl-after-gap", number > 1 && !lines.has(number - 1));
      fill(listing, [...lines.values()], !lines.size && h("div.pl-line.cv-muted", "This code has no text."));
    }
    const numbers = new Set(focus ? [line] : []);
    for (let p = whole?.start ?? focus; p < Math.min(focus, (whole?.start ?? 0) + 200); p++) {
      const site = steps.site(route.stepAt[p]);
      if (site.file === file) numbers.add(site.line);
    }
    for (const row of lit) row.removeAttribute("aria-current");
    lit = [...numbers].map((number) => lines.get(number)).filter(Boolean);
    for (const row of lit) row.setAttribute("aria-current", "step");
    const name = files[file]?.[0] ?? "";
    write(label, (name === "cell" ? "Your code" : name) + (focus && !whole ? `, line ${line}` : ""));
  };
  const scroll = () => reveal(listing, lit[0] ?? lines.get(steps.site(Math.min(1, steps.last)).line));
  return { element, draw, scroll, longest };
}

/** @param {import("./cursor.js").Cursor} cursor */
export function branch(cursor) {
  const [label, listing] = [h("div.cv-label"), h("div.pl-code")];
  const element = h("div.pl-source.pl-branch", label, listing);
  const draw = () => {
    const { route, operation } = cursor;
    /** @type {[number: number, text: string, ran: boolean][] | undefined} */
    const lines = route.steps.data.branches[operation.branch];
    const rows = lines?.map(([number, text, ran]) => {
      const row = codeLine(number, text);
      if (!cursor.asking) row.classList.add(ran ? "pl-ran" : "pl-skipped");
      return row;
    });
    const ran = lines && !cursor.asking ? `: what ran on ${HEADS[operation.old]}` : "";
    const none = cursor.whole ? "Step inside to see each accessor." : "No accessor runs in this step.";
    write(label, `syncedmem.py${ran}`);
    fill(listing, rows ?? h("div.pl-line.cv-muted", none));
  };
  /** The last line that ran goes to the bottom, so that as many of the others show as can. */
  const scroll = () => {
    const last = [...listing.querySelectorAll("div.pl-ran")].at(-1);
    listing.scrollTop = last ? last.offsetTop + last.offsetHeight + 4 - listing.clientHeight : 0;
  };
  return { element, draw, scroll };
}
