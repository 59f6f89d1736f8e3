// A lesson's page offers the student's own notebook for download, if this browser holds one.
import { removeWidgets, storedNotebook } from "./notebooks.js";

const link = /** @type {HTMLAnchorElement} */ (document.getElementById("download"));
const { name } = link.dataset;
const blank = { href: link.href, download: link.download, textContent: link.textContent };

async function update() {
  const notebook = await storedNotebook(name);
  URL.revokeObjectURL(link.href);
  if (!notebook) return Object.assign(link, blank);
  removeWidgets(notebook);
  const file = new Blob([JSON.stringify(notebook, null, 1)], { type: "application/x-ipynb+json" });
  return Object.assign(link, {
    href: URL.createObjectURL(file),
    download: name,
    textContent: "Download my copy",
  });
}

link.addEventListener("click", async (event) => {
  event.preventDefault();
  await update(); // Another tab may have saved since.
  /** @type {HTMLElement} */ (link.cloneNode()).click();
});
for (const event of ["pageshow", "focus"]) window.addEventListener(event, update);
