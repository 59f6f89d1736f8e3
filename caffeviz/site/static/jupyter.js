// What the site adds to JupyterLite's apps. ../extension/entry.js loads it.
import { removeWidgets, SITE, storedNotebook, textOf } from "./notebooks.js";

let offers = 0;

/**
 * Show a message that stays, with one button, and give its id.
 * @param {any} app
 * @param {string} message
 * @param {string} label
 * @param {() => unknown} execute
 */
function offer(app, message, label, execute) {
  const commandId = `caffeviz:offer-${offers++}`;
  app.commands.addCommand(commandId, { execute });
  const options = { autoClose: false, actions: [{ label, commandId, displayType: "accent" }] };
  return app.commands.execute("apputils:notify", { message, type: "warning", options });
}

/**
 * JupyterLite stores a notebook as soon as it is opened, and from then on ignores the site's. So note the text that
 * the stored copy began with. When the site's changes, drop a copy that still has that text, and else offer the new one.
 * @param {any} app
 * @param {string} name
 */
async function followCorrections(app, name) {
  const { contents } = app.serviceManager;
  // Asking the server afresh also renews the cached file that JupyterLite is about to read.
  const response = await fetch(new URL(`files/${encodeURIComponent(name)}`, SITE), { cache: "no-cache" });
  if (!response.ok) return;
  const [published, stored] = [textOf(await response.json()), await storedNotebook(name)];
  const key = `caffeviz:${SITE.pathname}${name}`;
  const begunWith = localStorage.getItem(key);
  if (!stored || textOf(stored) === published) return localStorage.setItem(key, published);
  if (textOf(stored) === begunWith) {
    await contents.delete(name);
    return localStorage.setItem(key, published);
  }
  if (begunWith === published) return;
  if (begunWith === null) localStorage.setItem(key, published); // Nothing tells what it began with, so ask once.
  const message = `The site ${begunWith ? "has" : "may have"} a newer ${name}. Yours would be kept as a copy.`;
  app.restored.then(() =>
    offer(app, message, "Open the newer one", async () => {
      await app.commands.execute("docmanager:save");
      await contents.copy(name, "");
      await contents.delete(name);
      location.reload();
    }),
  );
}

/** Look at each notebook on its way to being opened or downloaded. @param {any} app */
function watchOpening(app) {
  const { contents } = app.serviceManager;
  const get = contents.get.bind(contents);
  /** @type {Map<string, Promise<unknown>>} Once for each, as it may be open afterwards. */
  const followed = new Map();
  contents.get = async (/** @type {string} */ path, /** @type {any} */ options) => {
    if (options?.content && options.type === "notebook") {
      if (!followed.has(path)) followed.set(path, followCorrections(app, path).catch(console.warn));
      await followed.get(path);
    }
    const model = await get(path, options);
    if (model.type === "notebook" && model.content?.cells) removeWidgets(model.content);
    return model;
  };
}

/** Python could be interrupted only through shared memory, which a plain file server cannot allow. @param {any} app */
function explainInterrupt(app) {
  const message =
    "Python in a browser cannot be interrupted. Restart it, and then run the cells above again.";
  /** @type {string | undefined} */
  let shown;
  const dismiss = () => shown && app.commands.execute("apputils:dismiss-notification", { id: shown });
  app.commands.commandExecuted.connect(async (/** @type {any} */ _, /** @type {any} */ { id }) => {
    const session = app.shell.currentWidget?.sessionContext;
    const kernel = session?.session?.kernel;
    if (!id.includes("interrupt") || kernel?.status !== "busy") return;
    dismiss();
    kernel.statusChanged.connect(dismiss);
    shown = await offer(app, message, "Restart Python", () => session.restartKernel());
  });
}

/** A notebook's links can only name its neighbours, but the page on installing lies outside them. */
function openInstallPage() {
  /** @param {MouseEvent} event */
  const follow = (event) => {
    if (!(/** @type {Element} */ (event.target).closest('a[href$="#install-caffeviz"]'))) return;
    event.preventDefault();
    event.stopPropagation();
    window.open(new URL("install.html", SITE));
  };
  document.addEventListener("click", follow, { capture: true });
}

export const plugin = {
  id: "caffeviz:site",
  autoStart: true,
  /** @param {any} app */
  activate(app) {
    watchOpening(app);
    explainInterrupt(app);
    openInstallPage();
  },
};
