"""The blob viewer's options, selection and static pictures."""

import io
import weakref
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("anywidget")

from PIL import Image

from caffeviz import Blob, SyncedMemory, record
from caffeviz.views import palette, view_of
from caffeviz.views.drawing import Pixels


def colours(png):
    return {colour for _, colour in Image.open(io.BytesIO(png)).convert("RGB").getcolors(1 << 20)}


def svg(view, folder):
    view.save(folder / "view.svg")
    return (folder / "view.svg").read_text(encoding="utf-8")


@settings(max_examples=150)
@given(
    st.lists(st.sampled_from([0, 1, 1, 2, 3, 3, 5, 40, 700]), max_size=5).filter(lambda s: np.prod(s) < 3e5),
    st.sampled_from([0.0, -1e308, 5e-324, np.nan, np.inf]),
    st.data(),
)
def test_any_blob_has_a_picture_in_any_setting(shape, oddity, data):
    array = np.random.default_rng(0).normal(size=shape)
    array.reshape(-1)[:: data.draw(st.sampled_from([1, 7]))] = oddity
    blob = Blob.from_array(array, dtype=np.float64)
    blob.mutable_gpu_data()[...] *= -1
    view = view_of(blob, side=data.draw(st.sampled_from(["host", "both"])), grey=data.draw(st.booleans()))
    view.arrange = data.draw(st.sampled_from(list(view.payload["layouts"])))
    view.scale = data.draw(st.sampled_from(["shared", "channel", "clipped"]))
    assert max(Image.open(io.BytesIO(view.picture())).size) < 1100
    assert "float64" in repr(view)
    view.close()


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (Blob, "empty"),
        (lambda: Blob(0, 3), "empty"),
        (lambda: Blob(2, 3), "nothing allocated"),
        (SyncedMemory, "empty"),
        (lambda: np.float32(2.5), "all 2.5"),
        (lambda: np.ones((1,) * 32, bool), "all 1"),
        (lambda: np.full(5, np.nan), "5 NaN"),
    ],
)
def test_odd_blobs_say_what_they_are(tmp_path, make, words):
    view = view_of(make())
    assert words in repr(view)
    assert words in svg(view, tmp_path)


def test_colours_are_centred_on_zero_and_mark_nan():
    view = view_of(np.array([-2, 0, 4, np.nan]))
    tile = next(item for item in view.drawing(True).items if isinstance(item, Pixels))
    image = Image.open(io.BytesIO(view.picture())).convert("RGB")
    cells = [image.getpixel((tile.x + tile.width * i // 4 + 2, tile.y + 2)) for i in range(4)]
    assert cells[1:] == [palette.rgb(token) for token in ("map-3", "map-6", "series-2")]
    assert cells[0] == pytest.approx(np.mean([palette.rgb("map-1"), palette.rgb("map-2")], axis=0), abs=1)


def test_masked_values_are_not_shown_as_data():
    view = view_of(np.ma.array([1, 2, -9999], mask=[0, 0, 1]))
    assert "NaN for what is masked" in repr(view) and "min 1, max 2" in repr(view)
    np.testing.assert_array_equal(view.saved_payload()["block"]["buffers"][0], [1, 2, np.nan])


@given(st.sets(st.integers(0, 299_999), max_size=4))
@settings(max_examples=12)
def test_differences_are_counted_over_the_whole_blob(offsets):
    blob = Blob.from_array(np.resize([1, np.nan], 300_000))
    device = blob.mutable_gpu_data()
    for offset in offsets:
        device[offset] = 2
    found = view_of(blob).payload["fields"]["data"]["difference"]
    assert found == ({"count": len(offsets), "first": min(offsets)} if offsets else None)


@pytest.mark.parametrize(("bgr", "colour"), [(True, (0, 0, 255)), (False, (255, 0, 0))])
def test_the_first_channel_is_blue(bgr, colour):
    image = np.zeros((3, 8, 8))
    image[0] = 255
    assert colour in colours(view_of(image, bgr=bgr).picture())


@pytest.mark.parametrize("mode", ["RGB", "RGBA"])
def test_a_photograph_from_pillow_keeps_its_colours(mode):
    photograph = np.asarray(Image.new(mode, (30, 20), "red"))
    assert view_of(photograph).arrange == "image"
    assert (255, 0, 0) in colours(view_of(photograph).picture())
    assert (0, 0, 255) in colours(view_of(photograph, bgr=True).picture())


def test_pictures_state_what_they_leave_out(tmp_path):
    view = view_of(np.random.default_rng(0).normal(size=(2, 96, 50, 55)).astype("f"), selection=(1, 70, 0, 0))
    assert "showing item [1] of 2, 32 of 96 channels" in svg(view, tmp_path)


def test_drawing_filters_leaves_the_weights_alone(tmp_path):
    weights = np.random.default_rng(0).normal(size=(8, 3, 5, 5)).astype("f") * 1e-6
    blob = Blob.from_array(weights)
    view = view_of(blob, scale="channel")
    view.save(tmp_path / "filters.png")
    np.testing.assert_array_equal(blob.cpu_data(), weights)
    assert len(colours(view.picture())) > 100  # Tiny weights are not drawn blank.


@pytest.mark.parametrize("shape", [(4000, 4000), (300, 3, 224, 224), (1, 3, 500, 500)])
def test_all_that_a_notebook_receives_is_under_a_megabyte(shape):
    view = view_of(np.random.default_rng(0).integers(0, 255, shape, np.uint8))
    sent = [view._payload, view._esm, view._css, view._sheets, view._repr_mimebundle_()[0]["image/png"]]
    assert sum(map(len, sent)) < 1_000_000


def test_a_view_outlives_its_blob_without_keeping_it(tmp_path):
    blob = Blob(2000, 1000)
    blob.data[5, 5] = 3
    view, alive = view_of(blob), [weakref.ref(blob), weakref.ref(blob.data_memory)]
    del blob
    assert [reference() for reference in alive] == [None, None]
    view.selection = (1999, 999)
    for suffix in view.formats:
        view.save(tmp_path / f"view{suffix}")
    assert "max 3" in svg(view, tmp_path)


def test_a_page_that_is_lost_is_refused_in_a_file_but_not_in_the_notebook(tmp_path):
    blob = Blob(500, 1, 64, 64)
    blob.data[...] = 0.5
    view = view_of(blob, selection=(499, 0, 0, 0))
    assert view.saved_payload()["block"]["window"][0] == [0, 500, 1]
    blob.data[...] = 1
    assert view.picture()
    with pytest.raises(LookupError, match="has changed"):
        view.save(tmp_path / "late.png")


def test_the_selection_is_checked_and_read():
    view = view_of(Blob.from_array(np.arange(24).reshape(2, 3, 4)))
    assert (view.selection, view.selected_offset, view.selected_value) == (None, None, None)
    view.selection = np.array([1, -1, 0])
    assert (view.selection, view.selected_offset, view.selected_value) == ((1, 2, 0), 20, 20.0)
    for wrong in [(2, 0, 0), (0, 0)]:
        with pytest.raises(IndexError, match=r"shape \(2, 3, 4\)"):
            view.selection = wrong


@pytest.mark.parametrize(
    "option", [{"field": "diff"}, {"side": "both"}, {"scale": "log"}, {"arrange": "pie"}]
)
def test_an_option_that_does_not_apply_lists_those_that_do(option):
    with pytest.raises(ValueError, match="must be"):
        view_of(np.eye(2), **option)


def test_refresh_follows_the_current_side_and_the_shape():
    blob = Blob.from_array(np.zeros((4, 3, 8, 8)))
    view = view_of(blob, selection=(3, 0, 0, 0))
    blob.reshape(5)
    blob.mutable_gpu_data()[...] = 2
    assert "all 2" not in repr(view)
    view.refresh()
    assert (view.side, view.arrange, view.selection) == ("device", "channels", None)
    assert "on device: all 2" in repr(view)


def test_a_control_character_in_a_name_leaves_the_svg_readable(tmp_path):
    picture = ElementTree.fromstring(svg(view_of(np.eye(2), name="a\x1bb"), tmp_path))
    assert "a b: 2 × 2" in "".join(picture.itertext())


def test_looking_at_device_memory_adds_no_event(tmp_path):
    blob = Blob.from_array(np.full((1100, 1000), 0.5))
    device = blob.mutable_gpu_data()
    device[5] = 2
    with record() as trace:
        for view in view_of(blob, side="both"), view_of(device):
            view.selection = (1099, 999)
            view.refresh()
            assert view.selected_value == 0.5
            assert view._repr_mimebundle_()
            for suffix in view.formats:
                view.save(tmp_path / f"view{suffix}")
    assert not trace.events


@pytest.mark.parametrize("name", ["x", "bottleneck_branch_" * 9])
@pytest.mark.parametrize("kind", ["small", "png"])
def test_a_narrow_picture_holds_its_whole_heading(name, kind):
    blob = Blob.from_array([-0.0000186, 0.00001234, np.nan, np.inf, -np.inf])
    blob.gpu_data()
    blob.mutable_cpu_data()
    drawing = view_of(blob, name=name, side="device").drawing(small=False)
    assert (np.asarray(Image.open(io.BytesIO(drawing.render(kind))).convert("RGB"))[:, -4:] == 255).all()
