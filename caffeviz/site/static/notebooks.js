// A student's notebooks, as JupyterLite keeps them in the browser.

/** @typedef {{ cells: { source: string | string[], outputs?: { data?: Record<string, any> }[] }[] }} Notebook */

/** The site's top folder. */
export const SITE = new URL("..", import.meta.url);

const WIDGET = "application/vnd.jupyter.widget-view+json";
const RUN_AGAIN = "Run the notebook up to this cell to see the view again.";

/** The browser's own copy of a notebook, or null. @param {string} name @returns {Promise<Notebook | null>} */
export function storedNotebook(name) {
  return new Promise((resolve) => {
    const opening = indexedDB.open(`JupyterLite Storage - ${SITE.pathname}`);
    opening.onupgradeneeded = () => opening.transaction.abort(); // Making the database is JupyterLite's job.
    opening.onerror = () => resolve(null);
    opening.onsuccess = ({ target }) => {
      const database = /** @type {IDBOpenDBRequest} */ (target).result;
      if (database.objectStoreNames.contains("files")) {
        const reading = database.transaction("files").objectStore("files").get(name);
        reading.onsuccess = () => resolve(reading.result?.format === "json" ? reading.result.content : null);
        reading.onerror = () => resolve(null);
      } else resolve(null);
      database.close();
    };
  });
}

/** What is written in the cells, which running them does not change. @param {Notebook} notebook */
export function textOf(notebook) {
  return JSON.stringify(notebook.cells.map((cell) => [cell.source].flat().join("")).filter(Boolean));
}

/** Put words in place of each widget, which would wait for ever for a kernel that is gone. @param {Notebook} notebook */
export function removeWidgets(notebook) {
  for (const output of notebook.cells.flatMap((cell) => cell.outputs ?? [])) {
    if (!output.data?.[WIDGET]) continue;
    const text = [output.data["text/plain"] ?? ""].flat().join("");
    output.data = { "text/plain": `${RUN_AGAIN}\n${text}` };
  }
}
