// Runs a Python file under the Pyodide of the working folder, which it sees as /runtime.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const { loadPyodide } = await import(pathToFileURL("pyodide.mjs").href);
const pyodide = await loadPyodide();
pyodide.mountNodeFS("/runtime", process.cwd());
try {
  pyodide.runPython(readFileSync(process.argv[2], "utf8"));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
}
