"""What crosses between host and device in GPU mode: the prefetched batches, and nothing that Caffe leaves."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal, assert_equal

import caffeviz
from caffeviz import TRAIN, record
from caffeviz.proto import Datum
from tests.net.cases import FORCE, FORWARD_ONLY, MEMORY, NETS, UNFORCED, write_files
from tests.net.helpers import build, data_layer, dense, layer, randomise, solver_for, write_db
from tests.net.test_data import IMAGES


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_db(tmp_path_factory.mktemp("prefetch") / "db", IMAGES)


def crossings(trace):
    return [(copy.direction, copy.nbytes) for copy in trace.copies if copy.direction != "d2d"]


@given(st.lists(st.booleans(), min_size=1, max_size=8), st.integers(1, 7))
def test_the_batches_are_the_same_whenever_the_mode_changes(source, on_gpu, batch):
    text = data_layer(source, batch, "crop_size: 4 mirror: true") + layer("Dropout", "data", "data")
    runs = []
    for modes in [False] * len(on_gpu), on_gpu:
        caffeviz.reset()
        net = build(text, phase=TRAIN)
        runs.append([])
        for gpu in modes:
            (caffeviz.set_mode_gpu if gpu else caffeviz.set_mode_cpu)()
            runs[-1].append(net.forward())
    assert_equal(*runs)


def test_batches_may_differ_in_size(tmp_path):
    caffeviz.set_mode_gpu()
    images = [IMAGES[0, :, :2], IMAGES[1], IMAGES[2, :, :4]]
    net = build(data_layer(write_db(tmp_path / "db", images), 1), layer("ReLU", "data"))
    for image in images * 3:
        assert_array_equal(net.forward()["y"][0], image)


def test_a_bad_record_fails_the_pass_that_needs_it(tmp_path, mode):
    net = build(
        data_layer(write_db(tmp_path / "db", [*IMAGES[:2], Datum(data=b"no image", encoded=True)]), 1)
    )
    assert [net.forward()["label"] for _ in range(2)] == [0, 1]
    with pytest.raises(ValueError, match=r"layer 'data'.*00000002"):
        net.forward()


def test_training_pushes_pinned_batches_on_a_stream_and_gives_no_finding(source):
    caffeviz.set_mode_gpu()
    solver = solver_for(
        data_layer(source), dense("data", "scores", 5), layer("SoftmaxWithLoss", "scores label")
    )
    with record() as first:
        solver.step(6)
    with record() as steady:
        solver.step(12)
    assert not first.findings() and not steady.findings()
    assert crossings(steady) == [("h2d", IMAGES[:2].size * 4), ("h2d", 8), ("d2h", 4)] * 12
    assert all(copy.pinned and not copy.blocking for copy in steady.copies if copy.direction == "h2d")


@pytest.mark.parametrize("name", NETS | UNFORCED)
def test_a_steady_pass_moves_only_scalars(name):
    caffeviz.set_mode_gpu()
    net = randomise(build(FORCE, (NETS | UNFORCED)[name], phase=TRAIN))
    net.forward_backward()
    with record(light=True) as trace:
        net.forward_backward()
    losses = np.count_nonzero(list(net.blob_loss_weights.values()))
    assert len(crossings(trace)) <= 2 * losses  # A loss, and perhaps a count of labels.
    assert all(nbytes <= 8 for _, nbytes in crossings(trace))


@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("name", ["memory", "hdf5", "images"])
def test_the_other_data_layers_only_upload_and_give_no_finding(name, in_place, tmp_path):
    caffeviz.set_mode_gpu()
    write_files(tmp_path)
    rest = layer("TanH", "data", "data" if in_place else "t") + dense("data" if in_place else "t", "y", 6)
    net = build(FORWARD_ONLY[name], rest, layer("SoftmaxWithLoss", "y label", "loss"), folder=tmp_path)
    if name == "memory":
        net.layers[0].reset(*MEMORY)
    with record() as trace:
        for _ in range(12):
            net.forward_backward()
    assert {nbytes for direction, nbytes in crossings(trace) if direction == "d2h"} == {4}
    assert not trace.findings()


def test_a_program_can_read_and_change_the_batch_between_passes(source):
    caffeviz.set_mode_gpu()
    net = build(data_layer(source, 1), layer("ReLU", "data"))
    with record() as trace:
        for image in IMAGES:
            net.forward()
            assert_array_equal(net.blobs["data"].data[0], image)
            net.blobs["data"].data[...] = -1
    assert not {finding.kind for finding in trace.findings()} & {"stream_race", "unsynchronized_push"}
