"""The player from Python: its options, its text and its files."""

import gc
import io
import weakref
from importlib.resources import files
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings

pytest.importorskip("anywidget")

from PIL import Image

from caffeviz import Blob, Trace, record, show, to_device
from caffeviz.math import caffe_gpu_memcpy, caffe_gpu_scal
from caffeviz.trace import scope
from caffeviz.trace.events import Event
from caffeviz.trace.sources import file_name
from caffeviz.views.drawing import Lettering, Shape
from tests.views.player_helpers import programs, run

PROGRAM = """\
with record() as trace:
    x = Blob(4, name=name)
    x.mutable_cpu_data()[...] = [1, 2, 3, 4]
    caffe_gpu_scal(4, 10, x.mutable_gpu_data())
    x.data.sum()
    x.gpu_data()
"""
TEXT = """\
Sync player: 5 steps, 3 copies (48 B)
  1.  line 3  x.mutable_cpu_data()                 UNINITIALIZED → HEAD_AT_CPU  no copy
  2.  line 4  x.mutable_gpu_data()                 HEAD_AT_CPU → HEAD_AT_GPU    copies 16 B host → device
  3.  line 4  caffe_gpu_scal(n=4, alpha=10)
  4.  line 5  x.data, which is mutable_cpu_data()  HEAD_AT_GPU → HEAD_AT_CPU    copies 16 B device → host
  5.  line 6  x.gpu_data()                         HEAD_AT_CPU → SYNCED         copies 16 B host → device
line 5: unneeded_mutable: """


@pytest.fixture
def lesson(tmp_path):
    """Runs PROGRAM again and again in one namespace, as a kernel does."""
    file = tmp_path / "lesson.py"
    file.write_text(PROGRAM, encoding="utf-8")
    names = {"record": record, "Blob": Blob, "caffe_gpu_scal": caffe_gpu_scal}

    def again(name="x"):
        names["name"] = name
        exec(compile(PROGRAM, file, "exec"), names)
        return names["trace"]

    return again


def svg_text(view, tmp_path):
    view.save(tmp_path / "player.svg")
    return " ".join(ElementTree.parse(tmp_path / "player.svg").getroot().itertext())


def test_the_text_is_the_same_when_a_cell_runs_again(lesson):
    first, second = lesson(), lesson()
    assert len(second.events) > len(first.events), "the second run releases the first one's blob"
    assert repr(show(first)) == repr(show(second))
    assert repr(show(first)).startswith(TEXT)
    assert show(first).picture() == show(second).picture()


def test_a_saved_trace_plays_as_the_original(lesson, tmp_path):
    trace = lesson()
    trace.save(tmp_path / "trace.json")
    assert show(Trace.load(tmp_path / "trace.json"))._payload == show(trace)._payload


def test_no_folder_leaves_the_machine(lesson, tmp_path):
    assert b"lesson.py" in show(lesson())._payload
    assert tmp_path.name.encode() not in show(lesson())._payload
    files = [r"C:\me\a.py", "/tmp/ipykernel_12/345.py", "<ipython-input-3-ab>", "/tmp/ipython-input-12.py"]
    assert list(map(file_name, files)) == ["a.py", "cell", "cell", "cell"]


def test_unknown_kinds_and_gaps_in_the_source_do_no_harm(lesson, tmp_path):
    class Novelty(Event):
        kind = "novelty"

    trace = lesson()
    access = trace.accesses[-1]
    trace.events.append(Novelty(access.time, access.site, access.label, access.memory))
    for lines in trace.sources.values():
        del lines[4], lines[5]
    view = show(trace, step=2)
    assert repr(view).startswith("Sync player: 5 steps")
    assert "x.gpu_data()" in svg_text(view, tmp_path)


def test_it_opens_at_an_event_or_a_step(lesson):
    trace = lesson()
    assert show(trace, event=trace.events.index(trace.copies[1])).step == 4
    assert show(trace, event=np.int64(0)).step == 1
    assert show(trace, event=-1).step == show(trace, step=-1).step == 5


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"step": 6}, IndexError, "steps 0 to 5"),
        ({"event": 99}, IndexError, "no event 99"),
        ({"event": 1, "step": 1}, TypeError, "not both"),
        ({"blobs": ["y"]}, ValueError, "no blob named 'y'; it has x"),
        ({"titles": "ab"}, ValueError, "two names"),
        ({"speed": 2}, TypeError, "no option 'speed'"),
    ],
)
def test_bad_options_name_the_cause(lesson, options, error, words):
    with pytest.raises(error, match=words):
        show(lesson(), **options)


def test_predict_mode_gives_no_answer_away(lesson, tmp_path):
    view = show(lesson(), predict=True)
    for shown in (repr(view), svg_text(view, tmp_path)):
        assert "x.gpu_data()" in shown
        assert not any(answer in shown for answer in ("HEAD_AT", "SYNCED", "cop", "16 B", "stale"))


@pytest.mark.parametrize(("step", "question"), [(3, "x.data, which is"), (4, "x.gpu_data()"), (5, None)])
def test_a_picture_in_predict_mode_shows_the_question_and_no_finding(lesson, tmp_path, step, question):
    shown = svg_text(show(lesson(), predict=True, step=step), tmp_path)
    assert "unneeded_mutable" not in shown
    if question:
        assert question in shown and "Will it copy" in shown and "copies 16 B" not in shown


def test_copies_within_the_device_are_counted_apart(tmp_path):
    x, y = Blob.from_array([1]), Blob(1)
    with record() as trace:
        caffe_gpu_memcpy(4, x.gpu_data(), y.mutable_gpu_data())
    headline = repr(show(trace)).splitlines()[0]
    assert headline == "Sync player: 3 steps, 1 copy (4 B) between host and device, 1 within the device"
    assert "1 copy (4 B) so far" in svg_text(show(trace, step=3), tmp_path)


def test_a_picture_has_the_whole_lit_line_and_all_values_that_fit(tmp_path):
    file = tmp_path / "long.py"
    file.write_text(f"with record() as trace:\n    _ = {list(range(40))}, x.gpu_data()\n", encoding="utf-8")
    names = {"record": record, "x": Blob.from_array([-0.000123, 1e-12, -123456])}
    exec(compile(file.read_text(encoding="utf-8"), file, "exec"), names)
    shown = svg_text(show(names["trace"], step=1), tmp_path)
    assert "39], x.gpu_data()" in shown
    assert shown.count("-1.23e+05") == 2 and "of 3" not in shown


def test_with_the_timeline_open_the_picture_is_of_that(lesson, tmp_path):
    assert "device busy" in svg_text(show(lesson(), timeline=True), tmp_path)
    assert "modelled" not in svg_text(show(lesson(), timeline=True, predict=True), tmp_path)
    assert "After is" in svg_text(show(lesson(), lesson(), timeline=True), tmp_path)


def test_the_timeline_s_picture_is_on_the_chosen_card(lesson, tmp_path):
    view = show(lesson(), timeline=True, card="a100")
    assert view.card == "A100" and "A100" in svg_text(view, tmp_path)
    whole = view.picture()
    view.zoom = (0, 1e-6)
    assert view.picture() != whole
    with pytest.raises(ValueError, match="Voodoo"):
        view.card = "Voodoo"


def test_a_trace_without_blobs_is_pictured_on_the_tab_that_it_opens_on(tmp_path):
    with record() as trace:
        to_device(np.ones(9)).sum().item()
    assert "device busy" in svg_text(show(trace), tmp_path)
    assert "device busy" not in svg_text(show(trace, timeline=False), tmp_path)


@pytest.mark.parametrize(("step", "target", "heading"), [(2, "device", 1), (4, "host", -1)])
def test_a_copy_s_arrow_points_at_the_side_that_it_fills(lesson, step, target, heading):
    items = show(lesson(), step=step).drawing(small=False).items
    shaft, head = (item for item in items if isinstance(item, Shape))
    titles = {item.text.lower(): item.x for item in items if isinstance(item, Lettering)}
    tail, tip = shaft.points[0][0], head.points[0][0]
    assert titles["host"] < min(tail, tip) and max(tail, tip) < titles["device"]
    assert np.sign(tip - tail) == heading and head.colour == target


def test_the_overview_s_arrows_point_the_way_of_each_copy(lesson):
    shapes = [item for item in show(lesson()).drawing(small=False).items if isinstance(item, Shape)]
    shafts = [(np.sign(shaft.points[1][0] - shaft.points[0][0]), shaft.colour) for shaft in shapes[::2]]
    assert shafts == [(1, "device"), (-1, "host"), (1, "device")]


def test_two_traces_are_compared(lesson, tmp_path):
    with record() as lean:
        Blob.from_array([1]).gpu_data()
    view = show(lesson(), lean, titles=("Mine", "Theirs"))
    assert repr(view).startswith(
        "Sync player: 3 copies (48 B) between host and device before, 1 copy (4 B) after\nMine:"
    )
    assert "Theirs" in svg_text(view, tmp_path)
    view.save(tmp_path / "both.gif")
    with Image.open(tmp_path / "both.gif") as film:
        assert film.width == 1600


def test_an_empty_trace_says_how_to_record(tmp_path):
    with record() as trace:
        pass
    view = show(trace)
    assert "with record() as trace" in repr(view)
    for suffix in view.formats:
        view.save(tmp_path / f"empty{suffix}")
    assert "Nothing was recorded" in svg_text(view, tmp_path)


def test_a_long_trace_has_a_short_text_that_says_so():
    x = Blob(1)
    with record(light=True) as trace:
        for _ in range(1000):
            x.cpu_data()
    lines = repr(show(trace, step=500)).splitlines()
    assert len(lines) < 25 and "Steps 490 to 509 of 1,000 are listed." in lines
    assert lines[-1].startswith("Not checked: unneeded_mutable, stale_write")


def test_the_picture_is_of_the_chosen_step_and_names_stay_text(lesson, tmp_path):
    view = show(lesson("权重</text>$x$"), step=4)
    shown = svg_text(view, tmp_path)
    assert "权重</text>$x$.data, which is" in shown and "step 4 of 5" in shown and "unneeded_mutable" in shown
    assert Image.open(io.BytesIO(view.picture())).format == "PNG"


def test_the_overview_of_a_net_has_a_line_for_each_layer(tmp_path):
    x = Blob(2)
    with record() as trace:
        for layer, access in (("conv", x.mutable_cpu_data), ("pool", x.gpu_data)):
            with scope(layer, "forward"):
                for _ in range(15):
                    access()
    shown = " ".join(svg_text(show(trace), tmp_path).split())
    assert "pool forward 15 steps, 0 math calls 8 B" in shown and "more step" not in shown


def test_the_gif_has_a_frame_for_each_step_and_more_for_each_copy(lesson, tmp_path):
    show(lesson()).save(tmp_path / "player.gif")
    with Image.open(tmp_path / "player.gif") as film:
        assert film.n_frames == 5 + 3 * 5
    show(lesson(), predict=True).save(tmp_path / "quiz.gif")
    with Image.open(tmp_path / "quiz.gif") as film:
        assert film.n_frames == 5 + 3 * 5 + 4, "a question comes before each accessor"


def test_looking_changes_nothing_and_holds_no_blob(tmp_path):
    x = Blob(2)
    with record() as trace:
        x.mutable_gpu_data()
    with record() as watching:
        view = show(trace, step=1)
        for suffix in view.formats:
            view.save(tmp_path / f"player{suffix}")
    assert not watching.events and gc.isenabled()
    reference = weakref.ref(x)
    del x
    assert reference() is None


@settings(max_examples=15)
@given(programs)
def test_any_program_can_be_drawn(program):
    trace, _ = run([], program)
    for step in (0, -1):
        view = show(trace, step=step)
        assert Image.open(io.BytesIO(view.picture())).width == 800
        assert repr(view).startswith("Sync player")


def test_a_picture_gives_a_scratch_blob_a_lane_only_while_it_is_used(tmp_path):
    view = show(str(files("caffeviz.course") / "data" / "h100_trace.json"), step=40)
    shown = svg_text(view, tmp_path)
    assert "bias_multiplier.data" in shown and "conv2.weights.data" in shown
    assert "_buffer" not in shown
