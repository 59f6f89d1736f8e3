"""The views of nets, caffemodels and lists of blobs, from Python."""

import gc
import json
import weakref
from itertools import combinations, pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("anywidget")

import caffeviz
from caffeviz import TEST, Net, load, record, show
from caffeviz.course.lenet import write_deploy
from caffeviz.io import blobproto_to_array, parse_text
from caffeviz.proto import LayerParameter, NetParameter
from caffeviz.views.drawing import Box, Lettering
from caffeviz.views.net import blobs as listed
from caffeviz.views.net.layout import WIDTH, Link, lay_out

WRITTEN = Path(__file__).parents[1] / "data" / "written"
BRANCHED = """
name: "branched"
layer { name: "in" type: "Input" top: "x" input_param { shape { dim: [2, 10] } } }
layer { name: "a" type: "InnerProduct" bottom: "x" top: "a" param { name: "w" }
        inner_product_param { num_output: 5 bias_term: false } }
layer { name: "b" type: "InnerProduct" bottom: "x" top: "b" param { name: "w" }
        inner_product_param { num_output: 5 bias_term: false } }
layer { name: "relu" type: "ReLU" bottom: "b" top: "b" include { phase: TRAIN } }
layer { name: "sum" type: "Eltwise" bottom: "a" bottom: "b" top: "sum" }
layer { name: "extra" type: "TanH" bottom: "sum" top: "extra" include { stage: "probe" } }
"""


def param(text):
    return parse_text(text, NetParameter)[0]


def blobs(view):
    return {blob["name"]: blob for blob in view._chart["blobs"]}


def names(view):
    return [layer["name"] for layer in view._chart["layers"]]


def assert_tidy(corners, heights, routes, size):
    boxes = [(x, y, x + WIDTH, y + height) for (x, y), height in zip(corners, heights, strict=True)]
    assert all(x0 >= 0 and y0 >= 0 and x1 <= size[0] and y1 <= size[1] for x0, y0, x1, y1 in boxes)
    segments = {
        (min(a[0], b[0]), a[1], max(a[0], b[0]), b[1]) for route in routes for a, b in pairwise(route)
    }
    assert all(y0 <= y1 for _, y0, _, y1 in segments)
    for a, b in [*combinations(boxes, 2), *((box, segment) for box in boxes for segment in segments)]:
        assert a[2] <= b[0] + 0.02 or b[2] <= a[0] + 0.02 or a[3] <= b[1] + 0.02 or b[3] <= a[1] + 0.02


@given(st.lists(st.integers(2, 9), min_size=1, max_size=14), st.data())
def test_no_box_meets_another_or_an_edge_and_edges_join_their_ends(heights, data):
    ends = st.integers(0, len(heights) - 1)
    drawn = data.draw(st.sets(st.tuples(ends, st.integers(0, 1), ends), max_size=30))
    links = [Link(*link) for link in sorted(drawn, key=lambda link: link[::-1]) if link[0] < link[2]]
    layout = lay_out(heights, [2] * len(heights), links)
    assert_tidy(layout.corners, heights, layout.routes, layout[:2])
    for (source, _, target), route in zip(links, layout.routes, strict=True):
        for box, (x, y), down in (source, route[0], heights[source]), (target, route[-1], 0):
            assert 0 < x - layout.corners[box][0] < WIDTH
            assert y == pytest.approx(layout.corners[box][1] + down, abs=0.02)


def test_a_deep_residual_chain_stays_straight():
    links = [Link(i, 0, i + 1) for i in range(3000)] + [Link(i, 0, i + 3) for i in range(0, 2998, 3)]
    layout = lay_out([3] * 3001, [1] * 3001, links)
    assert layout.width < WIDTH + 6


@pytest.fixture
def lenet(tmp_path):
    return Net(write_deploy(tmp_path), TEST)


def test_shapes_heads_and_memory_are_the_nets(lenet):
    assert blobs(show(lenet))["pool1"]["heads"] == {"data": "UNINITIALIZED", "diff": "UNINITIALIZED"}
    caffeviz.set_mode_gpu()
    lenet.forward(data=np.ones((1, 1, 28, 28)))
    shown = blobs(show(lenet))
    for name, blob in lenet.blobs.items():
        assert (shown[name]["shape"], shown[name]["heads"]["data"]) == (
            blob.shape,
            blob.data_memory.head.name,
        )
    assert [shown["pool1"][side] for side in ("host", "device")] == [0, 20 * 12 * 12 * 4]
    assert [shown["conv1.weights"][side] for side in ("host", "device")] == [2000, 2000]
    assert "431,080 parameters (1.72 MB)" in repr(show(lenet))


def test_shared_memory_and_parameters_count_once():
    net = Net(param(BRANCHED), TEST)
    net.forward(x=np.ones((2, 10)))
    assert f"50 parameters (200 B); blobs hold {4 * (20 + 50 + 3 * 10)} B on the host" in repr(show(net))
    assert "50 parameters (200 B); 200 B of outputs" in repr(show(param(BRANCHED)))


@pytest.mark.parametrize("tab", ["graph", "table"])
def test_looking_changes_nothing(lenet, tmp_path, tab):
    caffeviz.set_mode_gpu()
    lenet.forward(data=np.ones((1, 1, 28, 28)))
    everything = [*lenet.blobs.values(), *(blob for each in lenet.params.values() for blob in each)]

    def state():
        return [(repr(blob), blob.peek("cpu") is None) for blob in everything]

    before = state()
    with record() as trace:
        view = show(lenet, tab=tab, blob="conv1.weights")
        view.answer_blob("pool1")
        view.refresh()
        view._repr_mimebundle_()
        for suffix in view.formats:
            view.save(tmp_path / f"net{suffix}")
    assert not trace.events
    assert state() == before
    assert "conv2" in (tmp_path / "net.svg").read_text(encoding="utf-8")


def test_it_keeps_no_blob_alive_and_says_so(tmp_path):
    net = Net(write_deploy(tmp_path), TEST)
    weights = net.params["conv1"][0].cpu_data().copy()
    references = [weakref.ref(thing) for thing in (net, net.blobs["conv1"], net.params["conv1"][0])]
    view = show(net, blob="conv1")
    del net
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    np.testing.assert_array_equal(view.answer_blob("conv1.weights")["block"]["buffers"][0], weights)
    for action in (view.refresh, lambda: view.answer_blob("pool1")):
        with pytest.raises(LookupError, match="no longer exists"):
            action()
    view.save(tmp_path / "gone.html")


def test_a_caffemodel_has_the_statistics_and_values_of_its_weights():
    model = load(WRITTEN / "tiny_iter_5.caffemodel")
    before = model.SerializeToString()
    view = show(model)
    assert (view.tab, names(view)) == ("table", [layer.name for layer in model.layer])
    weights = blobproto_to_array(model.layer[1].blobs[0])
    stats = blobs(view)["conv.weights"]["stats"]
    figures = [stats[name] for name in ("min", "max", "mean", "std")]
    assert figures == pytest.approx([weights.min(), weights.max(), weights.mean(), weights.std()], rel=1e-4)
    opened = view.answer_blob("conv.weights")
    assert opened["settings"]["arrange"] == "filters"
    np.testing.assert_array_equal(opened["block"]["buffers"][0], weights)
    assert model.SerializeToString() == before


def test_layers_of_one_name_keep_their_own_weights():
    model = param('layer { name: "a" blobs { shape { dim: 1 } data: 1 } } ' * 2)
    model.layer[1].blobs[0].data[0] = np.nan
    view = show(model)
    assert names(view) == ["a", "a (2)"] and "cannot run" not in repr(view)
    assert [blob["summary"] for blob in view._chart["blobs"]] == ["all 1", "1 NaN"]
    assert view.answer_blob("a.param0 (2)")["stats"][0]["odd"] == {"NaN": 1}


def test_a_saved_page_shares_its_budget(lenet, monkeypatch):
    monkeypatch.setattr(listed, "SAVED_BYTES", 400_000)
    opened = dict(show(lenet).saved_payload()["opened"])
    sizes = {
        key: sum(b.nbytes for b in blob["block"]["buffers"]) for key, blob in opened.items() if blob["block"]
    }
    assert sum(sizes.values()) <= 400_000
    assert sizes["conv2.weights"] == 100_000


def test_phases_and_stages():
    view = show(param(BRANCHED))
    assert view.phase == "TRAIN" and "relu" in names(view)
    assert "1 of the file's layers, which belong to the stages probe" in repr(view)
    view.phase = TEST
    assert view.phase == "TEST" and "relu" not in names(view)
    assert "The TRAIN phase has layers of its own: relu" in repr(view)
    assert show(param(BRANCHED.replace("TRAIN", "TEST"))).phase == "TEST"
    assert "extra" in names(show(param(BRANCHED), stages=["probe"]))
    with pytest.raises(ValueError, match="no layer 'summ'; the nearest is 'sum'"):
        view.selection = "summ"
    with pytest.raises(ValueError, match="no blob with values"):
        view.blob = "a"


def test_a_solverstate_lists_its_history():
    state = load(WRITTEN / "tiny_iter_5.solverstate")
    view = show(state, blob="history[2]")
    assert repr(view).startswith("SolverState: iteration 5")
    [(_, opened)] = view.payload["opened"]
    np.testing.assert_array_equal(opened["block"]["buffers"][0], blobproto_to_array(state.history[2]))


_BLOBS = st.lists(st.sampled_from(["x", "y", "z", "", "$\\bad$\n"]), max_size=3)
_TYPES = st.sampled_from(["ReLU", "Split", "Concat", "Input", "Data", "Convolution", "Fork", ""])


@given(
    st.lists(
        st.builds(LayerParameter, name=st.text(max_size=2), type=_TYPES, bottom=_BLOBS, top=_BLOBS),
        max_size=6,
    )
)
def test_any_wiring_draws_each_layer_once(layers):
    view = show(NetParameter(layer=layers))
    chart = view._chart
    drawn = [row[1] for box in chart["boxes"] for row in box["rows"] if row[0] in ("layer", "split")]
    assert sorted(drawn) == list(range(len(chart["layers"])))
    assert len(chart["layers"]) >= len(layers)
    assert repr(view).startswith("Net: ")


def test_published_nets_draw_tidily_with_caffes_shapes(reference):
    nets = json.loads((reference / "public" / "expected.json").read_text(encoding="utf-8"))["nets"]
    compared = 0
    for path, expected in nets.items():
        view = show(reference / "public" / path, phase="TEST")
        chart = view._chart
        heights = [len(box["rows"]) * chart["box"][1] for box in chart["boxes"]]
        routes = [edge["route"] for edge in chart["edges"]]
        assert_tidy([box["at"] for box in chart["boxes"]], heights, routes, chart["size"])
        assert not view.payload["skipped"] or "parse_error" in expected, path
        for name, shape in expected.get("TEST", {}).get("blobs", {}).items():
            if name in blobs(view) and blobs(view)[name]["count"] is not None and "weights" not in expected:
                assert list(blobs(view)[name]["shape"]) == shape, (path, name)
                compared += 1
    assert compared > 400


def test_a_graph_opens_on_the_first_layer_that_learns(tmp_path):
    path = write_deploy(tmp_path)
    net = Net(path, TEST)
    views = [
        show(net),
        show(path),
        show(net, blob="pool1"),
        show(net, selection=None),
        show(net, tab="table"),
    ]
    assert [(view.selection, view.blob) for view in views] == [
        ("conv1", "conv1.weights"),
        ("conv1", None),
        (None, "pool1"),
        (None, None),
        (None, None),
    ]


def test_the_chosen_layer_and_the_open_blob_belong_together(lenet):
    view = show(lenet)
    view.selection = "conv2"
    assert view.blob == "conv2.weights"
    view.blob = "pool1"  # Its bottom.
    assert view.selection == "conv2"
    view.blob = "ip1.bias"
    assert (view.selection, view.blob) == ("ip1", "ip1.bias")
    assert show(lenet, selection="pool2").blob == "pool2"


def test_activations_are_not_taken_for_filters():
    net = Net(
        param('layer { name: "x" type: "Input" top: "x" input_param { shape { dim: [64, 50, 5, 5] } } }'),
        TEST,
    )
    opened = show(net).answer_blob("x")
    assert opened["settings"]["arrange"] == "channels"
    assert {name for layout in opened["layouts"].values() for name in layout["names"][:2]} == {
        "item",
        "channel",
    }


def test_a_shape_that_may_hang_on_a_skipped_field_is_unknown(tmp_path):
    (path := tmp_path / "fork.prototxt").write_text(BRANCHED.replace("bias_term", "halve: 2 bias_term", 1))
    view = show(path)
    assert (blobs(view)["a"]["shape"], blobs(view)["b"]["shape"]) == (None, (2, 5))
    assert "on a skipped field" in repr(view)


@pytest.mark.parametrize(
    "layer", ['layers { name: "w" type: WARP }', 'layers { layer { name: "w" type: "WARP" } }']
)
def test_a_forks_layer_keeps_its_type_in_an_old_format(tmp_path, layer):
    (path := tmp_path / "fork.prototxt").write_text(layer)
    show(path).save(tmp_path / "fork.svg")
    assert "WARP (!)" in (tmp_path / "fork.svg").read_text(encoding="utf-8")


def test_a_picture_frames_the_chosen_layer_and_a_saved_one_has_the_open_blob():
    net = Net(param(BRANCHED), TEST)
    items = show(net, selection="b").drawing(small=False).items
    [frame] = [item for item in items if isinstance(item, Box) and item.edge == "accent"]
    words = [item for item in items if isinstance(item, Lettering)]
    inside = [w.text for w in words if 0 < w.x - frame.x < frame.width and 0 < w.y - frame.y < frame.height]
    assert inside[0] == "b"
    assert any("5 × 10, float32" in word.text for word in words)
    assert show(net, tab="table", selection="a").picture() != show(net, tab="table", selection="b").picture()


def test_a_notebook_s_picture_of_a_long_net_shows_the_part_with_the_chosen_layer():
    chain = "".join(f'layer {{ name: "l{i}" type: "TanH" bottom: "{i}" top: "{i + 1}" }}' for i in range(40))
    view = show(param('input: "0" input_shape { dim: 1 }' + chain), selection="l30")
    texts = {item.text for item in view.drawing(small=True).items if isinstance(item, Lettering)}
    assert "l30" in texts and "l0" not in texts
