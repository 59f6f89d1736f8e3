// Saved views stand in frames, which take the height of their contents.

/** @param {HTMLIFrameElement} frame */
export function fit(frame) {
  const follow = () => {
    const body = frame.contentDocument?.body;
    if (!body?.classList.contains("cv-page")) return;
    body.style.padding = "0";
    new /** @type {typeof window} */ (frame.contentWindow).ResizeObserver(() => {
      const projecting = Boolean(body.querySelector(".cv-projector"));
      frame.classList.toggle("projecting", projecting);
      if (!projecting && body.offsetHeight) frame.style.height = `${body.offsetHeight + 1}px`;
    }).observe(body);
  };
  frame.addEventListener("load", follow);
  follow();
}

for (const frame of document.querySelectorAll("iframe")) if (frame.matches(".view")) fit(frame);
