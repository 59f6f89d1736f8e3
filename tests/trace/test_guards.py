"""The search for writes in branches that a run did not take. More cases are in programs.txt."""

import argparse
import asyncio.tasks
import dataclasses
import sys
import types
from pathlib import Path

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from caffeviz import Blob, record
from caffeviz.trace.guards import has_guarded_write

PROBE = "array = ask()\n{}\nif array is None:\n    {}\n"


@pytest.mark.parametrize("module", [argparse, asyncio.tasks, dataclasses], ids=lambda module: module.__name__)
@pytest.mark.parametrize(("last", "expected"), [("array[0] = 1", True), ("print(array)", False)])
def test_unrelated_code_in_between_changes_no_answer(module, last, expected):
    lines = Path(module.__file__).read_text("utf-8").splitlines()
    unrelated = "if ask is None:\n" + "".join(f"    {line}\n" for line in lines)
    names = {"ask": lambda: has_guarded_write(sys._getframe(1), just_taken=True)}
    exec(PROBE.format(unrelated, last), names)
    assert names["array"] is expected


def kinds_found(program, earlier_cell=""):
    x = Blob(4)
    x.mutable_gpu_data()[...] = 3
    names = {"x": x}
    exec(earlier_cell, names)
    with record() as trace:
        exec(f"{program}\nx.gpu_data()", names)
    return [finding.kind for finding in trace.findings()]


def test_a_function_of_an_earlier_cell_may_hold_the_write(simulated):
    program = "a = x.data\nif a.max() > 9:\n    react()"
    assert kinds_found(program, "def react(): a[0] = 0") == []
    assert kinds_found(program, "def react(): print(a.sum())") == ["unneeded_mutable"]


def test_a_method_of_an_earlier_cell_may_hold_the_write(simulated):
    earlier = "class Tool:\n    def use(self, a, on):\n        if on: a[0] = 0\ntool = Tool()\nx.cpu_data()"
    assert kinds_found("tool.use(x.mutable_gpu_data(), False)\nx.cpu_data()", earlier) == []
    assert kinds_found("x.mutable_gpu_data()\nx.cpu_data()", earlier) == ["unneeded_mutable"]


HELPERS = """
def norm(a): a /= a.sum()
def reset(a, on):
    if on: a[...] = 0
def look(a): return float(a.sum())
class Tool:
    def copy(self, a): a[...] = 0
"""


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("if float(g.max()) > 9: helpers.norm(g)", []),
        ("from helpers import norm\n    if float(g.max()) > 9: norm(g)", []),
        ("if float(g.max()) > 9: helpers.Tool().copy(g)", []),
        ("helpers.reset(g, False)", []),
        ("helpers.look(g)", ["unneeded_mutable"]),
    ],
)
def test_another_module_may_hold_the_write(use, expected, simulated, monkeypatch):
    monkeypatch.setitem(sys.modules, "helpers", types.ModuleType("helpers"))
    exec(HELPERS, vars(sys.modules["helpers"]))
    main = f"def main():\n    import helpers\n    g = x.mutable_gpu_data()\n    {use}\n    x.cpu_data()"
    assert kinds_found("main()", f"x.cpu_data()\n{main}") == expected


# Each gives the array in {0} a further name, {1}.
ALIASES = [
    "{1} = {0}",
    "{1} = {0}[:]",
    "{1} = {0}.reshape(-1).T",
    "_, {1} = None, {0}",
    "box{1} = [{0}]\n{1} = box{1}[0]",
    "box{1} = []\nbox{1}.append({0})\n{1}, = box{1}",
    "box{1} = {{}}\nbox{1}['key'] = {0}\n{1} = box{1}['key']",
    "for {1} in [each for each in [{0}]]: pass",
    "{1} = {0} if x else None",
]
GUARDS = ["if {0}:\n    {1}", "while {0}:\n    {1}", "for _ in range(int({0})):\n    {1}"]
WRITES = ["{0}[0] = 1", "{0} *= 2", "{0}[1:] += 1", "{0}.fill(0)", "{0}.clip(0, 1, out={0})"]
READS = ["print({0}.shape)", "total = {0}.sum()", "kept = {0}.copy(); kept[0] = 1"]


@given(
    st.lists(st.sampled_from(ALIASES), max_size=4), st.sampled_from(GUARDS), st.sampled_from(WRITES + READS)
)
def test_a_skipped_write_excuses_the_access_under_any_name(aliases, guard, action):
    lines = ["a0 = x.data", "is_large = a0.max() > 9"]
    lines += [alias.format(f"a{i}", f"a{i + 1}") for i, alias in enumerate(aliases)]
    lines.append(guard.format("is_large", action.format(f"a{len(aliases)}")))
    fills_a_box = any("append" in alias or "key" in alias for alias in aliases)
    assume(action in WRITES or not fills_a_box)  # Filling one cannot always be told from a write.
    assert kinds_found("\n".join(lines)) == ([] if action in WRITES else ["unneeded_mutable"])
