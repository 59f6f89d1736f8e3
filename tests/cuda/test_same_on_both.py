"""A net, and random programs with streams, events, slices and dropped arrays, do the same on both devices."""

from random import Random

from hypothesis import given, settings
from hypothesis import strategies as st

import caffeviz
from caffeviz.course.standins import sample_lenet
from caffeviz.device import host_values
from caffeviz.device.choice import using_device

START = """
import numpy as np
from caffeviz import *
from caffeviz.math import caffe_gpu_axpy
streams, seen, blob = [current_stream(), Stream(), Stream()], [], Blob.from_array(np.ones(4, "f"))
a, b, c = [to_device(np.full(4, value, "f")) for value in (1, 2, 3)]
xp, done = array_module(a), [stream.record() for stream in streams]
blob.gpu_data()
def host(value): return np.arange(value, value + 8, dtype="f")
"""
# Each runs on the stream s. {x} and {y} become a, b or c, which always have four values.
MAKING = [
    "{x} = to_device(host({n})){part}",
    "{x} = to_device(host({n}), stream=s){part}",
    "{x} = to_device(pinned(host({n})), stream=s){part}",
    "{x} = to_device(pinned(host({n})), stream=s, out=xp.empty(8, 'f')){part}",
    "{x} = xp.full(8, {n}, 'f'){part}",
]
KEEPING = "seen.append(({y} + {n}) + {x})"
OTHERS = [
    "{x} = {y}[::-1]",
    "{x} = {y} + {n}",
    "{x} = ({x} + {n}) + {y}",
    "{x} += {y}",
    "{x}[:2] = {y}[2:]",
    "t = {y}.copy(); caffe_gpu_axpy(4, {n}, {x}.copy(), t); {x} = t; del t",
    "seen.append(to_host({y}))",
    "seen.append(to_host({y}, stream=s))",
    "blob.mutable_gpu_data()[...] = {y}",
    "{x} = blob.gpu_data() + {y}",
    "blob.data[0] += {n}",
    "seen.append(blob.cpu_data().copy())",
    "blob = Blob.from_array(host({n})[:4])",
    "s.synchronize()",
    "done[{other}].synchronize()",
    "s.wait_event(done[{other}])",
    "synchronize()",
]


def program_from(seed):
    """The source, and whether each step waits for the last that used the same memory, and for no other."""
    random, lines = Random(seed), []
    careful, streams = random.random() < 0.7, random.sample(range(3), random.randint(2, 3))
    memory, last_use = {name: name for name in ("a", "b", "c", "blob")}, {}
    # Few kinds of step, so that many programs never make the host wait.
    kinds = [random.choice(MAKING), KEEPING, *random.sample(MAKING + OTHERS, random.randint(1, 6))]
    for at in range(16):
        step, stream, other = random.choice(kinds), random.choice(streams), random.choice(streams)
        x, y = random.choices("abc", k=2)
        target, _, rest = step.partition(" = ") if step.startswith("{x} = ") else ("", "", step)
        used = {memory[name] for text, name in (("{x}", x), ("{y}", y), ("blob", "blob")) if text in rest}
        for before in sorted({last_use[each] for each in used if each in last_use}) if careful else ():
            lines.append(f"streams[{stream}].wait_event(after_{before})")
        part = random.choice(["[:4]", "[2:6]", "[::2]"])
        code = step.format(x=x, y=y, n=at + 4, part=part, other=other)
        head = f"s = streams[{stream}];" if "stream=s" in step else f"with streams[{stream}] as s:"
        lines.append(f"{head} {code}; done[{stream}] = after_{at} = s.record()")
        if target or "{x} = t" in step:
            memory[x] = memory[y] if "[::-1]" in step else at
            used.add(memory[x])
        last_use.update(dict.fromkeys(used, at))
    lines += [f"streams[{stream}].synchronize()" for stream in random.sample(range(3), 3)]
    return "\n".join(lines), careful


def facts_of(trace):
    """The events without their times, and with streams, marks and buffers numbered as they first appear."""
    numbers = {0: 0}

    def numbered(thing, *fields):
        return [numbers.setdefault(getattr(thing, field, 0), len(numbers)) for field in fields]

    return [
        (
            [
                getattr(event, field, None)
                for field in ("kind", "line", "name", "nbytes", "blocking", "pinned")
            ],
            numbered(event, "memory", "buffer", "stream", "mark"),
            [
                (*numbered(each, "buffer"), each.side, each.start, each.end, each.reads, each.writes)
                for each in getattr(event, "operands", ())
            ],
        )
        for event in trace.events
    ]


def run(device, source):
    names = {}
    with using_device(device):
        exec(START, names)
        with caffeviz.record() as trace:
            exec(compile(source, "<program>", "exec"), names)
    arrays = [names["a"], names["b"], names["c"], names["blob"].peek(), *names["seen"]]
    values = [host_values(array).tolist() for array in arrays]
    names.clear()
    assert trace.device in (device, "")
    return values, facts_of(trace), [(each.kind, each.line, each.events) for each in trace.findings()]


@settings(max_examples=250)
@given(st.integers(0, 1 << 32).map(program_from))
def test_values_events_and_findings_are_equal(cupy, program):
    source, careful = program
    cupy.get_default_memory_pool().free_all_blocks()  # With no blocks to spare, a freed one is soon reused.
    values, events, findings = run("simulated", source)
    cuda_values, cuda_events, cuda_findings = run("cuda", source)
    assert cuda_events == events
    races, cuda_races = (
        [each for each in of if each[0] == "stream_race"] for of in (findings, cuda_findings)
    )
    assert cuda_races == races and not (careful and races)
    if not races:  # After a race the values are anybody's guess, and so are the findings that rest on them.
        assert cuda_values == values and cuda_findings == findings


def test_a_net_gives_equal_events_and_findings():
    def passes(device):
        with using_device(device):
            caffeviz.set_mode_gpu()
            net = sample_lenet(batch_size=2)
            with caffeviz.record() as trace:
                for _ in range(2):
                    net.forward_loss()
                    net.backward()
                caffeviz.synchronize()
        return facts_of(trace), [each.kind for each in trace.findings()]

    assert passes("cuda") == passes("simulated")
