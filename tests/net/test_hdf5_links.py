"""HDF5Data on files whose values lie in other files."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.net.helpers import build, layer

h5py = pytest.importorskip("h5py")

ROWS = np.arange(1, 13, dtype="f").reshape(4, 3)


def read(folder):
    (folder / "list.txt").write_text("all.h5", encoding="utf-8")
    options = f'hdf5_data_param {{ source: "{(folder / "list.txt").as_posix()}" batch_size: 4 }}'
    return build(layer("HDF5Data", "", "data", options)).forward()["data"]


def write(folder, source, name):
    with h5py.File(folder / "part.h5", "w") as file:
        file["x"] = file["data"] = ROWS
    with h5py.File(folder / "all.h5", "w") as file:
        file["x"] = ROWS
        layout = h5py.VirtualLayout(ROWS.shape, "f")
        layout[:] = h5py.VirtualSource(source, name, shape=ROWS.shape)
        file.create_virtual_dataset("data", layout)


@pytest.mark.parametrize(
    ("source", "name"), [("part.h5", "x"), ("part.h5", "data"), ("/moved/part.h5", "x"), (".", "x")]
)
def test_a_virtual_dataset_is_read(tmp_path, source, name):
    write(tmp_path, source, name)
    assert_array_equal(read(tmp_path), ROWS)


def test_an_external_link_is_followed(tmp_path):
    write(tmp_path, ".", "x")
    with h5py.File(tmp_path / "all.h5", "w") as file:
        file["data"] = h5py.ExternalLink("part.h5", "x")
    assert_array_equal(read(tmp_path), ROWS)
    (tmp_path / "part.h5").unlink()
    with pytest.raises(ValueError, match=r"link to x in the file part\.h5"):
        read(tmp_path)


@pytest.mark.parametrize(
    ("source", "name", "cause"),
    [("gone.h5", "x", "gone.h5"), ("10%%.h5", "x", "10%.h5"), ("part.h5", "y", "no array 'y'")],
)
def test_a_lost_source_is_not_read_as_zeros(tmp_path, source, name, cause):
    write(tmp_path, source, name)
    with pytest.raises(ValueError, match=cause):
        read(tmp_path)
