// The keys that make a text area fit for Python.

const INDENT = "    ";

/** Type over the selection, in the one way that keeps Undo working. @param {string} text */
const type = (text) => document.execCommand("insertText", false, text);

/** The line that the selection starts in, up to there. @param {HTMLTextAreaElement} area */
const lineSoFar = (area) => area.value.slice(0, area.selectionStart).split("\n").at(-1);

/** @param {HTMLTextAreaElement} area */
function breakLine(area) {
  const line = lineSoFar(area);
  type(`\n${line.match(/^ */)[0]}${line.trimEnd().endsWith(":") ? INDENT : ""}`);
}

/** Move the selected lines by one level. @param {HTMLTextAreaElement} area @param {boolean} outwards */
function shiftLines(area, outwards) {
  const { value, selectionStart: start, selectionEnd: end } = area;
  const first = start - lineSoFar(area).length;
  const last = `${value}\n`.indexOf("\n", Math.max(start, end - 1));
  const lines = value.slice(first, last);
  const shifted = outwards ? lines.replace(/^( {1,4}|\t)/gm, "") : lines.replace(/^(?=.)/gm, INDENT);
  if (shifted === lines) return;
  area.setSelectionRange(first, last);
  type(shifted);
  const caret = Math.max(first, start + shifted.length - lines.length);
  if (start === end) area.setSelectionRange(caret, caret);
  else area.setSelectionRange(first, first + shifted.length);
}

/** @param {HTMLTextAreaElement} area @param {() => void} run */
export function addKeys(area, run) {
  let leaving = false; // After Escape, Tab moves the focus, so that a keyboard is never trapped here.
  area.addEventListener("blur", () => {
    leaving = false;
  });
  area.addEventListener("keydown", (event) => {
    const { key, shiftKey } = event;
    const isCommand = event.ctrlKey || event.metaKey;
    const indents = key === "Tab" && !leaving && !isCommand && !event.altKey;
    if (key !== "Shift") leaving = key === "Escape";
    if (event.isComposing || !(indents || key === "Enter")) return;
    event.preventDefault();
    if (key === "Enter") return isCommand || shiftKey ? run() : breakLine(area);
    if (shiftKey || area.selectionStart < area.selectionEnd) shiftLines(area, shiftKey);
    else type(INDENT.slice(lineSoFar(area).length % INDENT.length));
  });
}
