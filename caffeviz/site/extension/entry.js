// JupyterLite takes an extension as a container of webpack's. Ours shares no library, so this is all that it needs.
{
  const address = new URL(
    "../../static/jupyter.js",
    /** @type {HTMLScriptElement} */ (document.currentScript).src,
  );
  const page = /** @type {any} */ (window);
  page._JUPYTERLAB ??= {};
  page._JUPYTERLAB.caffeviz = {
    init() {},
    async get() {
      const { plugin } = await import(address.href);
      return () => plugin;
    },
  };
}
