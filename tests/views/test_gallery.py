"""The gallery and the record view, from Python."""

import gc
import io
import os
import shutil
import threading
import weakref
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

pytest.importorskip("anywidget")
pytest.importorskip("lmdb")

from PIL import Image

from caffeviz import open_db, record, show
from caffeviz.io import array_to_datum, datum_to_array
from caffeviz.proto import Datum
from caffeviz.views.gallery import catalogue
from caffeviz.views.record.source import RecordSource
from caffeviz.views.wire import pack
from tests.db.helpers import in_a_process
from tests.views import databases

WRITTEN = Path(__file__).parents[1] / "data" / "written"


def pixels(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def keys(page):
    return [card["key"] for card in page["cards"]]


@pytest.fixture(scope="module")
def thousand(tmp_path_factory):
    return databases.numbered(tmp_path_factory.mktemp("gallery") / "db", 1000)


@pytest.mark.parametrize("path", sorted(WRITTEN.glob("*_lmdb")), ids=lambda path: path.name)
def test_what_caffe_wrote_browses_with_its_labels_and_values(path):
    with open_db(path) as db:
        datums = [Datum.FromString(value) for _, value in db]
        view = show(db)
    assert view.label_counts() == Counter(datum.label for datum in datums)
    assert [card["label"] for card in view.payload["first"]["cards"]] == [d.label for d in datums[:40]]
    opened = view.answer_record(len(datums) - 1)
    np.testing.assert_array_equal(opened["planes"]["block"]["buffers"][0], datum_to_array(datums[-1]))
    assert sum(field["size"] for field in opened["fields"]) == opened["size"]


def test_any_record_is_shown_for_what_it_is(tmp_path):
    view = show(open_db(databases.odd(tmp_path / "db")), count=True)
    cards = view.payload["first"]["cards"]
    assert [card["about"] for card in cards] == [about for _, about in databases.odd_records().values()]
    assert keys(view.payload["first"])[:2] == [r"\x00\xff\n", databases.NASTY]
    assert "9 of 12 channels side by side" in cards[1]["notes"]
    assert cards[6]["caption"] == "no label"
    assert view.label_counts() == {-4: 1, 0: 1, 1: 5, 2: 1}
    assert "no Datum (2)" in repr(view)
    assert "needs" in view.answer_record(9)["problem"]
    assert view.answer_record(10)["dump"]["text"] == "12000"
    for suffix in (".html", ".png", ".svg"):
        view.save(tmp_path / f"view{suffix}")
    assert "onerror=alert(1)>" not in (tmp_path / "view.html").read_text(encoding="utf-8")


def test_it_reads_only_the_page_at_first(thousand, monkeypatch):
    from caffeviz.views.record import content

    parsed, find_datum = [], content.find_datum
    for module in (content, catalogue):
        monkeypatch.setattr(module, "find_datum", lambda value: parsed.append(value) or find_datum(value))
    view = show(open_db(thousand), per_page=10, page=70)
    view._repr_mimebundle_()
    assert len(parsed) == 10
    assert keys(view.payload["first"])[0] == "00001400"


def test_pages_and_filter_agree_with_a_plain_list(thousand, monkeypatch):
    monkeypatch.setattr(catalogue, "_SLICE_RECORDS", 130)
    view = show(open_db(thousand), per_page=7)
    assert view.answer_page(2, 30)["pending"]

    @given(st.sampled_from([None, 0, 1, 2, 9]), st.integers(0, 160))
    def check(label, page):
        wanted = [f"{2 * i:08d}" for i in range(1000) if label in (None, i % 3)]
        while (answer := view.answer_page(label, page)).get("pending"):
            pass
        page = min(page, max(0, len(wanted) - 1) // 7)
        assert (answer["page"], keys(answer)) == (page, wanted[7 * page : 7 * page + 7])

    check()


def test_finding_by_key_prefix_and_position(thousand):
    view = show(open_db(thousand))
    texts = ["00001998", "00000512", "000010", "512", "#999", "0"]
    assert [view.answer_find(text) for text in texts] == [999, 256, 500, 512, 999, 0]
    for text, cause in {
        "cat": "No key starts with 'cat'",
        "1000": "no record 1,000",
        "00000003": "No key",
    }.items():
        with pytest.raises(LookupError, match=cause):
            view.answer_find(text)


def test_finding_by_file_name(tmp_path):
    names = ["dogs/bobcat.jpg", "cats/Cat.JPG", "dogs\\001.jpg", "cats/001.jpg", "cats/1001.jpg", "猫.png"]
    keys = [f"{i:08d}_{name}" for i, name in enumerate(names)]
    view = show(databases.write_db(tmp_path / "db", dict.fromkeys(keys, b"").items()))
    texts = ["cat.jpg", "bob", " cats/001.jpg ", "dogs/001.jpg", "1001", "猫"]
    assert [view.answer_find(text) for text in texts] == [1, 0, 3, 2, 4, 5]
    assert [view.answer_find("001.jpg", after) for after in (-1, 2, 3)] == [2, 3, 2]
    with pytest.raises(LookupError, match="file name"):
        view.answer_find("cow.jpg")


def test_what_is_saved_holds_no_absolute_path(tmp_path):
    keys = ["00000000_/home/private/a.jpg", "00000001_C:\\private\\b.jpg", "00000002_cats/c.jpg"]
    path = databases.write_db(tmp_path / "db", ((key, array_to_datum(np.ones((1, 2, 2)))) for key in keys))
    view = show(path, selection=0)
    view.save(tmp_path / "page.html")
    view.save(tmp_path / "page.svg")
    saved = (
        pack(view.saved_payload())
        + (tmp_path / "page.html").read_bytes()
        + (tmp_path / "page.svg").read_bytes()
    )
    assert b"private" not in saved and tmp_path.name.encode() not in saved
    assert [card["key"][9:] for card in view.saved_payload()["held"]] == ["…/a.jpg", "…/b.jpg", "cats/c.jpg"]
    assert view.answer_record(0)["key"] == keys[0] == view.selected_key.decode()


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot replace an open database")
def test_it_follows_a_database_that_another_process_replaces_while_it_is_open(tmp_path):
    script = "from tests.views import databases; databases.numbered(sys.argv[1], 50, labels=1)"
    with open_db(databases.numbered(tmp_path / "db", 50)) as db:
        view = show(db)
        assert in_a_process(script, tmp_path / "db") == 0
        assert view.answer_record(1)["census"]["version"] == 2
        assert {card["label"] for card in view.answer_page(None, 1)["cards"]} == {0}


def test_choices_are_readable_and_checked(thousand):
    view = show(open_db(thousand), classes=["cat", "dog"], label="dog", selection=4)
    assert (view.label, view.selected_key, view.selected_datum.label) == (1, b"00000008", 1)
    assert repr(view).splitlines()[:2] == [
        "db: 1,000 records, showing 0 to 39 of those with label 1 dog",
        "  00000002: raw, 1 × 2 × 2, label 1 dog",
    ]
    with pytest.raises(IndexError, match="has 1,000"):
        view.selection = 1000
    with pytest.raises(ValueError, match="no class is named 'cow'"):
        view.label = "cow"
    with pytest.raises(ValueError, match="per_page"):
        show(open_db(thousand), per_page=0)


def test_the_text_does_not_depend_on_what_the_browser_has_counted(thousand):
    view = show(open_db(thousand))
    before = repr(view), view.picture()
    view.answer_count()
    assert (repr(view), view.picture()) == before


def test_it_outlives_its_db_and_follows_a_rewritten_one(tmp_path):
    with open_db(databases.numbered(tmp_path / "db", 50)) as db:
        view = show(db, count=True)
    reference = weakref.ref(db)
    del db
    gc.collect()
    assert reference() is None
    assert len(view.answer_page(None, 1)["cards"]) == 10
    databases.numbered(tmp_path / "db", 5, labels=1)
    answer = view.answer_page(None, 1)
    assert (answer["page"], len(answer["cards"]), answer["census"]["version"]) == (0, 5, 2)
    assert view.label_counts() == {0: 5}


def test_a_request_on_another_thread_survives_the_db_being_closed(thousand):
    db = open_db(thousand)
    books, found = catalogue.Catalogue(db), []

    def request():
        with books.reading():
            db.close()
            found.append(books.key_at(700))

    thread = threading.Thread(target=request)
    thread.start()
    thread.join()
    assert found == [b"00001400"]


def test_a_new_database_shows_none_of_the_one_it_replaces(tmp_path):
    old = databases.numbered(tmp_path / "db", 5)
    with pytest.warns(UserWarning, match="nothing was committed"), open_db(old, "new", overwrite=True) as db:
        view = show(db, count=True)
        assert repr(view) == "db: 0 records"
        view.save(tmp_path / "empty.png")
        view.save(tmp_path / "empty.html")


def test_looking_changes_no_file_and_records_nothing(thousand, tmp_path):
    before = (thousand / "data.mdb").read_bytes()
    with record() as trace:
        show(open_db(thousand), selection=3, count=True).save(tmp_path / "view.png")
    assert not trace.events
    assert (thousand / "data.mdb").read_bytes() == before


def test_a_picture_is_bgr_and_dark_values_are_stretched():
    planes = np.zeros((3, 2, 2), np.uint8)
    planes[0] = 200
    assert pixels(show(array_to_datum(planes)).payload["image"])[0, 0].tolist() == [0, 0, 200]
    classes = show(array_to_datum(np.array([[[0, 1], [2, 5]]], np.uint8))).payload
    assert pixels(classes["image"]).tolist() == [[0, 51], [102, 255]]
    assert "stretched" in classes["notes"][0]


def test_a_datum_lists_its_bytes_and_the_fields_of_a_fork():
    stored = array_to_datum(np.ones((1, 1, 3)), 7).SerializeToString() + b"\x40\x05"
    view = show(Datum.FromString(stored), classes={7: "seven"})
    rows = {field["name"]: (field["head"], field["size"]) for field in view.payload["fields"]}
    assert (rows["label"], rows["float_data"], rows["field 8"]) == (("28", 2), ("35", 15), ("40", 2))
    assert repr(view).startswith("Datum: float, 1 × 1 × 3, label 7 seven, 25 bytes")
    assert "field 8: not in Caffe's Datum" in repr(view)


def test_a_datum_with_only_a_label_keeps_it():
    text = repr(show(Datum(label=3)))
    assert "label 3" in text and "holds no data" in text


@given(arrays.arrays(st.sampled_from(["u1", "f4"]), arrays.array_shapes(min_dims=3, max_dims=3, max_side=11)))
def test_any_array_has_a_picture(array):
    payload = RecordSource(array_to_datum(array).SerializeToString(), b"key", {}).payload()
    assert payload["planes"]["shape"] == array.shape
    assert pixels(payload["image"]).size


@given(st.data())
def test_damaged_bytes_are_described_and_never_raise(data):
    value = data.draw(st.sampled_from([value for value, _ in databases.odd_records().values()]))
    raw = bytearray(value if isinstance(value, bytes) else value.SerializeToString())
    at = data.draw(st.integers(0, 12) | st.just(len(raw)))
    raw[at : at + data.draw(st.integers(0, 2))] = data.draw(st.binary(max_size=4))
    source = RecordSource(bytes(raw), b"key", {})
    assert pack(source.payload()) and source.drawing(small=True).items
    assert bool(source.content.problem) != bool(source.planes)


_TAILS = st.sampled_from([b"", b"\x28\x01", b"\x28\x02", b"\x28\x02\x38\x01", b"\x28", b"\x10\x05\x28\x01"])
_HEADS = st.sampled_from([b"\x08\x01\x22\x02", b"\x08\x02\x22\x02", b"\x22\x04", b"\n\x04\x22\x02", b""])


@given(st.lists(st.tuples(_HEADS, st.binary(min_size=1, max_size=3), _TAILS).map(b"".join), min_size=1))
def test_the_quick_count_agrees_with_parsing_each_record(values):
    def kinds(some):
        sorter = catalogue._Sorter(some[0])
        numbers = sorter.sort(some)
        return [list(sorter.kinds)[number] for number in numbers]

    assert kinds(values) == [kinds([value])[0] for value in values]


def test_a_gallery_whose_database_is_gone_still_displays_but_saves_nothing(tmp_path):
    view = show(databases.numbered(tmp_path / "db", 3))
    shutil.rmtree(tmp_path / "db")
    data, _ = view._repr_mimebundle_()
    assert "there is no database" in data["text/plain"]
    assert data["image/png"]
    with pytest.raises(FileNotFoundError):
        view.save(tmp_path / "gallery.png")


def test_a_picture_has_the_open_record_even_from_another_page(thousand, tmp_path):
    show(thousand, selection=77).save(tmp_path / "open.svg")
    drawn = (tmp_path / "open.svg").read_text(encoding="utf-8")
    assert "Record #77" in drawn and "00000154" in drawn
