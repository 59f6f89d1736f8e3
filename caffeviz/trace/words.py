"""A framework's own words for what its trace shows. They are stored with the trace, as templates like ``$name``.

| key                              | replaces                               | may use                  |
|----------------------------------|----------------------------------------|--------------------------|
| ``advice.KIND.CAUSE``            | a finding's fix                        | ``$name``, ``$line``     |
| ``advice.hidden_wait.CAUSE``     | the same, in ``analysis/hidden_waits.py``, which this key turns on | |
| ``subject.hidden_wait.CAUSE``    | what that finding says makes the host wait |                      |
| ``caption.access``               | the player's caption of an accessor    | ``$copies``, ``$head`` |
| ``caption.copy.CAUSE``           | the player's sentence on a copy        | ``$size``, ``$source``, ``$target`` |
| ``caption.kernel.NAME``          | nothing: it says what a kernel is for  |                          |
| ``native.copy.DIRECTION.HOW``    | the native call; HOW is ``blocking`` or ``async`` |               |
| ``native.kernel.NAME``           | the native call                        |                          |
| ``title.framework``              | "CUDA", in front of a native call     |                          |
| ``title.kernels``                | "kernels", in front of a line's kernels |                        |
| ``title.mark``, ``title.wait``, ``title.synchronize.TARGET`` | how the call is spelled |             |

CAUSE is a copy's cause or a kernel's name; for a race it is ``host`` or ``stream``, whichever came too early.
A key may leave out its last parts, and then stands for all of them. What has no key gets neutral words.
"""

from __future__ import annotations

from collections.abc import Sequence
from string import Template
from typing import TYPE_CHECKING

from caffeviz.trace.events import Operand

if TYPE_CHECKING:
    from caffeviz.trace.trace import Trace


def word(trace: Trace, operands: Sequence[Operand], key: str, neutral: str = "", **values: object) -> str:
    """What the framework that holds these operands says. With none, the first framework in the trace speaks."""
    buffer = trace.buffers.get(operands[-1].buffer) if operands else None
    words = trace.words.get(buffer.client if buffer else next(iter(trace.words), ""), {})
    while key and key not in words:
        key = key.rpartition(".")[0]
    return Template(words.get(key, neutral)).safe_substitute(values)
