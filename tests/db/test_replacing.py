"""Old records go only once the job that replaces them has succeeded."""

import os
import subprocess
import sys
from contextlib import closing, nullcontext, suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz.db import NEW, WRITE, building, open_db
from tests.db.helpers import contents, files, fill, in_a_process

lmdb = pytest.importorskip("lmdb")
PETS, DOG = {b"cat": b"1", b"fish": b"22"}, {b"dog": b"3"}


@pytest.fixture
def pets(tmp_path):
    return fill(tmp_path / "pets", PETS)


def overwriting(path):
    return open_db(path, NEW, overwrite=True)


def commit(db, key="dog"):
    with db.new_transaction() as transaction:
        transaction.put(key, b"3")


@pytest.mark.filterwarnings("ignore:nothing was committed")
@given(
    st.sampled_from([overwriting, lambda path: building(path, overwrite=True)]),
    st.lists(st.sampled_from(["a", "b", "c", "commit"]), max_size=5),
    st.sampled_from([None, KeyboardInterrupt, OSError]),
)
def test_a_job_leaves_the_old_records_or_all_of_the_new(tmp_path_factory, opener, steps, failure):
    path = fill(tmp_path_factory.mktemp("job") / "db", PETS)
    new, forgot, raised = {}, False, None
    try:
        with opener(path) as db:
            transaction = db.new_transaction()
            for step in steps:
                if forgot := step != "commit":
                    transaction.put(step, b"")
                    new[step.encode()] = b""
                else:
                    transaction.commit()
            assert contents(path) == PETS
            if failure:
                raise failure
    except (KeyboardInterrupt, OSError, ValueError) as error:
        raised = type(error)
    assert raised is (failure or (ValueError if forgot else None))
    assert contents(path) == (PETS if raised or not steps else new)
    assert sorted(entry.name for entry in path.parent.rglob("*")) == ["data.mdb", "db", "lock.mdb"]


@pytest.mark.parametrize("mode", [NEW, WRITE])
def test_forgotten_puts_are_an_error_in_every_mode(pets, mode):
    db = open_db(pets if mode == WRITE else pets.with_name("new"), mode)
    commit(db)
    db.new_transaction().put("eel", b"")
    with pytest.raises(ValueError, match=r"'eel' was put .* never committed"):
        db.close()
    assert db.mode is None and DOG.items() <= contents(db.path).items()


def test_puts_that_failed_aloud_or_were_made_again_are_not_missed(pets):
    with open_db(pets, WRITE) as db:
        with suppress(TypeError), db.new_transaction() as transaction:
            transaction.put("eel", b"")
            transaction.put("bad", None)
        db.new_transaction().put("dog", b"in a cell that failed")
        commit(db)
    assert contents(pets) == PETS | DOG


def test_a_plain_close_replaces_only_after_a_commit(pets):
    with pytest.warns(UserWarning, match="nothing was committed"):
        overwriting(pets).close()
    with pytest.raises(TypeError), closing(overwriting(pets)) as db:
        commit(db)
        db.new_transaction().put("eel", None)
    assert contents(pets) == PETS
    try:
        open_db(pets, NEW)
    except FileExistsError:  # This error is not the new writer's.
        with closing(overwriting(pets)) as db:
            commit(db)
    assert contents(pets) == DOG


def test_a_block_whose_only_transaction_failed_keeps_the_old_records(pets):
    with (
        pytest.warns(UserWarning, match="nothing was committed"),
        overwriting(pets) as db,
        suppress(OSError),
        db.new_transaction() as transaction,
    ):
        transaction.put("eel", b"")
        raise OSError
    assert contents(pets) == PETS
    with overwriting(pets) as db:
        db.new_transaction().commit()
    overwriting(pets.with_name("new")).close()
    assert contents(pets) == contents(pets.with_name("new")) == {}


def test_tidying_up_after_an_interrupted_cell(pets, monkeypatch):
    db = overwriting(pets)
    commit(db)
    monkeypatch.setattr(sys, "last_value", KeyboardInterrupt(), raising=False)  # As IPython does.
    with pytest.raises(ValueError, match="may be incomplete"):
        db.close()
    assert contents(pets) == PETS
    db.new_transaction().commit()
    db.close()
    assert contents(pets) == DOG


def test_a_job_that_is_never_closed_says_so(pets):
    before = files(pets.parent)
    with pytest.warns(UserWarning, match="never closed"):
        commit(overwriting(pets))
    assert files(pets.parent) == before


def test_overwriting_a_database_that_was_left_open(pets):
    (pets / "notes.txt").write_bytes(b"mine")
    writer = open_db(pets, WRITE)
    cursor, stale = writer.new_cursor(), writer.new_transaction()
    fill(pets, DOG, overwrite=True)
    if os.name != "nt" and int(lmdb.__version__.split(".")[0]) >= 3:
        assert dict(cursor.take(9)) == PETS
    stale.put("late", b"")
    with pytest.raises(ValueError, match="replaced"):
        stale.commit()
    writer.close()
    assert (contents(pets), (pets / "notes.txt").read_bytes()) == (DOG, b"mine")


@pytest.mark.parametrize("early", [True, False])
def test_overwriting_a_database_that_another_process_reads(pets, early):
    script = (
        "import caffeviz, sys; db = caffeviz.open_db(sys.argv[1]); print(flush=True); input(); print(len(db))"
    )
    db = None if early else overwriting(pets)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    with subprocess.Popen([sys.executable, "-c", script, pets], **pipes) as reader:
        reader.stdout.readline()
        refused = (
            pytest.raises(PermissionError, match="another notebook") if os.name == "nt" else nullcontext()
        )
        with refused, overwriting(pets) if early else db as db:
            commit(db)
        assert int(reader.communicate(b"\n")[0]) == 2
    assert contents(pets) == (PETS if os.name == "nt" else DOG)
    assert sorted(entry.name for entry in pets.iterdir()) == ["data.mdb", "lock.mdb"]


@pytest.mark.parametrize("name", ["pets", "new"])
def test_the_draft_of_a_killed_build_goes_and_that_of_a_live_one_stays(pets, name):
    path = pets.parent / name
    assert in_a_process("with open_db(sys.argv[1], 'new', True):\n    os._exit(9)", path) == 9
    (left,) = pets.parent.rglob(".caffeviz-*")
    with overwriting(path) as db:
        assert not left.exists()
        with overwriting(path) as other:
            commit(other, "eel")
        commit(db)
    assert contents(path) == DOG
    assert not list(pets.parent.rglob(".caffeviz-*"))
