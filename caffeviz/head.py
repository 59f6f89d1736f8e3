"""The four states of a SyncedMemory. They stand apart because traces name them too."""

import enum


class SyncedHead(enum.IntEnum):
    """Which side holds the newest values. The numbers are Caffe's."""

    UNINITIALIZED = 0
    HEAD_AT_CPU = 1
    HEAD_AT_GPU = 2
    SYNCED = 3

    def is_current(self, side: str) -> bool:
        """Whether that side, "cpu" or "gpu", can be read without a copy."""
        return self is SYNCED or self is (HEAD_AT_CPU if side == "cpu" else HEAD_AT_GPU)

    def __repr__(self) -> str:
        return self.name

    __str__ = __repr__


UNINITIALIZED, HEAD_AT_CPU, HEAD_AT_GPU, SYNCED = SyncedHead
