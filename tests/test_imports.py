"""The package's modules import each other in one direction."""

import ast
import graphlib
from pathlib import Path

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


def test_the_core_the_recorder_and_the_analysis_have_no_import_circle():
    paths = [*PACKAGE.glob("[a-z]*.py")]
    for part in ("device", "math", "trace", "analysis"):
        paths += (PACKAGE / part).glob("[a-z]*.py")
    modules = {".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path for path in paths}
    graph = {name: (set(imports_of(path)) & set(modules)) - BACK_ENDS for name, path in modules.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(modules)
