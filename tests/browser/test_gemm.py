"""The gemm explainer, in JupyterLab and as a saved page."""

import pytest
from playwright.sync_api import expect

from caffeviz.profiling import Gemm
from caffeviz.views.gemm.layout import calls, formula, used_offsets

SHOW = "from caffeviz.profiling import Gemm\nview = show(Gemm({}))"


def lit(view, name):
    """The lit offsets of an operand in Caffe's product, in cuBLAS's and in the flat buffer."""
    places = [*view.locator(f"[data-matrix={name}]").all(), view.locator(f"[data-buffer={name}]")]
    return [[int(text) for text in place.locator(".cv-gm-on").all_text_contents()] for place in places]


def click_cell(view, half, row, column, rows, columns):
    result = view.locator("[data-matrix=C] .cv-gm-box").nth(half)
    box = result.bounding_box()
    position = {"x": box["width"] * (column + 0.5) / columns, "y": box["height"] * (row + 0.5) / rows}
    result.click(position=position, force=True)


def test_a_cell_lights_its_row_and_column_with_all_transposes(place):
    view = place.show(SHOW.format("3, 5, 4"))
    for flip, transposes, (i, j) in zip(
        "BABA", ["NT", "TT", "TN", "NN"], [(0, 4), (2, 1), (1, 0), (2, 3)], strict=True
    ):
        view.get_by_role("button", name=f"Transpose {flip}").click()
        click_cell(view, 0, i, j, 3, 5)
        gemm = Gemm(3, 5, 4, transposes)
        expect(view.locator(".cv-gm-sum")).to_have_text(formula(gemm, i, j))
        expect(view.locator(".cv-gm-call")).to_have_text(list(calls(gemm)))
        for name, run in zip("ABC", used_offsets(gemm, i, j), strict=True):
            assert lit(view, name) == [list(run)] * 3
    click_cell(view, 1, 4, 0, 5, 3)
    expect(view.get_by_role("status")).to_contain_text("C[4] = ")
    if place.live:
        place.expect_value("view.cell", (0, 4))


def test_keys_and_fields(place):
    view = place.show(SHOW.format("3, 5, 4"))
    view.focus()
    for key, offset in [
        ("ArrowDown", 12),
        ("ArrowDown", 12),
        ("ArrowLeft", 11),
        ("PageUp", 10),
        ("PageUp", 9),
    ]:
        place.page.keyboard.press(key)
        expect(view.locator(".cv-gm-sum")).to_contain_text(f"C[{offset}]")
    for label, typed in [("N", "2"), ("K", "-3"), ("Row", "99")]:
        view.get_by_label(label, exact=True).press("ControlOrMeta+a")
        place.page.keyboard.type(typed)
        place.page.keyboard.press("Tab" if label == "N" else "Enter")
    expect(view.locator(".cv-gm-sum")).to_have_text(formula(Gemm(3, 2, 1), 2, 1))
    if place.live:
        place.expect_value("view.gemm", Gemm(3, 2, 1))
        place.execute("view.size, view.cell = (8, 8, 8), (7, 0)")
        expect(view.locator(".cv-gm-sum")).to_contain_text("C[56]")


def test_large_matrices_are_to_scale(saved):
    view = saved.show(SHOW.format("64, 500, 784, 'TN'"))
    a, b, c = (
        view.locator(f"[data-matrix={name}] .cv-gm-box").first.evaluate(
            "e => [e.getBBox().height, e.getBBox().width]"
        )
        for name in "ABC"
    )
    unit = a[0] / 64
    assert [size / unit for size in (*a, *b, *c)] == pytest.approx([64, 784, 784, 500, 64, 500], rel=1e-4)
    expect(view.locator("[data-buffer=A]")).to_contain_text("784 values from offset 32, 64 apart (112 marked")


def test_the_largest_sizes_keep_exact_offsets(saved):
    size = 2**31 - 1
    view = saved.show(SHOW.format(f"{size}, {size}, {size}"))
    expect(view.locator(".cv-gm-sum")).to_have_text(formula(Gemm(size, size, size), size // 2, size // 2))
