import os
import shutil
import tracemalloc

import numpy as np
import pytest

import caffeviz
from caffeviz import io
from caffeviz.cli import main
from caffeviz.db import compute_image_mean, convert_imageset, open_db, tools
from caffeviz.proto import Datum
from tests.db.helpers import contents, files, fill
from tests.io.helpers import EXPECTED, WRITTEN, assert_same_image

pytest.importorskip("lmdb")
pytest.importorskip("cv2")
IMAGES = WRITTEN / "images"
LIST = b"rgb.png 0\nwith space.png 100\ngrey.png -3\n"


@pytest.fixture
def convert(tmp_path):
    def run(listing=LIST, root=IMAGES, **options):
        (tmp_path / "list.txt").write_bytes(listing)
        convert_imageset(root, tmp_path / "list.txt", tmp_path / "db", **{"overwrite": True} | options)
        return contents(tmp_path / "db")

    return run


@pytest.mark.parametrize("name", ["color", "gray", "png", "jpg", "asis", "mixed", "resized"])
def test_caffes_own_command_lines(name, tmp_path, monkeypatch):
    expected = EXPECTED["databases"][f"{name}_lmdb"]
    monkeypatch.chdir(WRITTEN)
    assert main(["convert-imageset", *expected["written_by"].split()[1:-1], str(tmp_path / "db")]) == 0
    ours, caffes = contents(tmp_path / "db"), contents(f"{name}_lmdb")
    assert list(ours) == list(caffes)
    for (key, value), entry in zip(ours.items(), expected["records"], strict=True):
        datum = Datum.FromString(value)
        assert datum.label == entry["label"]
        assert sorted(field.name for field, _ in datum.ListFields()) == sorted(entry["fields"])
        if name == "asis" or (name == "color" and key.endswith(b".png")):
            assert value == caffes[key]
        array = entry.get("array") or entry["decoded"]["color"]["array"]
        assert_same_image(io.datum_to_array(datum, True), array, entry["key"])


@pytest.mark.parametrize(
    "listing",
    [
        b"\xef\xbb\xbf" + LIST.replace(b"\n", b"\r\n"),
        b"\n" + LIST.replace(b"\n", b"\n \t\n"),
        b"rgb.png\t0\r  with space.png   +100 \rgrey.png \t-3.0",
    ],
)
def test_a_list_as_people_save_it(convert, listing):
    assert convert(listing) == convert()
    assert list(convert()) == [b"00000000_rgb.png", b"00000001_with space.png", b"00000002_grey.png"]


def test_names_in_any_script_and_absolute_names(convert, tmp_path):
    path = shutil.copy(IMAGES / "rgb.png", tmp_path / os.fsdecode("猫 1.png".encode()))
    assert list(convert("猫 1.png 2".encode(), tmp_path)) == ["00000000_猫 1.png".encode()]
    assert len(convert(os.fsencode(path) + b" 2", "")) == 1


@pytest.mark.parametrize(
    ("listing", "options", "cause"),
    [
        (LIST + b"rgb.png\n", {}, "line 4: .*label.*'rgb.png'"),
        (b"rgb.png 1.5", {}, "line 1: .*whole-number"),
        (b"rgb.png,1", {}, "line 1: .*a space"),
        (b"rgb.png 4294967296", {}, "line 1: "),
        (b"x" * 600 + b" 1", {}, "line 1: .*limit"),
        (LIST.decode().encode("utf-16"), {}, "UTF-16"),
        (b"\n", {}, "lists no images"),
        ("café.png 1".encode("cp1252"), {}, "line 1: .*save the list as UTF-8"),
        (LIST + bytes(10**6), {}, "line 4: the limit for a line"),
        (b"\ncats/a.png 1\nb.png 1", {}, "all 2 were skipped.*line 2: .*images.cats/a.png"),
        (LIST + b"small.png 1", {"check_size": True}, r"line 4: .*\(3, 13, 17\)"),
        (LIST + b"small.png 1", {"check_size": True, "encoded": True}, r"line 4: .*\(3, 13, 17\)"),
        (LIST, {"resize_width": 9}, "both"),
        (LIST, {"encode_type": "doc"}, "'doc'"),
        (LIST, {"backend": "leveldb"}, "LevelDB"),
    ],
    ids=range(15),
)
def test_a_failed_conversion_changes_nothing(convert, tmp_path, monkeypatch, listing, options, cause):
    monkeypatch.setattr(tools, "COMMIT_BYTES", 1)
    with pytest.raises(ValueError, match=cause):
        convert(listing, **options)
    assert [path.name for path in tmp_path.iterdir()] == ["list.txt"]
    before = files(fill(tmp_path / "db", {"old": b"1"}))
    with pytest.raises(ValueError, match=cause):
        convert(listing, **options)
    assert files(tmp_path / "db") == before


@pytest.mark.skipif(os.name == "nt", reason="needs a sparse file")
def test_a_list_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "list.txt").open("wb") as file:
        file.truncate(3 * 10**9)
    with pytest.raises(ValueError, match="2 GiB"):
        convert_imageset(IMAGES, tmp_path / "list.txt", tmp_path / "db")


def test_unreadable_files_are_counted_and_located(convert):
    with pytest.warns(UserWarning, match=r"(?s)skipped 2 of 5.*line 1: .*images.gone\.png.*line 2: .*decode"):
        assert next(iter(convert(b"gone.png 1\nlist.txt 1\n" + LIST))) == b"00000002_rgb.png"


def test_shuffling_keeps_labels_with_images_and_follows_the_seed(convert):
    listing = (IMAGES / "list.txt").read_bytes()
    plain, mixed = convert(listing), convert(listing, shuffle=True, seed=1)
    assert list(plain) != list(mixed) == list(convert(listing, shuffle=True, seed=1))
    assert {key[9:]: value for key, value in plain.items()} == {
        key[9:]: value for key, value in mixed.items()
    }
    orders = []
    for _ in range(2):
        caffeviz.set_random_seed(5)
        orders.append(list(convert(listing, shuffle=True)))
    assert orders[0] == orders[1]


def test_the_command_takes_caffes_flag_spellings_and_fails_in_one_line(tmp_path, capsys):
    flags = ["-gray=true", "--shuffle=false", "-resize_height", "4", "--resize-width=5", "--backend=lmdb"]
    command = ["convert-imageset", *flags, str(IMAGES), str(IMAGES / "list_mixed.txt"), str(tmp_path / "db")]
    assert main(command) == 0
    output = capsys.readouterr()
    assert "Wrote 4 images" in output.out and "missing.png" in output.err
    assert compute_image_mean(tmp_path / "db").shape == (1, 4, 5)
    assert main(command) == 1
    assert capsys.readouterr().err.count("\n") == 1
    assert main([*command, "--overwrite"]) == 0


@pytest.mark.parametrize(("db", "mean"), [("fashion_lmdb", "mean"), ("color_lmdb", "mean_color")])
def test_the_mean_file_has_caffes_bytes(db, mean, tmp_path, capsys):
    assert main(["compute-image-mean", "--backend=lmdb", str(WRITTEN / db), str(tmp_path / "mean")]) == 0
    assert (tmp_path / "mean").read_bytes() == (WRITTEN / f"{mean}.binaryproto").read_bytes()
    assert "mean_value channel [0]: " in capsys.readouterr().out


@pytest.mark.parametrize("name", ["float_lmdb", "png_lmdb"])
def test_the_mean_of_float_and_encoded_records(name, capsys):
    arrays = [io.datum_to_array(Datum.FromString(value)) for value in contents(WRITTEN / name).values()]
    mean = compute_image_mean(WRITTEN / name, progress=True)
    np.testing.assert_allclose(mean, np.mean(arrays, axis=0, dtype=float), rtol=1e-6)
    assert "100%" in capsys.readouterr().err


def test_no_mean(tmp_path):
    with pytest.raises(ValueError, match="empty"):
        compute_image_mean(fill(tmp_path / "db", {}))
    with pytest.raises(ValueError, match="shape"):
        compute_image_mean(WRITTEN / "mixed_lmdb", tmp_path / "mean")
    assert not (tmp_path / "mean").exists()
    path = shutil.copytree(WRITTEN / "gray_lmdb", tmp_path / "gray")
    with pytest.raises(ValueError, match="database itself"):
        compute_image_mean(path, path / "data.mdb")


def test_the_mean_of_many_bright_images_is_exact(tmp_path):
    value = io.array_to_datum(np.full((1, 1, 1), 255, np.uint8), 0).SerializeToString()
    assert compute_image_mean(fill(tmp_path / "db", {f"{i}": value for i in range(70_000)})) == 255


def test_memory_does_not_grow_with_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(tools, "COMMIT_BYTES", 2**18)
    monkeypatch.setattr(tools, "_cores", lambda: 1)

    def peak(count):
        (tmp_path / "list.txt").write_bytes(b"rgb.png 1\n" * count)
        tracemalloc.start()
        try:
            convert_imageset(IMAGES, tmp_path / "list.txt", tmp_path / "db", overwrite=True)
            compute_image_mean(tmp_path / "db")
            with open_db(tmp_path / "db") as db:
                assert sum(1 for _ in db) == sum(len(labels) for _, labels in db.batches(64)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # Of two runs, at most one pays for a resize of one of the interpreter's own tables.
    assert peak(600) * 1.5 > min(peak(4000), peak(4000))


def test_a_mean_that_cannot_be_saved_is_refused_before_any_record_is_read(tmp_path):
    db = fill(tmp_path / "db", {b"a": b"no Datum"})
    with pytest.raises(FileNotFoundError, match="does not exist"):
        compute_image_mean(db, tmp_path / "absent" / "mean.binaryproto")
    with pytest.raises(IsADirectoryError, match="is a folder"):
        compute_image_mean(db, tmp_path)
