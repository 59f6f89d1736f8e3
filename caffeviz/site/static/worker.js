// Python, away from the page, so that a program that never ends can be stopped.
import { loadPyodide } from "./pyodide/pyodide.mjs";

// Report the bytes that Pyodide fetches. Its request for a hash check is left out: that would hold them all back.
const plainFetch = self.fetch;
self.fetch = async (address) => {
  const response = await plainFetch(address);
  const counting = new TransformStream({
    transform(chunk, stream) {
      self.postMessage({ fetched: chunk.length });
      stream.enqueue(chunk);
    },
  });
  return new Response(response.body.pipeThrough(counting), response);
};

/** @param {object} options For loadPyodide. */
async function start(options) {
  const pyodide = await loadPyodide(options);
  self.fetch = plainFetch;
  return pyodide.pyimport("caffeviz.site.session");
}

let session;
self.onmessage = async ({ data: { options, code } }) => {
  try {
    session ??= await start(options);
    self.postMessage({ started: true });
    const result = session.run_program(code);
    self.postMessage({ result: result.toJs({ dict_converter: Object.fromEntries }) });
    result.destroy();
  } catch (error) {
    self.postMessage({ failed: String(error.message ?? error) });
  }
};
