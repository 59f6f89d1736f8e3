"""The companion notebook names all that is public, in the headers' order, and runs what it describes."""

import ast
import re

import pytest

from caffeviz import Blob, SyncedMemory, io, math
from tests.course.helpers import LESSONS

CELLS = LESSONS["R_caffe_headers"]["cells"]

HEADERS = {  # The public names of BVLC Caffe 1.0's headers, in the order of their first declarations.
    "blob.hpp": """Blob Reshape ReshapeLike shape_string shape num_axes count CanonicalAxisIndex num channels
        height width LegacyShape offset CopyFrom data_at diff_at data diff cpu_data set_cpu_data gpu_shape
        gpu_data set_gpu_data cpu_diff gpu_diff mutable_cpu_data mutable_gpu_data mutable_cpu_diff
        mutable_gpu_diff Update FromProto ToProto asum_data asum_diff sumsq_data sumsq_diff scale_data
        scale_diff ShareData ShareDiff ShapeEquals""",
    "syncedmem.hpp": """CaffeMallocHost CaffeFreeHost SyncedMemory cpu_data set_cpu_data gpu_data set_gpu_data
        mutable_cpu_data mutable_gpu_data SyncedHead head size async_gpu_push""",
    "math_functions.hpp": """cpu_gemm cpu_gemv axpy cpu_axpby copy set memset add_scalar scal sqr sqrt add sub
        mul div powx rng_rand nextafter rng_uniform rng_gaussian rng_bernoulli exp log abs cpu_dot
        cpu_strided_dot cpu_asum cpu_sign cpu_sgnbit cpu_fabs cpu_scale gpu_gemm gpu_gemv gpu_axpy gpu_axpby
        gpu_memcpy gpu_set gpu_memset gpu_add_scalar gpu_scal gpu_add gpu_sub gpu_mul gpu_div gpu_abs gpu_exp
        gpu_log gpu_powx gpu_sqrt gpu_rng_uniform gpu_rng_gaussian gpu_rng_bernoulli gpu_dot gpu_asum
        gpu_sign gpu_sgnbit gpu_fabs gpu_scale""",
    "io.hpp": """MakeTempDir MakeTempFilename ReadProtoFromTextFile ReadProtoFromTextFileOrDie
        WriteProtoToTextFile ReadProtoFromBinaryFile ReadProtoFromBinaryFileOrDie WriteProtoToBinaryFile
        ReadFileToDatum ReadImageToDatum DecodeDatumNative DecodeDatum ReadImageToCVMat
        DecodeDatumToCVMatNative DecodeDatumToCVMat CVMatToDatum""",
    "db.hpp": """Mode Cursor SeekToFirst Next key value valid Transaction Put Commit DB Open Close NewCursor
        NewTransaction GetDB""",
}


def section(title):
    """Its tables' rows, as lists of columns, and the names that its code uses."""
    rows, used, inside = [], set(), False
    for cell in CELLS:
        if heading := re.match(r"## (.*)", cell["source"]):
            inside = heading[1] == title
        if inside and cell["cell_type"] == "code":
            nodes = ast.walk(ast.parse(cell["source"]))
            used |= {getattr(node, "attr", getattr(node, "id", "")) for node in nodes}
        elif inside:
            rows += [line.split("|")[1:-1] for line in cell["source"].splitlines() if line.startswith("| `")]
    return rows, used


def names_in(*texts):
    return re.findall(r"`(\w+)[^`]*`", " ".join(texts))


def members(kind):
    return {name for name in dir(kind) if not name.startswith("_")}


def public_names(header):
    if header == "db.hpp":
        pytest.importorskip("lmdb")
        from caffeviz import db

        return {*db.__all__, *members(db.DB), *members(db.Cursor), *members(db.Transaction)}
    classes = {"blob.hpp": Blob, "syncedmem.hpp": SyncedMemory}
    return members(classes[header]) if header in classes else {*(io if header == "io.hpp" else math).__all__}


@pytest.mark.parametrize("header", HEADERS)
def test_it_follows_the_header_in_order(header):
    prefix = "caffe_" if header == "math_functions.hpp" else ""
    declared = [prefix + name for name in HEADERS[header].split()]
    listed = names_in(*[row[0] for row in section(header)[0]])
    assert [name for name in listed if name in declared] == declared


@pytest.mark.parametrize("header", HEADERS)
def test_each_public_name_is_described_and_run_or_else_listed_as_ours(header):
    rows, used = section(header)
    described = set(names_in(*[column for row in rows for column in row[:-1]]))
    ours = set(names_in(*[row[1] for row in section("Beyond these headers")[0]]))
    assert public_names(header) - (described & used) - ours == set()
