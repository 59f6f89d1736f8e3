"""The CUDA and BLAS functions that Caffe calls, after its syncedmem.cpp and math_functions.cpp and .cu."""

import re

from caffeviz.head import SyncedHead
from caffeviz.trace.events import Access, Call, Side
from caffeviz.views.player.steps import State

# The BLAS routines behind a math function, without their prefix and type letter.
_BLAS = {name: [name] for name in ("gemm", "gemv", "axpy", "axpby", "scal", "dot", "asum")}
_BLAS |= {"scale": ["copy", "scal"], "strided_dot": ["dot"]}
_VECTOR_MATH = {
    name: name.title() for name in ("add", "sub", "mul", "div", "sqr", "sqrt", "exp", "abs", "powx")
}
_VECTOR_MATH["log"] = "Ln"
_KERNELS = {*_VECTOR_MATH, "add_scalar", "set", "sign", "sgnbit"} - {"sqr"}
_CURAND = {"rng_uniform": "curandGenerateUniform", "rng_gaussian": "curandGenerateNormal"}
NONE = "no CUDA call"


def access_calls(access: Access, before: State) -> str:
    on_device, presence, calls = access.side == "gpu", getattr(before, access.side), []
    if access.action == "adopt":
        return NONE if presence != "owned" else free_call(access.side, before)
    if presence == "absent":
        calls.append("cudaMalloc" if on_device else "cudaMallocHost" if before.pinned else "malloc")
    if access.action == "push":
        calls.append("cudaMemcpyAsync")
    elif access.copied:
        calls.append("cudaMemcpy")
    elif access.old is SyncedHead.UNINITIALIZED:
        calls.append("cudaMemset" if on_device else "memset")
    return ", ".join(calls) or NONE


def math_calls(call: Call, way: str) -> str:
    """Empty where Caffe runs a plain loop, or lacks the function. ``way`` is that of the call's copy."""
    name = re.sub(r"^caffe_([cg]pu_)?", "", call.name)
    on_device, double = call.side == "gpu", call.dtype == "float64"
    letter = "d" if double else "s"
    if name in ("copy", "memcpy"):
        return "" if not way else "memcpy" if way == "h2h" and name == "copy" else "cudaMemcpy"
    if name == "memset" or (name == "set" and call.args.get("alpha") == 0):
        return "cudaMemset" if on_device else "memset"
    if not on_device:
        if name in _VECTOR_MATH:
            return f"v{letter}{_VECTOR_MATH[name]}"
        return ", ".join(f"cblas_{letter}{routine}" for routine in _BLAS.get(name, ()))
    if name in _KERNELS:
        return f"{name}_kernel"
    if name in _CURAND:
        return "curandGenerate" if call.dtype == "uint32" else _CURAND[name] + ("Double" if double else "")
    routines = ["scal", "axpy"] if name == "axpby" else _BLAS.get(name, [])
    return ", ".join(f"cublas{letter.upper()}{routine}" for routine in routines)


def free_call(side: Side, before: State) -> str:
    return "cudaFree" if side == "gpu" else "cudaFreeHost" if before.pinned else "free"
