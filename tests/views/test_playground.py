"""The playground from Python."""

import weakref

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

pytest.importorskip("anywidget")

from caffeviz import Blob, SyncedHead, playground, record
from caffeviz.views.playground.view import CALLS
from tests.views.player_helpers import truth


@settings(max_examples=20)
@given(st.lists(st.sampled_from(CALLS), max_size=10))
def test_the_written_code_does_what_the_clicks_did(calls):
    view = playground()
    for call in ["cpu_data()", *calls]:
        view.press(call)
    names = {}
    with record() as trace:
        exec(view.code, names)
    assert truth({"x": names["x"]}) == truth({"x": view.blob})
    assert [(e.line, str(e)) for e in trace.events] == [(e.line, str(e)) for e in view.trace.events]
    assert repr(trace.findings()) == repr(view.trace.findings())


def test_it_acts_on_the_given_blob_only_when_clicked():
    blob = Blob.from_array([1, 2], name="w")
    view = playground(blob)
    assert repr(view) == "Playground: no steps yet on w"
    assert blob.data_memory.head is SyncedHead.HEAD_AT_CPU
    view.press("mutable_gpu_data()[...] += 1")
    view.restart()
    assert blob.cpu_data().tolist() == [2, 3] and not view.trace.events


def test_it_follows_what_other_cells_do_between_clicks():
    view = playground()
    view.press("cpu_data()")
    view.blob.reshape(6)
    view.blob.mutable_gpu_data()[...] = 5
    view.press("cpu_data()")
    lane = view._steps[0].lane(0, view.step)
    assert [cell.values.tolist() for cell in lane.cells] == [[5] * 6] * 2


@pytest.mark.parametrize("name", ["a b", "class", "x\nimport os"])
def test_a_name_never_becomes_code(name):
    view = playground(Blob(1, name=name))
    view.press("gpu_data()")
    assert view.code.splitlines() == ["# blob is your blob of shape (1,)", "blob.gpu_data()"]


def test_refusals_leave_the_code_alone():
    view = playground()
    code = view.code
    with pytest.raises(RuntimeError, match="UNINITIALIZED"):
        view.press("update()")
    with pytest.raises(ValueError, match="no button"):
        view.press("reshape(9)")
    with pytest.raises(TypeError, match="needs a Blob"):
        playground([1, 2])
    assert view.code == code


def test_closing_lets_go_of_the_blob():
    view = playground(Blob(3))
    reference = weakref.ref(view.blob)
    view.press("gpu_data()")
    view.close()
    assert reference() is None
