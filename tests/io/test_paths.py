"""Drafts that killed writers leave, and paths that begin with a tilde or are a file's content."""

import errno
import os
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from caffeviz import TEST, Net, SGDSolver, io, load, pycaffe
from caffeviz.db import compute_image_mean, convert_imageset
from caffeviz.proto import NetParameter
from caffeviz.util import atomic
from tests.db.helpers import in_a_process
from tests.io.helpers import WRITTEN

KILLED = """
from caffeviz.util import atomic
os.fsync = lambda descriptor: os._exit(9)
atomic.write_bytes(sys.argv[1], bytes(10**6))
"""


def test_the_next_save_in_a_folder_removes_what_a_killed_one_left(tmp_path):
    atomic.write_bytes(tmp_path / "first", b"old")
    live = atomic.Draft(tmp_path)
    live.path.write_bytes(b"under way")
    assert in_a_process(KILLED, tmp_path / "first") == 9
    (tmp_path / ".caffeviz-0123456789ab.tmp").mkdir()  # Killed before it could claim this.
    assert len(list(tmp_path.iterdir())) == 4
    atomic.write_bytes(tmp_path / "second", b"")
    assert live.path.read_bytes() == b"under way"
    live.discard()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"first": b"old", "second": b""}


def test_saving_where_there_are_no_locks(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    live = atomic.Draft(tmp_path)
    atomic.write_bytes(tmp_path / "file", b"new")
    assert set(tmp_path.iterdir()) == {tmp_path / "file", live.path.parent}


def test_saves_at_once_spare_each_others_drafts(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda i: atomic.write_bytes(tmp_path / str(i), b"%d" % i), range(300)))
    assert sorted(int(path.read_bytes()) for path in tmp_path.iterdir()) == list(range(300))


@pytest.mark.skipif(os.name == "nt", reason="an open file cannot be removed")
def test_a_draft_that_its_maker_claims_in_the_middle_of_a_sweep_stays(tmp_path, monkeypatch):
    draft, rmtree, claims = tmp_path / ".caffeviz-0123456789ab.tmp", shutil.rmtree, []

    def overtaken(path, **options):
        monkeypatch.setattr(shutil, "rmtree", rmtree)
        (draft / "claim").unlink()
        claims.append(atomic._claim(draft))

    draft.mkdir()
    monkeypatch.setattr(shutil, "rmtree", overtaken)
    atomic.sweep(tmp_path)
    with claims[0]:
        assert (draft / "claim").exists()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (tmp_path / "private").touch(0o600)
    atomic.write_bytes(tmp_path / "private", b"new")
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    pytest.importorskip("lmdb")
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    shutil.copy(WRITTEN / "images" / "rgb.png", tmp_path)
    (tmp_path / "list.txt").write_bytes(b"rgb.png 1")
    convert_imageset("~", "~/list.txt", "~/db")
    mean = compute_image_mean("~/db", "~/mean.binaryproto")
    io.write_proto_to_text_file(load("~/mean.binaryproto").to_proto(), "~/mean.txt")
    assert (load("~/mean.binaryproto").data == mean).all() and len(load("~/db")) == 1
    assert set(os.listdir(tmp_path)) == {"rgb.png", "list.txt", "db", "mean.binaryproto", "mean.txt"}


@pytest.mark.parametrize(
    "content", [b"\n\0\xff" * 999, 'layer {\n name: "a" }\n' * 99], ids=["binary", "text"]
)
def test_content_in_place_of_a_path_is_not_quoted(content):
    param = NetParameter(input=["x"], input_shape=[{"dim": [1]}])
    net = Net(param, TEST)
    readers = [
        load,
        Net,
        SGDSolver,
        net.copy_from,
        io.read_net_params_from_binary_file,
        pycaffe.io.load_image,
    ]
    for function in [*readers, net.save]:
        with pytest.raises(TypeError, match=r"^give the file's path, not [\d,]+ \w+ of its content$"):
            function(content)
    with pytest.raises(ValueError, match=r"^phase must be .{,160}weights=.{,20}$"):
        Net(param, content)
