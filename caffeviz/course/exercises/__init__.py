"""The checks of the course's exercises. Each works out the wanted result in numpy, and holds no solution."""

from caffeviz.course.exercises import blobs, files, gemm, memory, nets, scenarios, speedup, timing

__all__ = ["blobs", "files", "gemm", "memory", "nets", "scenarios", "speedup", "timing"]
