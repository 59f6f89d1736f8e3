"""The cards' model: what a kernel costs in each precision."""

import subprocess
import sys

import pytest

from caffeviz.analysis.cards import CARDS, LAUNCH_SECONDS, Card


@pytest.mark.parametrize(
    ("card", "dtype", "teraflops"),
    [
        ("K40", "float16", 4.29),
        ("T4", "float16", 65),
        ("T4", "bfloat16", 8.1),
        ("T4", "tf32", 8.1),
        ("V100", "float16", 125),
        ("V100", "complex128", 7.8),
        ("A100", "bfloat16", 312),
        ("A100", "tf32", 156),
        ("A100", "int64", 19.5),
        ("H100", "", 67),
    ],
)
def test_a_kernel_is_priced_by_the_peak_that_its_card_has_for_its_type(card, dtype, teraflops):
    seconds = CARDS[card].kernel_seconds(10**12, 0, dtype)
    assert seconds == pytest.approx(LAUNCH_SECONDS + 1 / (0.75 * teraflops))


@pytest.mark.parametrize("wrong", [{"float16": 65}, {"tf32": -1}, {"capacity": 16}])
def test_a_card_in_the_wrong_units_is_refused(wrong):
    with pytest.raises(ValueError, match="bytes"):
        Card("Mine", 8e12, 1e12, 300e9, 16e9, **wrong)


def test_the_analysis_loads_no_profiler():
    program = (
        "import sys, caffeviz.analysis.findings; assert not {'caffeviz.profiling', 'tqdm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
