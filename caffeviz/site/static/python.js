// Running programs, each in a Python of its own, so that no run can depend on an earlier one.

/**
 * @typedef {{ error: string, pages: string[] }} Result
 * @typedef {object} Listener
 * @property {(status: string, share?: number) => void} progress
 * @property {(text: string) => void} printed
 */

const PATIENCE = 30_000; // Milliseconds without a byte, after which a download has failed.

/**
 * Fetch Python's files. Pyodide would do so itself, but waits for ever when one of them fails.
 * @param {Record<string, number>} sizes by the files' names
 * @param {(share: number) => void} progress
 * @returns {Promise<Record<string, Blob>>}
 */
async function download(sizes, progress) {
  const total = Object.values(sizes).reduce((sum, size) => sum + size);
  const requests = new AbortController();
  let [fetched, watchdog] = [0, 0];
  function watch() {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => requests.abort(new Error("the server has stopped sending")), PATIENCE);
  }
  /** @param {string} name */
  async function one(name) {
    const address = new URL(`pyodide/${name}`, import.meta.url);
    const response = await fetch(address, { signal: requests.signal, cache: "no-cache" });
    if (!response.ok) throw new Error(`the server answered ${response.status} for ${name}`);
    const reader = response.body.getReader();
    const chunks = [];
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      chunks.push(read.value);
      fetched += read.value.length;
      progress(fetched / total);
      watch();
    }
    const file = new Blob(chunks, { type: name.endsWith(".wasm") ? "application/wasm" : "" });
    if (file.size !== sizes[name]) throw new Error(`${name} has the wrong size; reloading the page may help`);
    return [name, file];
  }
  try {
    watch();
    return Object.fromEntries(await Promise.all(Object.keys(sizes).map(one)));
  } finally {
    clearTimeout(watchdog);
    requests.abort();
  }
}

/**
 * A worker that starts Python at once, and then runs one program.
 * @param {Record<string, Blob>} files
 * @param {object} options for loadPyodide
 */
function interpreter(files, options) {
  const worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  const broken = new Promise((_, reject) => {
    worker.onerror = () =>
      reject(new Error("Python could not be loaded. Check the connection, and press Run."));
  });
  broken.catch(() => {}); // Only a run reports it.
  worker.postMessage({ files, options });

  /** @param {string} code @param {Listener} listener @param {AbortSignal} signal @returns {Promise<Result>} */
  return (code, listener, signal) =>
    new Promise((resolve, reject) => {
      broken.catch(reject);
      signal.addEventListener("abort", () => reject(signal.reason));
      worker.onmessage = ({ data }) => {
        if (data.started) listener.progress("Running…");
        else if (data.printed) listener.printed(data.printed);
        else if (data.result) resolve(data.result);
        else reject(new Error(`Python has stopped: ${data.failed}`));
      };
      worker.postMessage({ code });
    }).finally(() => {
      worker.onmessage = null;
      worker.terminate();
    });
}

/**
 * The function that runs a program. It rejects if Python fails or the signal aborts, but not for a program's error.
 * @param {Record<string, number>} sizes of Python's files
 * @param {object} options for loadPyodide
 */
export function runner(sizes, options) {
  /** @type {Promise<Record<string, Blob>> | undefined} */
  let fetching;
  /** @type {ReturnType<typeof interpreter> | undefined} Started while the last result is being read. */
  let spare;
  /** @type {(share: number) => void} A download outlasts a run that is stopped. */
  let progress;

  /** @param {string} code @param {Listener} listener @param {AbortSignal} signal */
  return async (code, listener, signal) => {
    progress = (share) => listener.progress("Fetching Python…", share);
    fetching ??= download(sizes, (share) => progress(share)).catch((error) => {
      fetching = undefined;
      throw new Error(`Python could not be fetched: ${error.message}. Press Run to try again.`);
    });
    const files = await fetching;
    signal.throwIfAborted();
    listener.progress("Starting Python…");
    const run = spare ?? interpreter(files, options);
    spare = undefined;
    const result = await run(code, listener, signal);
    spare = interpreter(files, options);
    return result;
  };
}
