"""Damaged pages raise, and sound ones never do."""

import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from caffeviz.db import open_db
from tests.db.helpers import contents, fill, in_a_process

lmdb = pytest.importorskip("lmdb")

# Long keys make a deep tree of few records; the values run from empty to several pages.
DEEP = {b"%03d" % i + b"k" * 400: bytes(9 * i) for i in range(400)}

FUZZ = """
import pathlib, random
data = pathlib.Path(sys.argv[1], "data.mdb")
whole, dice, refusals = data.read_bytes(), random.Random(0), 0
for trial in range(200):
    damaged, at = bytearray(whole), dice.randrange(2, len(whole) // 4096) * 4096
    at, size = dice.choice([(at, 4096), (at + 2048, 2048), (at + dice.randrange(32), 2), (at, len(whole) - at)])
    damaged[at : at + size] = dice.choice([bytes, dice.randbytes])(size)
    data.write_bytes(damaged)
    data.with_name("lock.mdb").unlink(missing_ok=True)
    try:
        with open_db(data.parent, "read" if trial % 8 else "write") as db:
            if db.mode == "write":
                with db.new_transaction() as transaction:
                    transaction.put(b"%03d" % dice.randrange(400), b"new")
            b"200" in db, list(db)
    except ValueError as error:
        refusals += "corrupted" in str(error)
sys.exit(42 if refusals > 30 else 1)
"""


def test_damage_never_kills_the_process(tmp_path):
    assert in_a_process(FUZZ, fill(tmp_path / "db", DEEP)) == 42


def test_records_far_from_the_damage_still_read(tmp_path):
    data = fill(tmp_path / "db", DEEP) / "data.mdb"
    raw, size = bytearray(data.read_bytes()), lmdb.open(str(tmp_path / "other")).stat()["psize"]
    start = raw.index(b"301kkk") // size * size
    raw[start : start + size] = bytes(size)
    data.write_bytes(raw)
    with open_db(data.parent) as db:
        assert db[min(DEEP)] == b""
        with pytest.raises(ValueError, match="corrupted") as failure:
            list(db)
    assert (
        failure.tb
    )  # Kept, as a notebook keeps its last. On Windows, a map that it held would bar what follows.
    assert contents(fill(data.parent, {b"a": b"1"}, overwrite=True)) == {b"a": b"1"}


@settings(max_examples=15)
@given(st.integers(0, 999))
@example(161)  # Ends in free pages that were never written.
def test_whatever_lmdb_writes_is_accepted(tmp_path_factory, seed):
    path, dice, model = tmp_path_factory.mktemp("sound"), random.Random(seed), {}
    with lmdb.open(str(path), map_size=2**26, sync=False) as environment:
        for _ in range(6):
            with environment.begin(write=True) as transaction:
                for _ in range(dice.randrange(200)):
                    key = dice.randbytes(dice.choice([2, 9, 511]))
                    if key not in model:
                        model[key] = bytes(dice.choice([0, 800, 2030, 4080, 4081, 9000]))
                        transaction.put(key, model[key])
            with environment.begin(write=True) as transaction:
                for key in dice.sample(sorted(model), dice.randrange(len(model) + 1)):
                    transaction.delete(key)
                    del model[key]
    assert contents(fill(path, {b"last": b""}, "write")) == model | {b"last": b""}
