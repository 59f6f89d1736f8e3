"""The frame, the transport and the joined modules, in JupyterLab and as a saved page."""

from playwright.sync_api import expect

from caffeviz.views.bundle import _SHARED

VIEW = """
from pathlib import Path
from caffeviz.views.base import View

class Probe(View):
    module = Path({module!r})
    def text(self): return "probe"
    def draw(self, figure): pass
    def answer_halve(self, n): return np.float32([1 / n])

view = show(Probe({{"numbers": np.int64([1, 2**40]), "odd": [float("nan"), -np.inf], "text": "</script>权"}}))
"""

MODULE = """
import { button, h } from "DOM";
import { name as other } from "./other.js";
const name = "mine <!-- </script>";
export function render({ el, payload, request }) {
  const out = h("output", [name, other, payload.numbers, payload.odd, payload.text].join("|"));
  const ask = (n) => request("halve", { n }).then((v) => out.append(` got ${v}`), (e) => out.append(e.message));
  el.append(out, button("good", () => ask(2)), button("bad", () => ask(0)));
  el.append(h("p", { style: { transition: "color 5s" } }));
}
"""


def test_data_modules_and_requests(place, tmp_path):
    dom = (_SHARED / "dom.js").read_text(encoding="utf-8")
    sources = {
        "view": MODULE.replace("DOM", "./dom.js"),
        "dom": dom,
        "other": 'export const name = "theirs";',
    }
    for name, source in sources.items():
        (tmp_path / f"{name}.js").write_text(source, encoding="utf-8")
    view = place.show(VIEW.format(module=str(tmp_path / "view.js")))
    out = view.locator("output")
    expect(out).to_have_text("mine <!-- </script>|theirs|1,1099511627776|NaN,-Infinity|</script>权")
    view.get_by_role("button", name="good").click()
    expect(out).to_contain_text("got 0.5" if place.live else "needs a running kernel")
    view.get_by_role("button", name="bad").click()
    expect(out).to_contain_text("division by zero" if place.live else "needs a running kernel")
    if place.is_chromium:
        place.page.emulate_media(reduced_motion="reduce")
        expect(view.locator("p")).to_have_css("transition-duration", "0s")


def test_each_show_gives_one_widget(lab):
    lab.show("x = np.eye(2); show(x)")
    outputs = lab.run("show(x)", "v = show(x)", "for _ in range(2): show(x)", "v")
    assert list(map(len, outputs)) == [1, 1, 2, 1]
    expect(lab.views).to_have_count(5)


def test_the_cell_can_be_run_from_inside_its_view(lab):
    lab.execute("runs = 0")
    view = lab.show("runs += 1\nview = show(np.eye(2))")
    view.locator("canvas").click()
    lab.page.keyboard.press("Shift+Enter")
    lab.expect_value("runs", 2)


def test_a_saved_page_has_a_theme_switch(saved):
    view = saved.show("view = show(np.eye(2))")
    expect(view).to_have_css("background-color", "rgb(255, 255, 255)")
    view.get_by_role("button", name="Light / dark").click()
    expect(view).to_have_css("background-color", "rgb(22, 24, 28)")


STEPS = """
import { h } from "./dom.js";
export function render({ el, payload, state, keys }) {
  const out = h("output", state.get("step"));
  state.on("step", (step) => out.replaceChildren(step));
  keys({ PageDown: () => state.get("step") < 6 && state.set("step", state.get("step") + 1) });
  el.append(out, h("div.cv-fill"), h("div", { style: { height: `${payload}em` } }, "foot"));
}
"""


def stepper(folder, foot):
    """The code that shows a view with steps up to 6, a part that fills, and a foot of so many em."""
    (folder / "dom.js").write_bytes((_SHARED / "dom.js").read_bytes())
    (folder / f"steps{foot}.js").write_text(STEPS, encoding="utf-8")
    probe = VIEW.format(module=str(folder / f"steps{foot}.js")).partition("view = ")[0]
    step = "import traitlets\nclass Steps(Probe): step = traitlets.Int(0).tag(sync=True)"
    return f"{probe}{step}\nview = show(Steps({foot}))"


def test_projector_fills_the_window_until_escape(place, tmp_path):
    view = place.show(stepper(tmp_path, 2))
    place.resize(1280, 720)
    view.get_by_role("button", name="Projector").click()
    assert place.misfits(view) == []
    assert view.evaluate("root => parseFloat(getComputedStyle(root).fontSize)") > 19.9
    assert view.locator(".cv-fill").bounding_box()["height"] > 500
    place.page.keyboard.press("Escape")
    expect(view).to_have_css("font-size", "13px")
    assert view.locator(".cv-fill").bounding_box()["height"] == 24 * 13


def test_projector_lessens_the_type_of_a_view_that_would_scroll(saved, tmp_path):
    saved.resize(1280, 720)
    view = saved.show(stepper(tmp_path, 26), "#projector")
    assert saved.misfits(view) == []
    expect(view).not_to_have_css("font-size", "20px")
    assert "scrolls" in saved.misfits(saved.show(stepper(tmp_path, 90), "#projector"))[0]


def test_a_page_in_a_slide_leaves_the_focus_and_hands_on_its_last_key(saved, tmp_path):
    saved.show(stepper(tmp_path, 2))
    saved.names["view"].save(tmp_path / "view.html")
    listen = (  # A deck of another origin gets a message, and one of the same origin the key.
        "<script>heard = []; onmessage = (event) => heard.push(JSON.parse(event.data).method);"
        "onkeydown = (event) => event.keyCode === 34 && heard.push('next')</script>"
    )
    (tmp_path / "deck.html").write_text(f'{listen}<iframe src="view.html#step=5"></iframe>', encoding="utf-8")
    saved.page.goto((tmp_path / "deck.html").as_uri())
    step = saved.page.frame_locator("iframe").locator("output")
    expect(step).to_have_text("5")
    assert saved.page.evaluate("document.activeElement.tagName") == "BODY"
    step.click()
    for _ in range(2):
        saved.page.keyboard.press("PageDown")
    saved.page.wait_for_function("heard.length")
    expect(step).to_have_text("6")
    assert saved.page.evaluate("[heard, document.activeElement.tagName]") == [["next"], "BODY"]


def test_a_later_view_of_another_kind_leaves_an_earlier_one_as_it_was(lab, tmp_path):
    first = lab.show("show(np.eye(2))").bounding_box()["height"]
    lab.run("show(np.eye(2))", stepper(tmp_path, 1).replace("Steps", "Later"))
    expect(lab.views).to_have_count(2)
    lab.settle()
    assert lab.views.first.bounding_box()["height"] == first
