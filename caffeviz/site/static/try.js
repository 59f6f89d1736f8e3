// The page "Try it". The program is kept in the address, so that a reload or a link brings it back.
import { addKeys } from "./editor.js";
import { fit } from "./frames.js";
import { runner } from "./python.js";

const byId = (/** @type {string} */ id) => document.getElementById(id);
/** @type {{ examples: { title: string, code: string }[], options: object, sizes: Record<string, number> }} */
const { examples, options, sizes } = JSON.parse(byId("settings").textContent);
const [status, runButton, error, printed, views] = ["status", "run", "error", "printed", "views"].map(byId);
const [code, menu, progress] = ["textarea", "select", "progress"].map(
  (tag) => /** @type {any} */ (document.querySelector(tag)),
);
const runProgram = runner(sizes, options);

/** @type {AbortController | undefined} Of the program that is running. */
let running;

/** @param {string} text @param {number} [share] */
function report(text, share) {
  status.textContent = text;
  progress.hidden = !running;
  if (share === undefined) progress.removeAttribute("value");
  else progress.value = share;
  runButton.textContent = running ? "Stop" : "Run";
}

/** End the run. @param {string} text for the status line @param {Partial<import("./python.js").Result>} result */
function finish(text, { error: problem = "", pages = [] }) {
  running.abort();
  running = undefined;
  report(text);
  const frames = pages.map((srcdoc) => {
    const properties = { className: "view", title: "A view of the program", allow: "fullscreen", srcdoc };
    return Object.assign(document.createElement("iframe"), properties);
  });
  frames.forEach(fit);
  views.replaceChildren(...frames);
  views.classList.remove("outdated");
  error.textContent = problem;
  error.scrollTop = error.scrollHeight; // A traceback ends with its cause.
  if (problem) error.scrollIntoView({ block: "nearest" });
}

async function run() {
  running?.abort();
  running = new AbortController();
  const { signal } = running;
  remember();
  report("Fetching Python…");
  error.textContent = printed.textContent = "";
  views.classList.add("outdated"); // They keep their place meanwhile, so that the page does not jump.
  /** @type {import("./python.js").Listener} */
  const listener = {
    progress: (text, share) => signal.aborted || report(text, share),
    printed: (text) => printed.append(text),
  };
  const result = await runProgram(code.value, listener, signal).catch(({ message }) => ({ error: message }));
  if (!signal.aborted) finish("", result);
}

function remember() {
  history.replaceState(null, "", `#${new URLSearchParams({ code: code.value })}`);
}

function edited() {
  /** @type {string[]} */
  const lines = code.value.split("\n");
  code.rows = Math.max(lines.length, 6);
  byId("numbers").textContent = lines.map((_, index) => index + 1).join("\n");
  const cells = ["%load_ext caffeviz", `%%caffeviz\n${code.value}`].map((cell) => ["code", cell]);
  const query = new URLSearchParams([["kernel", "python"], ...cells]);
  byId("console").setAttribute("href", `repl/index.html?${query}`);
}

/** @param {string} [program] By default, the one in the address or else the first example. */
function open(program) {
  code.value = program ?? new URLSearchParams(location.hash.slice(1)).get("code") ?? examples[0].code;
  edited();
  run();
}

let typing = 0;
code.addEventListener("input", () => {
  edited();
  clearTimeout(typing);
  typing = setTimeout(remember, 400); // Safari limits how often the address may change.
});
addKeys(code, run);
runButton.addEventListener("click", () => (running ? finish("Stopped.", {}) : run()));
byId("share").addEventListener("click", async () => {
  remember();
  try {
    await navigator.clipboard.writeText(location.href);
    status.textContent = "Copied. The link holds the program.";
  } catch {
    status.textContent = "The address of this page holds the program: copy it from the address bar.";
  }
});
menu.append(...examples.map((example) => new Option(example.title, example.code)));
menu.addEventListener("change", () => {
  remember();
  history.pushState(null, ""); // Back then returns to what was typed.
  open(menu.value);
  menu.value = "";
});
window.addEventListener("hashchange", () => open());
open();
