"""The Python halves of the profiler's view and of the explainer."""

from importlib.resources import files

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("anywidget")

from caffeviz import profile_gemm, record, show
from caffeviz.math import caffe_cpu_gemm
from caffeviz.profiling import Gemm
from caffeviz.profiling.records import TRANSPOSES
from caffeviz.util.text import duration
from caffeviz.views.gemm.layout import calls, matrices, used_offsets
from tests.profiling.helpers import cpu_profile, multiply

gemms = st.builds(Gemm, *[st.integers(1, 7)] * 3, st.sampled_from(TRANSPOSES), st.just("float64"))


def product(gemm):
    a, b, c = (np.random.default_rng(index).random(count) for index, count in enumerate(gemm.counts))
    caffe_cpu_gemm(*gemm.flags, gemm.m, gemm.n, gemm.k, 1.0, a, b, 0.0, c)
    return a, b, c


@given(gemms)
def test_the_lit_offsets_are_those_that_blas_uses(gemm):
    a, b, c = product(gemm)
    for i, j in np.ndindex(gemm.m, gemm.n):
        left, right, (result,) = used_offsets(gemm, i, j)
        assert len(left) == len(right) == gemm.k
        assert c[result] == pytest.approx((a[list(left)] * b[list(right)]).sum())


@given(gemms)
def test_the_printed_cublas_call_gives_the_row_major_product(gemm):
    """Carry the call out as a column-major library would."""
    buffers = dict(zip("ABC", product(gemm), strict=True))
    args = [arg.rpartition("=")[2] for arg in calls(gemm)[1].rstrip(")").split(", ")]
    _, first_op, second_op, m, n, k, _, first, first_ld, second, second_ld, _, _, ldc = args

    def read(name, ld, op="OP_N"):
        matrix = buffers[name].reshape(int(ld), -1, order="F")
        return matrix.T if op == "OP_T" else matrix

    left, right = read(first, first_ld, first_op), read(second, second_ld, second_op)
    assert (*left.shape, right.shape[1]) == (int(m), int(k), int(n))
    np.testing.assert_allclose(np.einsum("ip,pj->ij", left, right), read("C", ldc))
    swapped = matrices(gemm)[1].transposed()
    assert left[-1, 0] == buffers["B"][swapped.offset(gemm.n - 1, 0)]


def test_explainer_text():
    assert repr(show(Gemm(3, 5, 4, "NT"), cell=(2, 1))).splitlines() == [
        "gemm: C = A Bᵀ with M = 3, N = 5, K = 4, float32",
        "  A is stored as 3 × 4, lda = 4",
        "  B is stored as 5 × 4, ldb = 4",
        "  C is stored as 3 × 5, ldc = 5",
        "  row 2, column 1: C[11] = sum of A[8 + p] × B[4 + p] for p = 0 to 3",
        "  row-major: cblas_sgemm(RowMajor, NoTrans, Trans, M=3, N=5, K=4, alpha, A, lda=4, B, ldb=4, "
        "beta, C, ldc=5)",
        "  column-major, as Cᵀ = B Aᵀ: cublasSgemm(handle, OP_T, OP_N, N=5, M=3, K=4, alpha, B, ldb=4, "
        "A, lda=4, beta, C, ldc=5)",
    ]


@pytest.mark.parametrize("size", [(1, 1, 1), (64, 500, 784), (2**31 - 1,) * 3])
def test_explainer_pictures(size, tmp_path):
    view = show(Gemm(*size, "TN"))
    view.save(tmp_path / "gemm.svg")
    assert f"lda = {size[0]}" in (tmp_path / "gemm.svg").read_text("utf-8")


def test_bad_options_are_refused():
    with pytest.raises(IndexError, match="3 × 5"):
        show(Gemm(3, 5, 4), cell=(3, 0))
    with pytest.raises(ValueError, match="row and a column"):
        show(Gemm(3, 5, 4), cell=7)
    with pytest.raises(ValueError, match="'NT'"):
        Gemm(3, 5, 4, True)
    with pytest.raises(IndexError, match="4 rows"):
        show(cpu_profile(), row=4)
    with pytest.raises(ValueError, match="with_card"):
        show(cpu_profile(), card="T4")
    with pytest.raises(TypeError, match="'colour'"):
        show(cpu_profile(), colour="red")


def test_the_chosen_card_and_row_are_readable():
    profile = cpu_profile().with_card("T4")
    view = show(profile, card="h100", row=-1)
    assert (view.card, view.selected) == ("H100", profile.with_card("H100").rows[-1])
    assert "H100" in repr(view)
    view.card = "T4"
    assert view.profile is profile


def svg_of(view, folder):
    view.save(folder / "profile.svg")
    return (folder / "profile.svg").read_text("utf-8")


def traced():
    with record() as trace:
        multiply("gpu", 2, 3, 4)
        multiply("cpu", 1, 1, 1)
    return trace


@pytest.mark.parametrize(
    "make",
    [
        lambda: cpu_profile().with_card("T4"),
        lambda: cpu_profile([1]),
        lambda: profile_gemm([1, 10**6], dtype=["float16", "float64"], sides="gpu", card="T4"),
        lambda: profile_gemm([2, 4], dtype="all", transposes="all", methods="all", repeats=1, card="T4"),
        lambda: profile_gemm(traced(), repeats=1),
        lambda: profile_gemm(traced(), repeats=1, sides="cpu"),
    ],
    ids=["usual", "cpu", "model", "many", "trace", "trace-cpu"],
)
def test_pictures_keep_the_tab_and_say_what_is_modelled(make, tmp_path):
    profile = make()
    view = show(profile, resident=len(profile.rows) > 8)
    titles = {
        "speed": "gemm time" if profile.uses else "Speed by size",
        "roofline": "Roofline",
        "table": "of roof",
    }
    for view.tab in titles:
        picture = svg_of(view, tmp_path)
        assert ("modelled" in picture) == (profile.gpu_source == "modelled")
        assert [tab for tab, title in titles.items() if title in picture] == [view.tab]
    view.explain = True
    assert f"M={view.selected.gemm.m}," in svg_of(view, tmp_path)


def test_the_tables_picture_follows_the_switch_and_the_selected_row(tmp_path):
    view = show(cpu_profile(range(1000, 1030)).with_card("T4"), tab="table", row=-1)
    times = {resident: duration(view.selected.seconds(resident)) for resident in (False, True)}
    for view.resident in times:
        picture = svg_of(view, tmp_path).replace("\xa0", " ")
        assert times[view.resident] in picture and times[not view.resident] not in picture
        assert "rows 20 to 59 of 60" in picture


@pytest.mark.parametrize(("row", "dtype"), [(0, "float32"), (3, "float64")])
def test_the_picture_marks_the_crossover_of_the_selected_row_and_says_whose_it_is(tmp_path, row, dtype):
    view = show(str(files("caffeviz.course") / "data" / "h100_profile.json"), row=row)
    picture = svg_of(view, tmp_path)
    assert f"crossover, n ≈ {view.profile.crossover(dtype=dtype)}" in picture
    assert f"in {dtype} NN" in picture
