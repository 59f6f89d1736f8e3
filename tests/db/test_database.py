import io
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from caffeviz.db import NEW, READ, WRITE, get_db, open_db
from caffeviz.proto import DataParameter, Datum
from tests.db.helpers import contents, files, fill, in_a_process
from tests.io.helpers import WRITTEN

lmdb = pytest.importorskip("lmdb")
PETS = {b"cat": b"1", b"fish": b"22"}
BIG = bytes(2**21)  # More than a new map holds.


@pytest.fixture
def pets(tmp_path):
    return fill(tmp_path / "pets", PETS)


@pytest.mark.parametrize("backend", ["lmdb", DataParameter.LMDB])
def test_caffes_interface(tmp_path, backend):
    db = get_db(backend)
    db.open(tmp_path / "db", NEW)
    transaction = db.new_transaction()
    transaction.put("fish", Datum(label=1))
    transaction.put(b"cat", b"first")
    assert len(db) == 0
    transaction.commit()
    db.close()
    db.open(tmp_path / "db", READ)
    cursor = db.new_cursor()
    assert (cursor.valid(), cursor.key(), cursor.value()) == (True, b"cat", b"first")
    cursor.next()
    assert (cursor.key(), Datum.FromString(cursor.value()).label) == (b"fish", 1)
    cursor.next()
    assert not cursor.valid()
    with pytest.raises(IndexError, match="past the last"):
        cursor.key()
    cursor.seek_to_first()
    assert cursor.key() == b"cat"
    db.close()
    for use in (cursor.value, cursor.next, cursor.seek_to_first, db.new_cursor, db.__len__):
        with pytest.raises(ValueError, match="closed"):
            use()


def test_lookup_and_seeking(pets):
    with open_db(pets / "data.mdb") as db, db.new_cursor() as cursor:
        assert (db["fish"], "cat" in db, "dog" in db) == (b"22", True, False)
        assert repr(db) == "<DB 'pets': LMDB, 2 records, mode 'read'>"
        assert (list(db.keys()), list(db.keys("d"))) == ([b"cat", b"fish"], [b"fish"])
        with pytest.raises(KeyError):
            db["dog"]
        for move, place, rest in [
            (cursor.seek, "dog", [b"fish"]),
            (cursor.seek, "zebra", []),
            (cursor.seek_to_index, 1, [b"fish"]),
            (cursor.seek_to_index, 2, []),
            (cursor.seek_to_index, 0, [b"cat", b"fish"]),
        ]:
            move(place)
            assert [key for key, _ in cursor.take(9)] == rest


KEYS = st.text("abc", min_size=1, max_size=2).map(str.encode)
COMMITS = st.dictionaries(KEYS, st.binary(max_size=2) | st.just(BIG), max_size=4)


@settings(max_examples=40)
@given(st.dictionaries(KEYS, st.binary(max_size=2)), st.lists(COMMITS, max_size=5))
def test_a_cursor_keeps_its_view_while_the_map_grows(tmp_path_factory, first, commits):
    path = fill(tmp_path_factory.mktemp("grow") / "db", first)
    with open_db(path) as reader:
        cursor, seen, model = reader.new_cursor(), [], dict(first)
        for records in commits:
            fill(path, records, WRITE)
            model |= records
            seen += cursor.take(1)
        assert seen + cursor.take(99) == sorted(first.items())
        assert list(reader) == sorted(model.items())
    shutil.rmtree(path)


def test_the_file_starts_small_in_the_format_that_caffe_reads(tmp_path):
    script = "open_db(sys.argv[1], 'new').close()"
    assert in_a_process("os.environ['LMDB_DEFAULT_LIB_VERSION'] = '1'\n" + script, tmp_path / "db") == 0
    content = (tmp_path / "db" / "data.mdb").read_bytes()
    assert len(content) <= 2**20
    assert content[16:24] == (WRITTEN / "gray_lmdb" / "data.mdb").read_bytes()[16:24]  # Magic and version.


@pytest.mark.parametrize("grown", [False, True])
def test_another_process_may_grow_the_map(pets, grown):
    fill(pets, {"y": BIG if grown else b""}, WRITE)
    script = "with open_db(sys.argv[1], 'write') as db, db.new_transaction() as t: t.put('z', bytes(2**23))"
    with open_db(pets) as db:
        cursor = db.new_cursor()
        assert in_a_process(script, pets) == 0
        assert len(db["z"]) == 2**23
        assert dict(cursor.take(2)) == PETS


def test_threads_share_a_database(pets):
    def work(i):
        fill(pets, {f"t{i}": BIG[: i * 2**16]}, WRITE)
        return contents(pets)[b"cat"]

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(16))) == {b"1"}
    assert len(contents(pets)) == 18


def test_opening_twice_and_closing_once(pets):
    first, second = open_db(pets), open_db(pets / ".." / "pets")
    first.close()
    assert dict(second) == PETS
    del second
    lmdb.open(str(pets)).close()  # Nothing of ours holds it any longer.


def test_reading_creates_and_changes_nothing(tmp_path):
    shutil.copytree(WRITTEN / "gray_lmdb", tmp_path / "db")
    before = files(tmp_path)
    with open_db(tmp_path / "db") as db:
        assert len(list(db)) == 12
        with pytest.raises(io.UnsupportedOperation, match="reading only"):
            db.new_transaction()
    for mode in (READ, WRITE):
        with pytest.raises(FileNotFoundError, match="typo"):
            open_db(tmp_path / "typo", mode)
    assert files(tmp_path) == before and not (tmp_path / "typo").exists()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_a_read_only_folder(pets):
    script = """
import lmdb, pathlib, tempfile, shutil
folder = pathlib.Path(shutil.copytree(sys.argv[1], tempfile.mkdtemp(), dirs_exist_ok=True))
for path in [folder, *folder.iterdir()]:
    path.chmod(0o555)
root = os.geteuid() == 0
if root:  # Root may write anywhere.
    os.setresuid(65534, 65534, 0)
try:
    db = open_db(folder)
    try:
        open_db(folder, "write")
    except PermissionError:
        sys.exit(40 + len(list(db)))
finally:
    if root:
        os.setresuid(0, 0, 0)
    folder.chmod(0o755)
    shutil.rmtree(folder)
"""
    assert in_a_process(script, pets) == 42


def test_only_commits_survive_a_killed_process(tmp_path):
    script = """
transaction = open_db(sys.argv[1], "new").new_transaction()
transaction.put("kept", b"1")
transaction.commit()
transaction.put("lost", b"2")
os.kill(os.getpid(), 9)
"""
    assert in_a_process(script, tmp_path / "db") != 0
    assert contents(tmp_path / "db") == {b"kept": b"1"}


@pytest.mark.parametrize("mode", [READ, WRITE])
@pytest.mark.parametrize("length", [0, 100, 4096, 8192, 100_000, -4096, -1, None])
def test_a_truncated_or_garbage_file_raises(tmp_path, mode, length):
    whole = (WRITTEN / "fashion_lmdb" / "data.mdb").read_bytes()
    content = b"garbage!" * 4096 if length is None else whole[:length]
    (tmp_path / "data.mdb").write_bytes(content)
    failures = []  # Kept, as a notebook keeps its last traceback.
    for _ in range(2):
        with pytest.raises(ValueError, match=r"truncated|not an LMDB") as failure:
            open_db(tmp_path, mode)
        failures.append(failure)
    assert (tmp_path / "data.mdb").read_bytes() == content
    assert contents(fill(tmp_path, PETS, overwrite=True)) == PETS


def test_leveldb_is_refused_by_name(tmp_path):
    shutil.copytree(WRITTEN / "color_leveldb", tmp_path / "db")
    before = files(tmp_path)
    for backend in ("leveldb", DataParameter.LEVELDB):
        with pytest.raises(ValueError, match="LevelDB"):
            get_db(backend)
    for options in ((READ,), (WRITE,), (NEW, True)):
        with pytest.raises(ValueError, match="LevelDB"):
            open_db(tmp_path / "db", *options)
    assert files(tmp_path) == before


def test_new_says_what_is_in_the_way(pets, tmp_path):
    with pytest.raises(FileExistsError, match="overwrite"):
        open_db(pets, NEW)
    with pytest.raises(FileNotFoundError, match="parent"):
        open_db(tmp_path / "no" / "db", NEW)
    with pytest.raises(ValueError, match="other files"):
        open_db(tmp_path, NEW, overwrite=True)
    assert contents(pets) == PETS


def test_named_databases_are_refused_by_name(tmp_path):
    with lmdb.open(str(tmp_path), max_dbs=2) as environment:
        for name in b"train", b"val":
            with environment.begin(environment.open_db(name), write=True) as transaction:
                transaction.put(b"0", b"x")
    for mode in READ, WRITE:
        with pytest.raises(ValueError, match=r"named sub-databases \('train', 'val'\)"):
            open_db(tmp_path, mode)


@pytest.mark.skipif(
    lmdb.__version__ < "3" or os.name == "nt", reason="needs lmdb 3, and not wine, to write it"
)
def test_the_format_of_lmdb_1(tmp_path, pets, monkeypatch):
    with (
        lmdb.open(str(tmp_path / "one"), lib_version=1) as environment,
        environment.begin(write=True) as writing,
    ):
        writing.put(b"a", b"1")
    assert contents(tmp_path / "one") == {b"a": b"1"}
    monkeypatch.setattr(lmdb, "__version__", "2.1.1")
    assert contents(pets) == PETS
    with pytest.raises(ValueError, match=r"LMDB 1\.0.*lmdb>=3"):
        open_db(tmp_path / "one")


RELABEL = """
with open_db(sys.argv[1], "write") as db:
    for _ in range(4):
        with db.new_transaction() as transaction:
            for key in list(db.keys()):
                transaction.put(key, b"new" * 200)
"""
MANY = {b"%03d" % i: b"old" * 200 for i in range(100)}


@pytest.mark.parametrize("existing", [False, True])
def test_a_built_database_protects_its_readers_from_writers(pets, existing):
    path = fill(pets if existing else pets.with_name("new"), MANY, overwrite=True)
    with open_db(path) as db:
        cursor = db.new_cursor()
        assert in_a_process(RELABEL, path) == 0
        assert dict(cursor.take(999)) == MANY


def test_a_reader_with_no_lock_file_is_told_of_a_writer(tmp_path):
    (fill(tmp_path / "db", MANY) / "lock.mdb").unlink()
    with open_db(tmp_path / "db") as db:
        cursor = db.new_cursor()
        assert in_a_process(RELABEL, tmp_path / "db") == 0
        with pytest.raises(RuntimeError, match="another process wrote"):
            cursor.take(999)
        assert {value for _, value in db} == {b"new" * 200}
