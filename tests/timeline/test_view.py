"""The timeline's view from Python: its text, what it sends to the browser, and its files."""

import io

import numpy as np
import pytest
from PIL import Image

import caffeviz
from caffeviz import host_work, record
from caffeviz.analysis.spans import HostWait, Origin, Span
from caffeviz.analysis.timeline import Timeline, compare
from caffeviz.profiling import CARDS, Card
from caffeviz.trace.feed import Feed
from caffeviz.views import palette, view_of
from caffeviz.views.drawing import Box, Lettering, Shape
from caffeviz.views.timeline import payload
from caffeviz.views.timeline.names import shorter_forms
from caffeviz.views.timeline.rows import rows_of
from tests.timeline.programs import blocking, overlapped

pytestmark = pytest.mark.usefixtures("simulated")


def lasting(seconds, source="modelled", card="T4"):
    return Timeline([Span("compute", 0, seconds, "k")], [], source, card)


@pytest.mark.parametrize(
    ("after", "words"),
    [
        (lasting(1 / 1.8), "1.8 times as fast, modelled on a T4"),
        (lasting(25), "25 times as slow, modelled on a T4"),
        (lasting(1 / 1.02), "1.02 times as fast, modelled on a T4"),
        (lasting(1), "as fast, modelled on a T4"),
        (
            lasting(0.5, "measured", "H100"),
            "2.0 times as fast, measured on an H100, where the other is modelled on a T4",
        ),
    ],
)
def test_a_comparison_says_how_each_time_was_got(after, words):
    assert compare(lasting(1), after) == words


def test_the_text_is_the_same_on_every_run_and_names_the_longest_wait():
    text = view_of(blocking().timeline()).text()
    assert text == view_of(blocking().timeline()).text() == repr(blocking().timeline())
    assert "modelled on a T4" in text
    assert "in 3 waits of to_device, at programs.py line 13: x = to_device(batch)" in text.splitlines()[-2]


def test_the_card_can_be_switched_and_the_text_follows():
    before, after = blocking(), overlapped()
    view = view_of(before.timeline(), after.timeline(), titles=("Blocking", "Overlapped"), card="tesla k40")
    assert view.card == "K40" and list(view.payload["byCard"]) == list(CARDS)
    view.card = "H100"
    ratio = before.timeline("H100").seconds / after.timeline("H100").seconds
    assert (
        f"Overlapped: peak 4 MB against 8, and {ratio:.1f} times as fast, modelled on an H100" in view.text()
    )
    with pytest.raises(ValueError, match="no model of the card"):
        view.card = "T5"
    with pytest.raises(ValueError, match="only the timeline of a recorded trace"):
        view_of(lasting(1), card="H100")


def test_a_card_of_ones_own_keeps_its_times_even_under_a_known_name():
    mine = blocking().timeline(Card("T4", 1e12, 1e12, 1e9, 1e9))
    view = view_of(mine)
    assert view.payload["byCard"][view.card]["timelines"][0]["seconds"] == mine.seconds


def test_a_long_timeline_fetches_other_cards_when_they_are_chosen(monkeypatch):
    monkeypatch.setattr(payload, "SPANS_WITH_ALL_CARDS", 5)
    view = view_of(blocking().timeline())
    assert list(view.payload["byCard"]) == ["T4"]
    assert list(view.answer_card("A100")["byCard"]) == ["A100"]
    assert list(view.saved_payload()["byCard"]) == list(CARDS)


def test_streams_get_rows_of_their_own_only_where_they_overlap():
    spans = [Span("compute", 0, 2, "a", stream=1), Span("compute", 1, 3, "b", stream=2)]
    spans += [Span("h2d", 0, 1, "c", stream=1), Span("h2d", 1, 2, "d", stream=2)]
    rows = rows_of(Timeline(spans, [], "measured", ""))
    assert [(row.lane, row.items.tolist()) for row in rows if len(row.items)] == [
        ("h2d", [2, 3]),
        ("compute", [0]),
        ("compute", [1]),
    ]


def test_a_layers_spans_become_one_band():
    origins = [Origin(layer=name, pass_name="forward") for name in ("conv", "conv", "", "pool")]
    line = Timeline(
        [Span("compute", i, i + 1, "k", origin=o) for i, o in enumerate(origins)], [], "measured", ""
    )
    assert [band[:3] for row in rows_of(line) for band in row.bands] == [(0, 2, "conv"), (3, 4, "pool")]


def test_the_picture_draws_two_timelines_on_one_scale():
    view = view_of(lasting(1), lasting(0.25))
    pixels = np.asarray(Image.open(io.BytesIO(view.drawing(False).render("png"))).convert("RGB"))
    widths = (pixels == palette.rgb("device")).all(2).sum(1)
    half = len(widths) * 6 // 10
    assert widths[half:].max() / widths[:half].max() == pytest.approx(0.25, abs=0.01)


def drawn(view, kind, **having):
    items = [item for item in view.drawing(False).items if isinstance(item, kind)]
    return [item for item in items if having.items() <= item._asdict().items()]


def clock_of(view):
    """Reads a picture's x as milliseconds, by its own ticks."""
    ticks = [(item.x - 4, item.text) for item in drawn(view, Lettering) if item.text.endswith(" ms")]
    return np.poly1d(np.polyfit([x for x, _ in ticks], [float(text[:-3]) for _, text in ticks], 1))


@pytest.mark.parametrize(("zoom", "bar"), [(None, (4, 7)), ((0.003, 0.006), (4, 6))])
def test_a_pictures_bars_and_arrows_lie_where_its_axis_says(zoom, bar):
    spans = [
        Span("host", 0.003, 0.0035, "launch k", "launch"),
        Span("compute", 0.004, 0.007, "k", launch=0),
        Span("d2h", 0.009, 0.01, "fetch", "copy"),
    ]
    line = Timeline(spans, [HostWait(0.008, 0.01, "item", on=2)], "modelled", "T4")
    view = view_of(line, zoom=zoom)
    clock, (work,) = clock_of(view), drawn(view, Box, fill="device")
    assert clock([work.x, work.x + work.width]) == pytest.approx(bar, abs=0.03)
    shaft, head = drawn(view, Shape, colour="host")
    assert clock([shaft.points[0][0], head.points[0][0]]) == pytest.approx([3.5, 4])
    assert shaft.points[0][1] < head.points[0][1] == work.y
    assert bool(drawn(view, Lettering, text="fetch")) == bool(drawn(view, Shape, colour="bad")) == (not zoom)


@pytest.mark.parametrize("zoom", [2, (1,), (2, 1), (-1, 1), (0, float("inf")), ("0", "1")])
def test_a_zoom_that_is_no_stretch_of_time_is_refused(zoom):
    with pytest.raises(ValueError, match=r"zoom is None, or \(start, end\) in seconds"):
        view_of(lasting(1), zoom=zoom)


def test_names_are_shortened_to_what_tells_them_apart():
    kernels = [f"vectorized_elementwise_kernel ({name}Functor)" for name in ("Add", "Fill")]
    tiles = [f"volta_{kind}_{size}" for kind in ("sgemm", "scudnn") for size in ("small", "large")]
    forms = shorter_forms([*kernels, *tiles, "volta_sgemm_huge", "caffe_gpu_gemm"])
    assert forms[kernels[1]] == [kernels[1], "…FillFunctor)"]
    assert forms["caffe_gpu_gemm"] == ["caffe_gpu_gemm", "gemm"]
    every = [form for own in forms.values() for form in own]
    assert len(set(every)) == len(every) and "…sgemm_small" in every


def holding(*megabytes, roles=("other",) * 3):
    """A trace that holds a buffer of each size at once, for one kernel, and then only the first for another."""
    feed = Feed("sizes")
    with record() as trace:
        keys = [
            feed.buffer("", (size * 10**6,), "uint8", "gpu", role=role)
            for size, role in zip(megabytes, roles, strict=False)
        ]
        feed.kernel("first", [], [], flops=10**10)
        for key in keys[1:]:
            feed.free(key)
        feed.kernel("second", [], [], flops=10**10)
    return trace


def test_two_memory_rows_share_one_scale_and_the_headline_gives_both_peaks():
    roles = "parameter", "activation"
    view = view_of(holding(16, 48, roles=roles).timeline(), holding(16, 8, roles=roles).timeline())
    assert "After: peak 24 MB against 64, and as fast, modelled on a T4" in view.text()
    stacks = [box for box in drawn(view, Box, fill="series-1") if box.width > 18]  # Not the key's swatch.
    assert [box.height / stacks[0].height for box in stacks] == pytest.approx(
        [1, 16 / 64, 24 / 64, 16 / 64], abs=0.02
    )
    first_kernel = drawn(view, Box, fill="device")[0]
    assert stacks[0].x + stacks[0].width == pytest.approx(first_kernel.x + first_kernel.width, abs=3)
    assert [band["label"] for band in view.payload["byCard"]["T4"]["bands"]] == list(roles)
    assert "After is as fast, modelled on a T4; both peak at 1 MB" in repr(
        view_of(*[holding(1).timeline()] * 2)
    )


def test_memory_without_roles_is_stacked_by_line():
    (band, *_) = view_of(blocking().timeline()).payload["byCard"]["T4"]["bands"]
    assert band["label"] == "line 13: x = to_device(batch)"


@pytest.mark.parametrize(
    ("megabytes", "is_near", "fits"), [(100, 0, 1), (9_000, 1, 1), (16_000, 1, 1), (17_000, 1, 0)]
)
def test_the_cards_capacity_is_drawn_when_it_is_near_and_named_when_it_is_passed(megabytes, is_near, fits):
    view = view_of(holding(megabytes).timeline("T4"))
    assert len(drawn(view, Lettering, text="T4: 16 GB")) == is_near
    assert ("would not fit the 16 GB of a T4" not in view.text()) == fits
    assert ("would not fit" not in view.payload["byCard"]["T4"]["headline"]) == fits
    view.card = "A100"
    assert "would not fit" not in view.text()


def test_two_cards_side_by_side_offer_no_third_to_put_under_their_titles():
    with record() as trace:
        host_work(1.0, "decode")
    view = view_of(trace.timeline("T4"), trace.timeline("H100"), titles=("T4", "H100"))
    assert view.payload["cards"] == ["T4 and H100"]


def test_the_picture_has_a_key_to_the_colours_that_it_uses():
    line = Timeline([Span("h2d", 0, 1, "push", kind="pageable copy")], [], "modelled", "T4")
    picture = view_of(line).drawing(False).render("svg").decode()
    assert "pageable copy" in picture
    assert "pinned copy" not in picture


@pytest.mark.parametrize("suffix", [".html", ".png", ".svg"])
def test_odd_timelines_save_with_their_names_as_text_and_no_folder(tmp_path, suffix):
    with record() as empty:
        pass
    with record() as trace:
        host_work(0.0, "no time")
        host_work(1.0, "<script>$x$")
    for each in (empty, trace):
        view = caffeviz.show(each.timeline())
        view.save(tmp_path / f"line{suffix}")
        assert b"<script>$" not in (tmp_path / f"line{suffix}").read_bytes()
    assert view.payload["byCard"]["T4"]["timelines"][0]["kinds"][0]["where"].startswith("test_view.py line")
