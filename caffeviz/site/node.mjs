// node node.mjs SCRIPT FOLDER [OPTIONS [ARGUMENT ...]]: calls a Python file's `main` under the Pyodide of the
// working folder. Python sees FOLDER as /drive. OPTIONS is JSON for loadPyodide.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [script, folder, options = "{}", ...rest] = process.argv.slice(2);
const { loadPyodide } = await import(pathToFileURL("pyodide.mjs").href);
try {
  const pyodide = await loadPyodide(JSON.parse(options));
  pyodide.mountNodeFS("/drive", folder);
  pyodide.runPython(readFileSync(script, "utf8"));
  await pyodide.globals.get("main")(...rest);
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
