// The editor of "Try it". The program is kept in the address, so that a reload or a link brings it back.
import { fit } from "./frames.js";

const byId = (id) => document.getElementById(id);
const { examples, options, bytes } = JSON.parse(byId("settings").textContent);
const [code, progress, status, runButton] = ["code", "progress", "status", "run"].map(byId);

/** @type {Worker | undefined} */
let worker;
let running = false;

/** @param {string} text @param {boolean} busy */
function report(text, busy) {
  running = busy;
  status.textContent = text;
  progress.hidden = !busy;
  progress.removeAttribute("value");
  runButton.textContent = busy ? "Stop" : "Run";
  byId("result").classList.toggle("outdated", busy);
}

/** @param {{ printed?: string, error: string, pages?: string[] }} result */
function showResult({ printed, error, pages = [] }) {
  const make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const frames = pages.map((srcdoc) =>
    make("iframe", { className: "view", title: "A view of the program", allow: "fullscreen", srcdoc }),
  );
  frames.forEach(fit);
  const texts = Object.entries({ printed, error }).filter(([, text]) => text);
  byId("result").replaceChildren(
    ...texts.map(([className, textContent]) => make("pre", { className, textContent })),
    ...frames,
  );
  report("", false);
}

/** @param {string} reason */
function stop(reason) {
  worker?.terminate();
  worker = undefined;
  report(reason, false);
}

function startWorker() {
  const started = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  let fetched = 0;
  started.onerror = () => stop("Python could not be loaded. Check the connection, and press Run.");
  started.onmessage = ({ data }) => {
    if (data.fetched) {
      fetched += data.fetched;
      report(fetched < bytes ? "Fetching Python, once…" : "Starting Python…", true);
      if (fetched < bytes) progress.value = fetched / bytes;
    } else if (data.started) report("Running…", true);
    else if (data.result) showResult(data.result);
    else {
      showResult({ error: data.failed });
      stop("Python has stopped. Press Run to start it again.");
    }
  };
  return started;
}

function run() {
  if (running) stop("");
  remember();
  report(worker ? "Running…" : "Fetching Python, once…", true);
  worker ??= startWorker();
  worker.postMessage({ options, code: code.value });
}

function remember() {
  history.replaceState(null, "", `#${new URLSearchParams({ code: code.value })}`);
}

function edited() {
  const lines = code.value.split("\n");
  code.rows = Math.max(lines.length, 6);
  byId("numbers").textContent = lines.map((_, index) => index + 1).join("\n");
  const cells = ["%load_ext caffeviz", `%%caffeviz\n${code.value}`].map((cell) => ["code", cell]);
  byId("console").href = `repl/index.html?${new URLSearchParams([["kernel", "python"], ...cells])}`;
}

/** @param {string} [program] By default, the one in the address or else the first example. */
function open(program) {
  code.value = program ?? new URLSearchParams(location.hash.slice(1)).get("code") ?? examples[0].code;
  edited();
  run();
}

let typing;
code.addEventListener("input", () => {
  edited();
  clearTimeout(typing);
  typing = setTimeout(remember, 400); // Safari limits how often the address may change.
});
code.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  if (event.ctrlKey || event.metaKey || event.shiftKey) return run();
  const line = code.value.slice(0, code.selectionStart).split("\n").at(-1);
  const indent = line.match(/^ */)[0] + (line.trimEnd().endsWith(":") ? "    " : "");
  document.execCommand("insertText", false, `\n${indent}`); // The one way that keeps Undo working.
});
runButton.addEventListener("click", () => (running ? stop("Stopped.") : run()));
byId("share").addEventListener("click", async () => {
  remember();
  try {
    await navigator.clipboard.writeText(location.href);
    status.textContent = "Copied. The link holds the program.";
  } catch {
    status.textContent = "The address of this page holds the program: copy it from the address bar.";
  }
});
byId("examples").append(...examples.map((example) => new Option(example.title, example.code)));
byId("examples").addEventListener("change", ({ target }) => {
  remember();
  history.pushState(null, ""); // Back then returns to what was typed.
  open(target.value);
  target.value = "";
});
window.addEventListener("hashchange", () => open());
open();
