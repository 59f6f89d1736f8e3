"""Caffe's math functions under Caffe's names, with its argument order.

A buffer is a contiguous array of any shape, taken as flat and written in place; it may be longer than the
call needs. ``caffe_gpu_*`` take device arrays and the others host arrays. A buffer that does not fit is
refused, never copied. Transposes are booleans, and reductions return their result.
"""

from caffeviz.math import blas, elementwise, memory, random
from caffeviz.math.checked import both_sides, expose
from caffeviz.math.elementwise import binary, unary

caffe_cpu_gemm, caffe_gpu_gemm = both_sides(blas.gemm, "caffe_cpu_gemm")
caffe_cpu_gemv, caffe_gpu_gemv = both_sides(blas.gemv, "caffe_cpu_gemv")
caffe_axpy, caffe_gpu_axpy = both_sides(blas.axpy, "caffe_axpy")
caffe_cpu_axpby, caffe_gpu_axpby = both_sides(blas.axpby, "caffe_cpu_axpby")
caffe_scal, caffe_gpu_scal = both_sides(blas.scal, "caffe_scal")
caffe_cpu_dot, caffe_gpu_dot = both_sides(blas.dot, "caffe_cpu_dot")
caffe_cpu_strided_dot, caffe_gpu_strided_dot = both_sides(blas.strided_dot, "caffe_cpu_strided_dot")
caffe_cpu_asum, caffe_gpu_asum = both_sides(blas.asum, "caffe_cpu_asum")

caffe_set, caffe_gpu_set = both_sides(memory.set_, "caffe_set")
caffe_memset, caffe_gpu_memset = both_sides(memory.memset, "caffe_memset")
caffe_copy = expose(memory.copy, "caffe_copy", None)
caffe_gpu_memcpy = expose(memory.memcpy, "caffe_gpu_memcpy", None)

caffe_add, caffe_gpu_add = both_sides(binary("add", "+"), "caffe_add")
caffe_sub, caffe_gpu_sub = both_sides(binary("subtract", "-"), "caffe_sub")
caffe_mul, caffe_gpu_mul = both_sides(binary("multiply", "*"), "caffe_mul")
caffe_div, caffe_gpu_div = both_sides(binary("true_divide", "/"), "caffe_div")
caffe_sqr, caffe_gpu_sqr = both_sides(unary("square", "a * a"), "caffe_sqr")
caffe_sqrt, caffe_gpu_sqrt = both_sides(unary("sqrt", "sqrt(a)"), "caffe_sqrt")
caffe_exp, caffe_gpu_exp = both_sides(unary("exp", "exp(a)"), "caffe_exp")
caffe_log, caffe_gpu_log = both_sides(unary("log", "log(a)"), "caffe_log")
caffe_abs, caffe_gpu_abs = both_sides(unary("absolute", "abs(a)"), "caffe_abs")
caffe_cpu_fabs, caffe_gpu_fabs = both_sides(unary("absolute", "abs(a)"), "caffe_cpu_fabs")
caffe_cpu_sgnbit, caffe_gpu_sgnbit = both_sides(unary("signbit", "signbit(a)"), "caffe_cpu_sgnbit")
caffe_cpu_sign, caffe_gpu_sign = both_sides(elementwise.sign, "caffe_cpu_sign")
caffe_cpu_scale, caffe_gpu_scale = both_sides(elementwise.scale, "caffe_cpu_scale")
caffe_add_scalar, caffe_gpu_add_scalar = both_sides(elementwise.add_scalar, "caffe_add_scalar")
caffe_powx, caffe_gpu_powx = both_sides(elementwise.powx, "caffe_powx")
caffe_cpu_hamming_distance, caffe_gpu_hamming_distance = both_sides(
    elementwise.hamming_distance, "caffe_cpu_hamming_distance"
)
caffe_nextafter = elementwise.caffe_nextafter

caffe_rng_rand = expose(random.rng_rand, "caffe_rng_rand", "cpu")
caffe_rng_uniform, caffe_gpu_rng_uniform = random.caffe_rng_uniform, random.caffe_gpu_rng_uniform
caffe_rng_gaussian, caffe_gpu_rng_gaussian = both_sides(random.rng_gaussian, "caffe_rng_gaussian")
caffe_rng_bernoulli, caffe_gpu_rng_bernoulli = both_sides(random.rng_bernoulli, "caffe_rng_bernoulli")

__all__ = [name for name in dir() if name.startswith("caffe_")]
