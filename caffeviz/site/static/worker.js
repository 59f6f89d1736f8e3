// One Python for one program, away from the page, so that a program that never ends can be stopped.
// @ts-expect-error: the build puts it there.
import { loadPyodide } from "./pyodide/pyodide.mjs";

/** @param {Record<string, Blob>} files which the page has fetched @param {object} options for loadPyodide */
async function start(files, options) {
  const plainFetch = self.fetch;
  self.fetch = async (address) => new Response(files[String(address).split("/").at(-1)]);
  const pyodide = await loadPyodide(options);
  self.fetch = plainFetch;
  pyodide.setStdin({ stdin: () => /** @type {null} */ (null) }); // The end of the input.
  return pyodide.pyimport("caffeviz.site.session");
}

/** @type {Promise<any>} */
let starting;
self.onmessage = async ({ data: { files, options, code } }) => {
  if (files) {
    starting = start(files, options);
    return;
  }
  try {
    const session = await starting;
    self.postMessage({ started: true });
    const result = session.run_program(code, (/** @type {string} */ printed) =>
      self.postMessage({ printed }),
    );
    self.postMessage({ result: result.toJs({ dict_converter: Object.fromEntries }) });
  } catch (error) {
    self.postMessage({ failed: String(error.message ?? error) });
  }
};
