// The timeline as a tab: it lights each pane's step, and a click in it goes to that step.

import { fill, h } from "../shared/dom.js";
import { timelinePanel } from "../timeline/panel.js";

const ROOM = 18; // In em, for the chart's rows. The player's own controls take the rest of a small screen.

/**
 * @param {import("../shared/host.js").Context} context
 * @param {any} data the timeline's payload; that of a long trace is asked for when the tab is first opened
 * @param {ReturnType<typeof import("./pane.js").pane>[]} panes
 */
export function timelineTab({ request, live, state }, data, panes) {
  const element = h("div");
  const ask = (/** @type {string} */ card) => request("timeline", { card });
  /** @type {ReturnType<typeof timelinePanel> | null} */
  let panel = null;
  let opened = false;

  /** @param {number} which */
  function mark(which, shouldReveal = true) {
    if (!panel || !element.offsetParent) return;
    const { route, whole, position } = panes[which].cursor;
    const { endOf } = route.steps.data;
    const [first, last] = [route.stepAt[whole?.start ?? position], route.stepAt[position]];
    panel.mark(which, last ? endOf[first - 1] + 1 : -1, endOf[last], shouldReveal);
  }

  /** @param {number} which @param {number} event */
  const onpick = (which, event) => panes[which].follow(panes[which].cursor.route.steps.ofEvent(event));

  async function open() {
    if (!opened) {
      opened = true;
      fill(element, h("div.cv-note", "Working out the timeline…"));
      try {
        const payload = data ?? (await ask(state.get("card")));
        panel = timelinePanel(payload, state, { onpick, ask: live ? ask : undefined, room: ROOM });
        fill(element, panel.element);
      } catch (error) {
        opened = false;
        fill(element, h("div.cv-note.cv-warn", /** @type {Error} */ (error).message));
      }
    }
    requestAnimationFrame(() => {
      // The readout tells of the last one marked. The zoom stays as it was left.
      for (const which of [...panes.keys()].reverse()) mark(which, false);
    });
  }
  return { element, open, mark };
}
