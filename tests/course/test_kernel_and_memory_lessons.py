"""The exercises of lessons 13 and 14: other right answers pass, and mistakes fail with their cause."""

import numpy as np
import pytest

import caffeviz
from caffeviz import record, to_device, to_host
from caffeviz.course import judge
from caffeviz.course.deep import backward, forward
from tests.course.helpers import ANSWERS, define

OTHER_ANSWERS = {
    "largest_batch": """
def largest_batch(peak_at, capacity):
    return 8 + int((capacity - peak_at(8)) / ((peak_at(8) - peak_at(4)) / 4))
""",
    "scale_shift_relu": """
def scale_shift_relu(x, scale, shift):
    for start in range(0, len(x), 5):
        x[start : start + 5] = (x[start : start + 5] * scale + shift).clip(0, None)
""",
    "accumulate": """
def accumulate(gradient, batch):
    total = None
    for part in np.array_split(batch, -(-len(batch) // 8)):
        mean = gradient(part)
        total = mean * len(part) if total is None else total + mean * len(part)
    return total / len(batch)
""",
    "backprop": """
def keep_all(x, dy, depth):
    inputs = [x]
    for _ in range(depth - 1):
        inputs.append(forward(inputs[-1]))
    for layer in reversed(range(depth)):
        dy = backward(inputs[layer], dy)
    return dy

def backprop(x, dy, depth):
    step, kept = int(np.sqrt(depth)), []
    for layer in range(depth):
        if layer % step == 0:
            kept.append(x)
        x = forward(x)
    for checkpoint in reversed(kept):
        dy = keep_all(checkpoint, dy, step)
    return dy
""",
    "momentum_step": """
@fuse
def update(w, v, g, rate):
    v[...] = 0.9 * v + g
    np.subtract(w, rate * v, out=w)

def momentum_step(weights, velocities, gradients, rate):
    for arrays in zip(weights, velocities, gradients):
        update(*arrays, rate)
""",
    "layer_norm": """
def layer_norm(x, gain, bias):
    scale = 1 / np.sqrt(x.var(1) + 1e-5)
    return fuse(lambda x, mean, scale: (x - mean) * scale * gain + bias)(x, x.mean(1)[:, None], scale[:, None])
""",
    "fast_attention": """
def fast_attention(q, k, v):
    scores = np.einsum("id,jd->ij", q.astype("f2"), k.astype("f2"), optimize=True)
    scores = fuse(lambda s, top: np.exp(s / 8 - top / 8))(scores, scores.max(1)[:, None])
    scores /= scores.sum(1)[:, None]
    return scores.dot(v.astype("f2")).astype(np.float32)
""",
}

MISTAKES = [  # The exercise, text of its solution, what a student writes, and words of the verdict.
    ("largest_batch", "(capacity - fixed) // each", "round((capacity - fixed) / each)", "round down"),
    ("largest_batch", "(capacity - fixed)", "capacity", "no room for the fixed part"),
    ("largest_batch", "(capacity - fixed) // each", "capacity * 8 // peak_at(8)", "fixed part grow"),
    ("largest_batch", "peak_at(2)", "peak_at(64)", "1 to 8 pictures"),
    ("scale_shift_relu", "x *= scale", "x = x * scale", "in place"),
    ("scale_shift_relu", "x *= scale", "x[...] = x * scale", "The device holds"),
    ("scale_shift_relu", ", out=x", "", "negative values"),
    ("scale_shift_relu", "x *= scale", "x.set(x.get() * scale.get())", "transfers"),
    ("accumulate", " * (len(part) / len(batch))", "", "sum of the parts"),
    ("accumulate", "(len(part) / len(batch))", "(1 / -(-len(batch) // 8))", "smaller last part"),
    ("accumulate", "8", "16", "The device holds"),
    ("accumulate", "8", "2", "would do"),
    ("accumulate", "return total", "return total.get()", "should be a device array"),
    ("backprop", "round(depth**0.5)", "1", "The device holds"),
    ("backprop", "round(depth**0.5)", "depth", "The device holds"),
    ("backprop", "backward(inputs.pop(),", "backward(forward(inputs.pop()),", "needs the input"),
    ("backprop", ".pop()", ".pop(0)", "from the first layer"),
    ("backprop", "range(stretch - 1)", "range(stretch)", "called backward 20 times"),
    ("backprop", "x = forward(x)", "x = [forward(x), forward(x)][0]", "would do"),
    ("momentum_step", "@fuse", "", "would do"),
    ("momentum_step", "velocity *= 0.9", "velocity = velocity * 0.9", "in place"),
    ("momentum_step", "rate * velocity", "rate * (velocity - gradient) / 0.9", "old velocity"),
    ("layer_norm", "@fuse", "", "would do"),
    ("layer_norm", "np.sqrt", "", "not by its root"),
    ("layer_norm", "return (x - mean)", "x -= mean; return x", "changed x"),
    ("layer_norm", "(x - mean)", "(x - x.mean())", "mean cannot be fused"),
    ("fast_attention", "np.float16", "np.float32", "would do"),
    ("fast_attention", "(scores - largest)", "scores", "inf or nan"),
    ("fast_attention", " / 8", " / 7", "off by"),
    ("fast_attention", "@fuse", "", "would do"),
]


@pytest.mark.parametrize("name", OTHER_ANSWERS)
def test_a_right_answer_in_another_style_passes(name):
    verdict = judge(define(name, OTHER_ANSWERS[name]), seed=1)
    assert verdict, verdict.message


@pytest.mark.parametrize("name", OTHER_ANSWERS)
def test_nonsense_fails_without_a_traceback(name):
    for result in [None, "text", [[1], [1, 2]], np.full(2, np.nan), caffeviz.Blob(2), to_device([1])]:
        assert judge(lambda *_, result=result: result, name, seed=1).status == "failed", result


@pytest.mark.parametrize(("name", "right", "wrong", "words"), MISTAKES)
def test_a_mistake_fails_with_its_cause(name, right, wrong, words):
    source = ANSWERS[name][1]
    assert right in source
    verdict = judge(define(name, source.replace(right, wrong)), seed=1)
    assert verdict.status == "failed"
    assert words in verdict.message.partition("Hint: ")[0]


def test_backward_is_the_gradient_of_forward_at_twice_its_price():
    x, dy, nudge = to_device(np.random.default_rng(0).standard_normal((3, 5)))
    with record() as trace:
        y, dx = forward(x), backward(x, dy)
    change = to_host((forward(x + 1e-6 * nudge) - y) @ dy) / 1e-6
    assert change == pytest.approx(to_host(dx @ nudge), rel=1e-4)
    one, two = (span.flops for span in trace.timeline("T4").spans if span.lane == "compute")
    assert two / one == pytest.approx(2, rel=0.01)
    with pytest.raises(TypeError, match="needs device arrays"):
        forward(np.ones(3, np.float32))
