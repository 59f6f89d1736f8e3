"""What one recording knows of blobs and their memories: the state in which it first met each."""

from __future__ import annotations

import weakref
from typing import Any

from caffeviz.reporting.client import FEED
from caffeviz.reporting.contents import ContentWatcher
from caffeviz.reporting.registry import BlobIdentity, MemoryIdentity
from caffeviz.trace.events import Label, Side
from caffeviz.trace.recorder import Recorder
from caffeviz.trace.states import BlobState


class Met:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder: Recorder = weakref.proxy(recorder)  # Which holds this, and should go when dropped.
        self._trace = recorder.trace
        self.prepared: dict[int, Label] = {}  # By memory: a label under which prepare() has no more to do.
        # These note the line that drops a memory. They also let the collector's releases be heard.
        self._drops: list[weakref.ref[Any]] = []
        self.contents = None if self._trace.light else ContentWatcher(self._recorder)
        if self.contents:
            recorder.watchers.append(self.contents)

    def prepare(self, identity: MemoryIdentity, side: Side | None, by_accessor: bool = False) -> None:
        """A side of a memory is about to be used; None if its values are not. Note whatever is new."""
        trace = self._trace
        if identity.id not in trace.memories:
            self._meet_memory(identity)
        if identity.label.blob_id not in trace.blobs and identity.user:
            self.meet_blob(identity.user, identity.user.state())
        if self.contents and self._recorder.watchers:  # A cut recording has none left.
            self.contents.before(identity, side, by_accessor)
        elif not trace.cut:
            self.prepared[identity.id] = identity.label

    def meet_blob(
        self, identity: BlobIdentity, state: tuple[BlobState, MemoryIdentity, MemoryIdentity] | None
    ) -> None:
        if state is None or identity.id in self._trace.blobs or self._trace.cut:
            return
        blob, data, diff = state
        self._meet_memory(data)
        self._meet_memory(diff)  # Before the blob, so that no interrupt leaves it without its memories.
        self._trace.blobs[identity.id] = blob
        if identity.made_at:
            self._recorder.extra_lines.add(identity.made_at)

    def _meet_memory(self, identity: MemoryIdentity) -> None:
        memory = identity.memory()
        if memory is None or identity.id in self._trace.memories or self._trace.cut:
            return
        self.meet_device(identity.device)
        self._trace.memories[identity.id] = identity.state()
        self._drops.append(weakref.ref(memory, identity.note_line))
        identity.describe()
        for allocation, _ in identity.places.values():
            self._recorder.meet(allocation.id)
        if self.contents:
            self.contents.meet(identity)

    def meet_device(self, device: Any) -> None:
        if self._trace.device != device.name:
            self._trace.device = device.name
            if device.name == "cuda":
                self._trace.card = device.description


def met_by(recorder: Recorder) -> Met:
    return recorder.attached.get(FEED.name) or recorder.attached.setdefault(FEED.name, Met(recorder))


def meet_blob(recorder: Recorder, blob: Any) -> None:
    """Have a blob in a trace as it is now, though no event may concern it."""
    met_by(recorder).meet_blob(blob._identity, blob._identity.state())
