"""The gallery and the record view, in JupyterLab and as saved pages."""

import re
from itertools import product

from playwright.sync_api import expect

from tests.views import databases


def gallery(place, path, options=""):
    return place.show(f"with caffeviz.open_db({str(path)!r}) as db:\n    view = show(db, {options})")


def card_keys(view):
    return view.locator(".cvg-card > .cv-mono")


def test_paging_filtering_and_following_a_record(place, tmp_path):
    view = gallery(place, databases.numbered(tmp_path / "db", 100), "per_page=4, classes=['cat', 'dog']")
    expect(view).to_contain_text("Labels in all 100 records")
    view.press("PageDown")
    expect(card_keys(view)).to_have_text(["00000008", "00000010", "00000012", "00000014"])
    view.get_by_role("button", name="Last page").click()
    expect(view).to_contain_text("96–99 of 100")

    view.get_by_role("button", name="1 dog: 33 records").click()
    expect(card_keys(view)).to_have_text(["00000002", "00000008", "00000014", "00000020"])
    view.get_by_role("button", name="Next page").click()
    expect(view).to_contain_text("4–7 of 33")
    view.get_by_role("button", name="00000032: 1 dog").press("Enter")
    detail = view.locator(".cvg-detail")
    expect(detail).to_contain_text("Record #16")
    expect(detail.get_by_role("row", name="label")).to_contain_text("28 01")
    detail.locator("canvas").click()
    expect(detail.locator(".cvb-readout")).to_contain_text("16")
    if place.live:
        place.expect_value("(view.label, view.page, view.selected_key)", (1, 1, b"00000032"))

    view.press("ArrowRight")
    expect(detail).to_contain_text("Record #19")
    view.get_by_label("Label", exact=True).select_option(label="2 (33)")
    expect(card_keys(view).first).to_have_text("00000004")
    view.get_by_label("key or position").press_sequentially("00000100")
    view.get_by_label("key or position").press("Enter")
    expect(detail).to_contain_text("Record #50")
    expect(view).to_contain_text("48–51 of 100")
    expect(view.get_by_label("Label", exact=True)).to_have_value("all")
    detail.get_by_role("button", name="Close").click()
    expect(detail).to_be_hidden()


def test_odd_records_show_and_their_keys_stay_text(place, tmp_path):
    view = gallery(place, databases.odd(tmp_path / "db"))
    expect(card_keys(view).nth(1)).to_have_text(databases.NASTY)
    assert (
        view.locator(".cvg-card img").evaluate_all("all => all.map((image) => image.naturalWidth > 0)")
        == [True] * 7
    )
    said = ["3 × 20 × 30", databases.NASTY, "a PNG file", "cannot decode", "3 × 20 × 30", "is empty"]
    said += ["1,000 floats", "NaN", "a fork's larger message", "needs", "31 32 30 30 30"]
    for index, words in enumerate(said):
        view.locator(".cvg-card").nth(index).click()
        expect(view.locator(".cvg-detail")).to_contain_text(f"Record #{index}")
        expect(view.locator(".cvg-detail")).to_contain_text(words)
    view.press("Escape")
    view.get_by_role("button", name="no Datum: 2 records").click()
    expect(card_keys(view)).to_have_text(["empty", "num_samples"])


def test_a_large_database_is_counted_on_request(lab, tmp_path):
    """It waits for texts, because ``expect(view)`` describes all 1,000 bars whenever it has to try again."""
    path = databases.numbered(tmp_path / "db", 3000, labels=1500)
    lab.execute(
        "from caffeviz.views.gallery import catalogue as c; usual, c._SLICE_RECORDS = c._SLICE_RECORDS, 300"
    )
    try:
        view = gallery(lab, path)
        view.get_by_text("labels in the first 1,200 of 3,000 records").wait_for()
        lab.execute("view.label = 999")
        expect(card_keys(view)).to_have_text(["00001998", "00004998"])
        view.get_by_text("The 1,000 commonest of 1,500 labels in all 3,000 records").wait_for()
        view = gallery(lab, path)
        view.get_by_text("the first 1,200 of").wait_for()
        view.get_by_text("Count the rest").click()
        view.get_by_text("in all 3,000 records").wait_for()
    finally:
        lab.execute("c._SLICE_RECORDS = usual")


def test_a_rewritten_database_is_noticed(lab, tmp_path):
    view = lab.show(f"view = show({str(databases.numbered(tmp_path / 'db', 100))!r})")
    expect(view).to_contain_text("in all 100 records")
    databases.numbered(tmp_path / "db", 45, labels=1)
    view.press("PageDown")
    expect(view).to_contain_text("in all 45 records")
    expect(view).to_contain_text("40–44 of 45")
    expect(view).to_contain_text("has changed since it was shown")
    databases.numbered(tmp_path / "db", 45, labels=2)
    view.locator(".cvg-card").nth(1).click()
    expect(view.locator(".cvg-card").nth(1)).to_have_accessible_name(re.compile("^00000082: 1;"))


def test_a_database_that_has_shrunk_is_followed(lab, tmp_path):
    view = lab.show(f"view = show({str(databases.numbered(tmp_path / 'db', 100))!r})")
    expect(view).to_contain_text("in all 100 records")
    databases.numbered(tmp_path / "db", 5)
    view.locator(".cvg-card").last.click()
    expect(view.locator(".cvg-card")).to_have_count(5)
    view.locator(".cvg-card").last.click()
    lab.expect_value("view.selection", 4)
    databases.numbered(tmp_path / "db", 2)
    lab.execute("'any cell'")
    expect(view.locator(".cvg-card")).to_have_count(2)
    expect(view.locator(".cv-heading").first).to_contain_text("2 records")
    assert lab.execute("print(view.selected_key)") == "None"


def test_finding_each_file_of_a_name(place, tmp_path):
    keys = [
        f"{i:08d}_{folder}/{name}.jpg" for i, (folder, name) in enumerate(product(["cats", "dogs"], "ab"))
    ]
    view = gallery(place, databases.write_db(tmp_path / "db", dict.fromkeys(keys, b"").items()), "per_page=2")
    expect(card_keys(view)).to_have_text(["a.jpg", "b.jpg"])
    view.get_by_label("File name").fill("B.JPG")
    for index in 1, 3, 1:
        view.get_by_role("button", name="Find").click()
        expect(view.locator(".cvg-detail")).to_contain_text(keys[index])


def test_the_page_and_the_open_record_fit(place, tmp_path):
    view = gallery(place, databases.numbered(tmp_path / "db", 100, labels=10))
    last, readout = view.locator(".cvg-card").last, view.locator(".cvb-readout")
    chosen = view.locator(".cvg-card[aria-pressed=true]")
    for size in (1280, 720), (1024, 768):
        place.resize(*size)
        if size == (1024, 768):
            view.get_by_role("button", name="Projector").click()
        assert place.misfits(view, view, last, view.locator(".cvg-bar").last) == []
        last.click()
        assert place.misfits(view, view, chosen, readout, view.get_by_role("row", name="label")) == []
        view.get_by_role("button", name="Close").click()
    view.get_by_label("key or position").press("Escape")
    expect(view).not_to_have_class(re.compile("cv-projector"))
    if not place.live:
        place.resize(360, 740)
        last.click()
        assert place.misfits(view, chosen, view.get_by_role("button", name="Next page")) == []
        assert readout.is_visible()


def test_a_saved_page_says_what_it_lacks(saved, tmp_path, monkeypatch):
    monkeypatch.setattr("caffeviz.views.gallery.view.SAVED_PICTURES", 15)
    view = gallery(saved, databases.numbered(tmp_path / "db", 100), "per_page=10, page=7")
    expect(card_keys(view).first).to_have_text("00000140")
    view.press("PageDown")
    expect(view.get_by_role("alert")).to_contain_text("holds 25 of 100 records")
    view.press("Home")
    expect(view.get_by_role("alert")).to_have_count(0)
    view.press("PageDown")
    expect(card_keys(view)).to_have_count(5)
    expect(view.get_by_role("alert")).to_contain_text("some of this page's are missing")


def test_a_datum_shows_its_fields_and_planes_in_both_themes_and_sizes(place):
    view = place.show(
        "from caffeviz.io import array_to_datum\n"
        "view = show(array_to_datum(np.arange(48, dtype=np.uint8).reshape(3, 4, 4), 7))"
    )
    expect(view).to_contain_text("C × H × W = 3 × 4 × 4")
    expect(view.get_by_role("row", name="data")).to_contain_text("22 30 00 01 02 03")
    view.press("ArrowRight")
    view.press("]")
    expect(view.locator(".cvb-readout")).to_contain_text("16")
    tag, image = view.locator("b.cvr-tag").first, view.locator("img")
    light, width = tag.evaluate("e => getComputedStyle(e).color"), image.bounding_box()["width"]
    place.theme("dark")
    assert tag.evaluate("e => getComputedStyle(e).color") != light
    view.get_by_role("button", name="Projector").click()
    assert image.bounding_box()["width"] > 1.4 * width
