"""The package's modules import each other in one direction."""

import ast
import graphlib
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "caffeviz"
BACK_ENDS = {"caffeviz.device.cuda", "caffeviz.device.simulated"}  # Plugged in when one is chosen.


def imports_of(path):
    """Those that run on import or in a function; a type checker's do not count."""
    tree = ast.parse(path.read_text("utf-8"))
    tree.body = [node for node in tree.body if not ast.unparse(node).startswith("if TYPE_CHECKING")]
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{name.name}" for name in node.names)


def modules_in(*parts):
    paths = [path for part in parts for path in (PACKAGE / part).glob("[a-z]*.py")]
    return {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in paths}


def test_the_core_the_recorder_and_the_analysis_have_no_import_circle():
    modules = modules_in("", "util", "device", "math", "reporting", "trace", "analysis")
    graph = {name: (set(imports_of(path)) & set(modules)) - BACK_ENDS for name, path in modules.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(modules)


@pytest.mark.parametrize("part", ["trace", "analysis"])
def test_the_recorder_and_the_analysis_import_no_framework(part):
    helpers = [f"caffeviz.util.{name}" for name in ("atomic", "garbage", "text", "typedjson")]
    allowed = ("caffeviz.trace", "caffeviz.analysis", "caffeviz.head", *helpers)
    allowed += ("caffeviz.profiling.modelled",)  # Only once Card.row is called.
    found = {
        name for path in modules_in(part).values() for name in imports_of(path) if name.startswith("caffeviz")
    }
    assert {name for name in found - {"caffeviz.util"} if not name.startswith(allowed)} == set()


def test_only_a_traces_own_methods_lead_from_the_recorder_to_the_analysis():
    modules = modules_in("trace")
    leading = [name for name, path in modules.items() if any("analysis" in each for each in imports_of(path))]
    assert leading == ["caffeviz.trace.trace"]
