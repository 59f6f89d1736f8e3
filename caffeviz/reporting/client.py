"""The feed of Blobs and device arrays, and their own words."""

import os

import numpy as np

from caffeviz.trace.feed import Feed
from caffeviz.trace.sites import PACKAGE

FEED = Feed(
    "caffeviz",
    {
        "advice.pageable_copy": (
            "Copy from or to page-locked memory, which caffeviz.pinned(array) makes; make it once and reuse it"
        ),
        "advice.pageable_copy.async_gpu_push": (
            "Call set_mode_gpu() before the blob's first host access, which pins it"
        ),
        "advice.stream_race.host": "Call that stream's synchronize() first",
        "advice.stream_race.stream": (
            "Take event = $stream.record() after line $line, and have this stream wait_event(event) first"
        ),
        "title.framework": "Caffe",
        "title.kernels": "array code",
        "native.kernel": "a kernel of its own",
    },
)

for _folder in ("device", "math", "reporting"):
    FEED.plumbing(PACKAGE + _folder)
FEED.plumbing(os.path.dirname(np.__file__))
