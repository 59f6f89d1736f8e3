"""Replays what was recorded from real Caffe."""

import json

import numpy as np
import pytest

import caffeviz
from caffeviz import Blob, Stream, Trace, math, record, to_device, to_host
from caffeviz.device import host_values
from caffeviz.proto import BlobProto
from caffeviz.trace.storage import fill, to_document
from tests.core.helpers import recorded

REFUSALS = (ValueError, IndexError, RuntimeError)


def perform(step, blobs, dtype):
    """Carry out one step and return what it read, if anything."""
    op, blob, other = step["op"], blobs.get(step.get("blob")), blobs.get(step.get("other"))
    if op == "new":
        blobs[step["blob"]] = Blob(step["shape"], dtype=dtype, name=step["blob"])
    elif op == "set_mode":
        getattr(caffeviz, "set_mode_" + step["mode"])()
    elif op in ("set_cpu_data", "set_gpu_data"):
        with caffeviz.trace.paused():
            outside = (to_device if "gpu" in op else to_host)(np.array(step["values"], dtype))
        getattr(blob, op)(outside)
    elif op.endswith(("pu_data", "pu_diff")):
        array = getattr(blob, op)()
        seen = host_values(array).ravel().tolist()
        if "write" in step:
            with caffeviz.trace.paused():  # The recorded program wrote with a kernel.
                values = caffeviz.array_module(array).asarray(step["write"], dtype)
            array[...] = values.reshape(array.shape)
        return seen
    elif op == "copy_from":
        blob.copy_from(other, step["copy_diff"], step["reshape"])
    elif op == "async_gpu_push":
        stream = Stream()
        blob.data_memory.async_gpu_push(stream)
        stream.synchronize()
    elif op == "proto_round_trip":
        wire = other.to_proto(step["write_diff"]).SerializeToString()
        blob.from_proto(BlobProto.FromString(wire), step["reshape"])
    else:
        return getattr(blob, op)(
            *[other] * bool(other), *[step[k] for k in ("shape", "factor", "index") if k in step]
        )
    return None


def heads(blobs):
    return {name: [b.data_memory.head.name, b.diff_memory.head.name] for name, b in blobs.items()}


@pytest.mark.parametrize("scenario", recorded("sync-scenarios.jsonl.gz"), ids=lambda s: s["name"])
def test_sync_scenario(scenario):
    blobs = {}
    with record() as whole:
        for number, step in enumerate(scenario["steps"]):
            expect = step["expect"]
            if expect.get("error"):
                before = blobs[step["blob"]].shape, heads(blobs)[step["blob"]]
                with pytest.raises(REFUSALS):
                    perform(step, blobs, scenario["dtype"])
                assert (blobs[step["blob"]].shape, heads(blobs)[step["blob"]]) == before
                break
            with record() as trace:
                result = perform(step, blobs, scenario["dtype"])
            calls = [
                [c.side, c.name.split("_")[-1], c.args["n"]] for c in trace.calls if c.name != "caffe_copy"
            ]
            seen = {
                "heads": heads(blobs),
                "copies": [[c.direction, c.nbytes] for c in trace.copies if c.direction in ("h2d", "d2h")],
                "blas": calls,
                "shape": list(blobs[step["blob"]].shape) if "blob" in step else None,
            }
            seen |= {key: result for key in ("values", "result") if key in expect}
            assert seen == expect, f"step {number}: {step['op']}"
    # No scenario keeps an array or races a push, and each of them must survive storage.
    assert not {"stale_write", "unsynchronized_push"} & {finding.kind for finding in whole.findings()}
    assert fill(Trace(), json.loads(json.dumps(to_document(whole)))) == whole


def test_math_cases(side):
    for number, case in enumerate(recorded("math-cases.jsonl.gz")):
        dtype, stem = np.dtype(case["dtype"]), case["fn"].removeprefix("caffe_").removeprefix("cpu_")
        getattr(caffeviz, "set_mode_" + side.name)()
        function = getattr(math, case["fn"]) if stem in ("copy", "nextafter") else getattr(side, stem)
        args, expected = [], {}
        for index, arg in enumerate(case["args"]):
            if isinstance(arg, dict) and "array" in arg:
                expected[index] = arg["array"]
                arg = side.array([float(value) for value in arg["array"]], dtype)
            elif isinstance(arg, dict):
                arg = args[arg["same_as"]]
            elif isinstance(arg, float | str):
                arg = dtype.type(arg)
            args.append(arg)
        for index, after in case["after"].items():
            expected |= {i: after for i in expected if args[i] is args[int(index)]}
        result = function(*args)  # Where Caffe aborts, at n = 0, nothing changes.
        tolerance = 0 if stem in ("nextafter", "hamming_distance") else 1e-5 if dtype == "float32" else 1e-12
        close = {"rtol": tolerance, "atol": tolerance, "err_msg": f"case {number}: {case['fn']}"}
        for index, after in expected.items():
            np.testing.assert_allclose(
                host_values(args[index]), np.array([float(v) for v in after], dtype), **close
            )
        if case["returns"] is None:
            assert result is None
        else:
            np.testing.assert_allclose(result, float(case["returns"]), **close)
