"""The workloads that time a gemm, its copies and the machine's ceilings, on the host or on a device."""

import functools
import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from caffeviz.device import Array, Device
from caffeviz.math import caffe_axpy, caffe_gpu_axpy, caffe_gpu_gemm
from caffeviz.profiling.blas import HostBlas
from caffeviz.profiling.methods import gemm_arguments, host_work, matrices
from caffeviz.profiling.plan import Case, operand_counts
from caffeviz.profiling.records import BLAS_TYPES, Gemm, Roof, Row
from caffeviz.profiling.timer import Workload, time_workloads


def _values(count: int, dtype: str) -> np.ndarray:
    """Ordinary numbers around zero. Zeros would flatter a chip whose power limits its clock."""
    return np.resize(np.random.default_rng(0).standard_normal(min(count, 65521)).astype(dtype), count)


class HostBench:
    """Holds one A, B and C for each precision; smaller shapes use their beginnings."""

    side = "cpu"
    stream_bytes = 64 << 20  # Of each of axpy's two vectors: together, more than most caches hold.
    probe_sizes = (768, 1536, 3072)

    def __init__(self, blas: HostBlas) -> None:
        self.blas = blas
        self.buffers: dict[str, list[Array]] = {}

    def allocate(self, shapes: Iterable[Gemm]) -> None:
        self.buffers = {}  # Let the old ones go first.
        for dtype, counts in operand_counts(shapes).items():
            self.buffers[dtype] = [self.filled(count, dtype) for count in counts]

    def filled(self, count: int, dtype: str) -> Array:
        return _values(count, dtype)

    def operands(self, gemm: Gemm) -> list[Array]:
        return [buffer[:count] for buffer, count in zip(self.buffers[gemm.dtype], gemm.counts, strict=True)]

    def compute(self, case: Case) -> Workload:
        work = host_work(case.method, case.gemm, *self.operands(case.gemm))
        return Workload(work, setting=functools.partial(self.blas.limited, case.threads))

    def transfers(self, gemm: Gemm) -> list[Workload]:
        return []

    def axpy(self, x: Array, y: Array) -> Workload:
        return Workload(functools.partial(caffe_axpy, x.size, 0.5, x, y))

    def rows(self, cases: Sequence[Case], repeats: int) -> list[Row]:
        """Time the cases."""
        self.allocate(case.gemm for case in cases)
        groups = [[self.compute(case), *self.transfers(case.gemm)] for case in cases]
        # The bar depends on the work and not on the clock, so that a notebook's output is the same each time.
        slow = self.side == "cpu" and sum(case.gemm.flops for case in cases) * repeats > 1e12
        timings = iter(
            time_workloads([workload for group in groups for workload in group], repeats, progress=slow)
        )
        rows = []
        for (gemm, side, method, threads), group in zip(cases, groups, strict=True):
            compute, *copies = itertools.islice(timings, len(group))
            upload, download = copies or (None, None)
            rows.append(Row(gemm, side, "measured", compute, upload, download, method, threads))
        return rows

    def roofs(self, rows: Sequence[Row]) -> list[Roof]:
        """The best speed seen in each precision, under the bandwidth of a long axpy."""
        bandwidth = self._bandwidth()
        roofs = []
        for dtype in dict.fromkeys(row.gemm.dtype for row in rows):
            seen = [row.gemm.flops / row.compute.low for row in rows if row.gemm.dtype == dtype]
            roofs.append(Roof(self.side, "measured", dtype, max(self._peak(dtype), *seen), bandwidth))
        return roofs

    def _bandwidth(self) -> float:
        self.allocate([])
        workload = self.axpy(*(self.filled(self.stream_bytes // 4, "float32") for _ in "xy"))
        return (
            3 * self.stream_bytes / min(workload.run() for _ in range(6))
        )  # It reads x and y, and writes y.

    def _peak(self, dtype: str) -> float:
        """The speed of a square gemm that is large for this machine."""
        speeds = []
        for size in self.probe_sizes:
            gemm = Gemm(size, size, size, dtype=dtype)
            self.allocate([gemm])
            workload = self.compute(Case(gemm, self.side))
            seconds = min(workload.run() for _ in range(4))
            speeds.append(gemm.flops / seconds)
            if seconds > 0.002:
                break
        return max(speeds)


class DeviceBench(HostBench):
    """The same on a CUDA device, timed by its events. Copies use pinned memory, as Caffe's do."""

    side = "gpu"
    stream_bytes = 256 << 20
    probe_sizes = (1024, 2048, 4096)

    def __init__(self, device: Device) -> None:
        self.device = device
        self.staging = np.empty(0, np.uint8)
        self.spare: Array = None

    def rows(self, cases: Sequence[Case], repeats: int) -> list[Row]:
        largest = max(max(*case.gemm.inputs, case.gemm.output) for case in cases)
        self.staging = self.device.host_zeros(largest, pinned=True)
        self.spare = self.device.kernels.zeros(largest, np.uint8)
        return super().rows(cases, repeats)

    def filled(self, count: int, dtype: str) -> Array:
        kernels = self.device.kernels
        raw = kernels.resize(kernels.asarray(_values(min(count, 65521), dtype)), count)
        return self.device.wrap(raw)

    def compute(self, case: Case) -> Workload:
        gemm, operands = case.gemm, self.operands(case.gemm)
        if gemm.dtype in BLAS_TYPES:
            work = functools.partial(caffe_gpu_gemm, *gemm_arguments(gemm, *operands))
        else:  # Caffe has no float16, so CuPy asks cuBLAS for it.
            a, b, c = matrices(gemm, *map(self.device.unwrap, operands))
            work = functools.partial(self.device.kernels.matmul, a, b, out=c)
        return Workload(work, self.device.stopwatch)

    def transfers(self, gemm: Gemm) -> list[Workload]:
        # Both directions copy bytes to and from one spare buffer, which leaves the operands' values alone.
        *inputs, output = [(self.spare[:size], self.staging[:size]) for size in (*gemm.inputs, gemm.output)]

        def upload() -> None:
            for target, source in inputs:
                self.device.upload(target, source)

        download = functools.partial(self.device.download, output[1], output[0])
        return [Workload(upload, self.device.stopwatch), Workload(download, self.device.stopwatch)]

    def axpy(self, x: Array, y: Array) -> Workload:
        return Workload(functools.partial(caffe_gpu_axpy, x.size, 0.5, x, y), self.device.stopwatch)
