// In JupyterLab a view's output is a picture with a mark (see notebook.py), which the live view hides.

/** @typedef {{element: HTMLElement, dispose: () => void}} Live */

const PNG = "image/png";

/** The first bytes of a PNG in base64, where the mark is. @param {string} png */
const startOf = (png) => atob(/^[A-Za-z\d+/]{120}/.exec(png)?.[0] ?? "");

/** @type {WeakMap<HTMLImageElement, string>} */
const starts = new WeakMap();

/** @param {HTMLImageElement} image @param {string} mark */
function isMarked(image, mark) {
  if (!starts.has(image)) starts.set(image, startOf(image.src.replace(`data:${PNG};base64,`, "")));
  return starts.get(image).includes(mark);
}

/** Put the view's newest picture into the notebook's outputs, which are what gets saved. @param {any} model */
function storePicture(model) {
  const [picture, mark] = [model.get("_picture"), model.get("_mark")];
  if (!picture) return;
  for (const { outputs } of model.widget_manager?.context?.model?.cells ?? []) {
    for (let i = 0; i < (outputs?.length ?? 0); i++) {
      const output = outputs.get(i);
      const old = String(output.data[PNG] ?? "").trim();
      if (old !== picture && startOf(old).includes(mark))
        output.setData({ data: { ...output.data, [PNG]: picture } });
    }
  }
}

/** An element that leaves the document loses its focus and scrolling. @returns {() => void} gives them back @param {HTMLElement} element */
function remember(element) {
  const focused = /** @type {HTMLElement | null} */ (element.querySelector(":focus"));
  const scrolled = [...element.querySelectorAll("*")]
    .filter((box) => box.scrollTop || box.scrollLeft)
    .map((box) => ({ box, top: box.scrollTop, left: box.scrollLeft }));
  return () => {
    focused?.focus({ preventScroll: true });
    for (const { box, top, left } of scrolled) box.scrollTo(left, top);
  };
}

/** Keep a live view in place of each of the model's pictures. @param {any} model @param {() => Live} create */
export function replacePictures(model, create) {
  /** @type {Map<HTMLImageElement, Live>} */
  const views = new Map();

  /** Take away the views of some pictures. @param {HTMLImageElement[]} images */
  const detach = (images) =>
    images.map((image) => {
      const view = views.get(image);
      views.delete(image);
      image.style.display = "";
      return view;
    });

  /** A view whose picture was replaced moves to the new one, so the reader keeps their place in it. */
  function look() {
    const spare = detach([...views.keys()].filter((image) => !image.isConnected));
    const mark = model.get("_mark");
    for (const image of mark ? [...document.images] : []) {
      if (views.has(image) || !isMarked(image, mark)) continue;
      views.set(image, spare.shift() ?? create());
      image.style.display = "none";
      image.after(views.get(image).element);
    }
    for (const view of spare) view.dispose();
  }

  function renew() {
    const restores = [...views.values()].map(({ element }) => remember(element));
    storePicture(model);
    look();
    for (const restore of restores) restore();
  }

  const observer = new MutationObserver(look);
  observer.observe(document.body, { childList: true, subtree: true });
  model.on("change:_mark", look);
  model.on("change:_picture", renew);
  renew();
  return () => {
    observer.disconnect();
    for (const view of detach([...views.keys()])) view.dispose();
  };
}
