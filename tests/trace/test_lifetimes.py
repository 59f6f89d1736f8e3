"""The garbage collector and interrupts act at any moment; a recording must not mind."""

import gc
import itertools
import json
import sys
from pathlib import Path

import numpy as np
import pytest

import caffeviz
from caffeviz import Blob, record
from caffeviz.math import caffe_scal
from caffeviz.trace.storage import fill, to_document

PACKAGE = str(Path(caffeviz.__file__).parent)


def used_blob(name):
    blob = Blob.from_array([1, 2], name=name)
    blob.gpu_data()
    return blob


@pytest.mark.parametrize("met", [False, True])
def test_a_blob_in_a_reference_cycle_is_freed_only_in_a_trace_that_met_it(met, tmp_path):
    with record():
        cycle = [used_blob("old")]
    cycle.append(cycle)
    with record() as trace:
        if met:
            cycle[0].cpu_data()
        del cycle
        gc.collect()
    assert [event.kind for event in trace.events] == ["access", "free", "free"] * met
    trace.save(tmp_path / "trace.json")
    assert caffeviz.load(tmp_path / "trace.json") == trace


def test_no_python_code_runs_when_an_unrecorded_blob_is_dropped():
    """Python would swallow a Ctrl-C that landed there."""
    ran, tracer = [], sys.gettrace()
    with record():
        blob = used_blob("x")
        kept = blob.data, blob.gpu_data() * 2
    sys.settrace(lambda frame, *_: ran.append(frame.f_code.co_qualname))
    del blob, kept
    sys.settrace(tracer)
    assert ran == []


def test_a_blobs_release_is_on_the_line_that_drops_it():
    with record() as trace:
        blob = used_blob("x")
        del blob  # here
        used_blob("y")
    lines = [trace.sources[__file__][e.line] for e in trace.events if (e.kind, e.blob) == ("free", "x")]
    assert [line[-4:] for line in lines] == ["here"] * 2


def test_a_hook_hears_of_a_release_before_it_is_removed():
    blob, heard = used_blob("x"), []
    with caffeviz.add_hook(heard.append):
        del blob
    assert [(event.kind, event.side) for event in heard] == [("free", "cpu"), ("free", "gpu")]


def test_a_call_on_bytes_that_two_blobs_hold_names_the_blob_that_gave_them():
    batch, top = Blob.from_array(np.ones(2), name="batch"), Blob(2, name="top")
    top.set_cpu_data(batch.mutable_cpu_data())
    with record() as trace:
        for blob in (top, batch, top):
            caffe_scal(2, 2, blob.mutable_cpu_data())
    assert [call.blobs for call in trace.calls] == [("top",), ("batch",), ("top",)]


@pytest.mark.filterwarnings(
    "ignore::pytest.PytestUnraisableExceptionWarning"
)  # From noting a dropped blob's line.
def test_an_interrupt_at_any_call_leaves_a_usable_blob_and_a_trace_that_loads():
    def interrupt(frame, event, _):
        if frame.f_code.co_filename.startswith(PACKAGE) and next(calls) == stop:
            raise KeyboardInterrupt

    for stop in itertools.count():  # noqa: B007
        blob, calls, tracer = Blob(2), itertools.count(), sys.gettrace()
        with record() as trace:
            sys.settrace(interrupt)
            try:
                blob.reshape(3)
                blob.mutable_cpu_data(), blob.gpu_data()
                break
            except KeyboardInterrupt:
                pass
            finally:
                sys.settrace(tracer)
        assert (
            fill(caffeviz.Trace(), json.loads(json.dumps(to_document(trace)))) == trace
            and not trace.findings()
        )
        assert blob.cpu_data().shape == blob.gpu_diff().shape == blob.shape
    assert stop > 20
