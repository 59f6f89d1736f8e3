// The commands name files on this site, whose address only the browser knows.

// These two mean something to a shell even between double quotes.
const site = new URL("..", import.meta.url).href.replaceAll("$", "%24").replaceAll("!", "%21");
for (const place of document.querySelectorAll(".address")) place.textContent = site;

const system = /Windows/.test(navigator.userAgent) ? "windows" : "posix";
document.getElementById(system).setAttribute("open", "");
for (const button of document.querySelectorAll("button.copy")) {
  button.addEventListener("click", () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    if (document.execCommand("copy")) button.textContent = "Copied"; // The newer way needs HTTPS.
  });
}
