// Buttons that call a live blob's accessors. The kernel answers each with more steps for the player.

import { render as player } from "../player/view.js";
import { button, fill, h, segmented } from "../shared/dom.js";

const OFFLINE =
  "This saved page replays the clicks below. To click on, open the notebook: the blob lives in its kernel.";

/** @param {import("../shared/host.js").Context} context */
export function render(context) {
  const { el, request, live } = context;
  let { payload } = context;
  const note = h("span.pg-note", { role: "alert" }, !live && OFFLINE);
  /** @param {string} label @param {string} name @param {Record<string, any>} [args] */
  const action = (label, name, args) => {
    const onclick = () =>
      request(name, args).then(
        () => fill(note),
        (error) => fill(note, error.message),
      );
    return button(label, onclick, { disabled: !live });
  };
  const press = (/** @type {string} */ call) => action(call, "press", { call });
  const sides = ["host", "device"].map((place) =>
    h(`div.pg-side.cv-${place}`, { role: "group", "aria-label": `On the ${place}` }),
  );
  const choose = (/** @type {string} */ part) => {
    for (const [side, calls] of payload.buttons[part].entries()) fill(sides[side], calls.map(press));
  };
  choose("data");
  const copyCode = button("Copy code", async () => {
    const copied = await navigator.clipboard?.writeText(payload.code).then(
      () => true,
      () => false,
    );
    fill(note, copied ? "Copied." : "The browser refused; select the code below, or print view.code.");
  });
  const parts = segmented("Part", ["data", "diff"], "data", choose);
  const more = h("div.cv-row", parts, press("update()"), action("Start over", "restart"), copyCode, note);
  const below = h("div.cv-stack.pg-player");
  el.append(h("div.pg-sides", sides), more, below);

  const view = player({
    ...context,
    el: below,
    heading: (_, detail) => context.heading("Playground", detail),
  });
  const update = (/** @type {any} */ data) => {
    payload = data;
    view.update(data);
    view.animate();
  };
  return { update, dispose: view.dispose };
}
