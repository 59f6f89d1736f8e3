"""The model, the crossover, the text and the file, on timings that the tests choose."""

import json
import math
from importlib.resources import files
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caffeviz.profiling import CARDS, Card, Gemm, GemmProfile, Use
from caffeviz.profiling.modelled import modelled_roof
from caffeviz.util.text import duration, rate
from tests.profiling.helpers import cpu_profile, masked

sizes = st.integers(1, 50_000)
STORED = Path(__file__).with_name("version-1.json")


def test_traffic_and_intensity():
    gemm = Gemm(64, 500, 784)
    assert (gemm.flops, gemm.nbytes) == (50_176_000, 4 * (50_176 + 392_000 + 32_000))
    assert Gemm(64, 500, 784, accumulate=True).nbytes == gemm.nbytes + 128_000
    assert Gemm(600, 600, 600).intensity == 100
    assert Gemm(600, 600, 600, dtype="float64").intensity == 50


def test_the_model_follows_its_documented_formula():
    card = Card("Round numbers", float32=4e12, float64=1e12, memory=100e9, bus=10e9)
    large, thin = card.row(Gemm(1000, 1000, 1000)), card.row(Gemm(1, 1000, 1000, accumulate=True))
    assert large.compute.median == pytest.approx(2e-6 + 2e9 / 3e12)
    assert large.upload.median == pytest.approx(20e-6 + 8e6 / 8e9)
    assert large.download.median == pytest.approx(10e-6 + 4e6 / 8e9)
    assert thin.compute.median == pytest.approx(2e-6 + 4_012_000 / 80e9)
    assert thin.upload.median == pytest.approx(30e-6 + 4_008_000 / 8e9)
    assert card.row(Gemm(8, 8, 8)).compute.median == 30e-6
    with pytest.raises(ValueError, match="FLOP/s"):
        Card("In teraflops", 8.1, 0.25, 320, 16)


def test_the_model_is_near_the_recorded_h100():
    recorded = GemmProfile.load(files("caffeviz.course") / "data" / "h100_profile.json")
    assert recorded.gpu_source == "measured"
    for real in recorded.select(side="gpu"):
        model = CARDS["H100"].row(real.gemm)
        for resident in (False, True):
            assert 0.5 < model.seconds(resident) / real.seconds(resident) < 2


@given(sizes, sizes, sizes, st.sampled_from(list(CARDS.values())))
def test_the_model_stays_under_its_roof_and_grows_with_the_work(m, n, k, card):
    row = card.row(Gemm(m, n, k))
    assert row.source == "modelled"
    assert row.gflops * 1e9 < modelled_roof(card, "float32").limit(row.gemm.intensity)
    for larger in (Gemm(m + 1, n, k), Gemm(m, n, k + 1), Gemm(m, n, k, dtype="float64")):
        assert card.row(larger).seconds(resident=False) > row.seconds(resident=False)


@given(st.floats(1e9, 1e12), st.sampled_from(list(CARDS)))
def test_the_crossover_lies_between_the_last_loss_and_the_next_win(flops, card):
    profile = cpu_profile([2**power for power in range(2, 14)], flops).with_card(card)
    for resident in (False, True):
        size = profile.crossover(resident)
        races = {race.cpu.gemm.n: race.speedup(resident) for race in profile.races()}
        assert all(speedup > 1 for n, speedup in races.items() if n > size)
        assert min(speedup for n, speedup in races.items() if size / 2 <= n <= size) <= 1
    assert profile.crossover(resident=True) < profile.crossover()


def test_crossover_at_the_ends():
    assert cpu_profile([4, 8]).with_card("T4").crossover() is None
    assert "at no size here" in repr(cpu_profile([4, 8]).with_card("T4"))
    assert cpu_profile([1024, 512]).with_card("T4").crossover() == 512
    assert "at every size here" in repr(cpu_profile([1024, 512]).with_card("T4"))
    with pytest.raises(ValueError, match="both sides"):
        cpu_profile().crossover()


def test_select_refuses_unknown_names():
    with pytest.raises(TypeError, match="'colour'"):
        cpu_profile().select(colour="red")


@given(st.floats(1e-9, 0.999))
def test_timings_have_one_width(seconds):
    assert len(duration(seconds)) == len("1.234 ms")
    assert len(rate(seconds * 1e15)) == len("1.234 GFLOP/s")
    number, unit = duration(seconds).split()
    assert float(number) * {"ns": 1e-9, "µs": 1e-6, "ms": 1e-3}[unit] == pytest.approx(seconds, rel=1e-3)


@given(st.floats(1e6, 1e14))
def test_masked_text_does_not_depend_on_the_timings(flops):
    assert masked(repr(cpu_profile(flops=flops).with_card("A100"))) == masked(
        repr(cpu_profile().with_card("T4"))
    )


def test_a_long_table_says_that_it_was_cut():
    assert "(200 of 300 lines" in repr(cpu_profile(range(1, 301)))


def stored_profile():
    profile = cpu_profile([16, 64]).with_card(Card("A card", 4e12, 1e12, 100e9, 10e9))
    uses = (Use(profile.shapes[0], "gpu", "卷积", "forward", None, 3, None),)
    return GemmProfile(profile.rows, profile.roofs, uses, "Test BLAS", None, profile.gpu, 7, ("a note",))


def test_saved_profile_loads_back_equal(tmp_path):
    stored_profile().save(tmp_path / "profile.json")
    assert GemmProfile.load(tmp_path / "profile.json") == stored_profile()
    resaved = tmp_path / "resaved.json"
    resaved.write_text((tmp_path / "profile.json").read_text("ascii"), "utf-8-sig", newline="\r\n")
    assert GemmProfile.load(resaved) == stored_profile()
    with pytest.raises(ValueError, match=r"show\(profile\).save"):
        stored_profile().save(tmp_path / "profile.png")


def test_version_1_still_opens():
    profile = GemmProfile.load(STORED)
    assert (profile.uses[0].place, profile.rows[1].source, profile.gpu) == (
        "卷积 forward",
        "modelled",
        "A card",
    )
    assert profile.rows[0].seconds() == pytest.approx(2e-6 + 8192 / 100e9)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ('{"format": "caffeviz-trace"}', "caffeviz-trace"),
        ('{"format": "caffeviz-profile", "version": 2}', "version 2"),
        ('{"format": "caffeviz-profile", "version": 1}', "profile.rows is None"),
    ],
    ids=["empty", "nested", "trace", "newer", "hollow"],
)
def test_other_files_are_refused(tmp_path, content, words):
    (tmp_path / "other.json").write_text(content, "ascii")
    with pytest.raises(ValueError, match=words):
        GemmProfile.load(tmp_path / "other.json")


@given(st.data())
def test_a_corrupted_document_raises_or_gives_a_usable_profile(data):
    document = holder = json.loads(STORED.read_bytes())
    while True:
        key = data.draw(st.sampled_from(list(holder) if isinstance(holder, dict) else range(len(holder))))
        if not isinstance(holder[key], dict | list) or data.draw(st.integers(0, 5)) == 5:
            break
        holder = holder[key]
    holder[key] = data.draw(st.sampled_from([None, 0, -1, 1.5, 10**400, math.nan, "x", "gpu", [], {}, True]))
    try:
        profile = GemmProfile.from_dict(document)
    except ValueError as error:
        assert str(error)
    else:
        assert repr(profile.with_card("T4")).startswith("gemm profile")
        assert repr(profile).startswith("gemm profile")
