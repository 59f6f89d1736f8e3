"""``%%caffeviz``: record a cell and show its player."""

import ast
import linecache
from types import CodeType
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import no_var_expand
from IPython.core.magic_arguments import argument, magic_arguments, parse_argstring

from caffeviz.trace import record
from caffeviz.views.show import show


def _is_result(last: Any, source: str) -> bool:
    """An expression is the cell's result, unless a semicolon silences it."""
    rest = source.encode("utf-8").splitlines()[last.end_lineno - 1][last.end_col_offset :]
    return isinstance(last, ast.Expr) and not rest.lstrip().startswith(b";")


def _compiled(shell: Any, cell: str) -> list[CodeType]:
    """The cell's statements, and then its last expression if it ends in one, numbered as in the editor."""
    blank = cell[: len(cell) - len(cell.lstrip())].count("\n")  # IPython drops these lines.
    source = "# %%caffeviz\n" + "\n" * blank + shell.transform_cell(cell)
    file = shell.compile.cache(source, shell.execution_count)
    module = shell.transform_ast(shell.compile.ast_parse(source, file))
    if not module.body or not _is_result(module.body[-1], source):
        return [shell.compile(module, file, "exec")]
    last = ast.Expression(module.body.pop().value)
    return [shell.compile(module, file, "exec"), shell.compile(last, file, "eval")]


def register(shell: Any) -> None:
    @no_var_expand
    @magic_arguments()
    @argument("name", nargs="?", help="a variable to keep the trace in")
    @argument("--light", action="store_true", help="record events and times only")
    @argument("--predict", action="store_true", help="ask what each accessor will do before showing it")
    @argument("--branch", action="store_true", help="show the lines of syncedmem.py that ran")
    @argument("--projector", action="store_true", help="fill the window, in large type")
    def caffeviz(line: str, cell: str) -> Any:
        """Record this cell and show its sync player. If the cell fails, the player shows how far it got."""
        options = vars(parse_argstring(caffeviz, line))
        name, light = options.pop("name"), options.pop("light")
        if name is not None and not name.isidentifier():
            raise UsageError(f"%%caffeviz keeps the trace in a variable, and {name!r} cannot name one")
        parts, result, recorder = _compiled(shell, cell), None, record(light=light)
        try:
            with recorder:
                for code in parts:
                    result = eval(code, shell.user_global_ns, shell.user_ns)
        finally:
            file = parts[0].co_filename  # The whole cell is the recorded block.
            recorder.trace.sources[file] = dict(enumerate(map(str.rstrip, linecache.getlines(file)), 1))
            if name:
                shell.user_ns[name] = recorder.trace
            show(recorder.trace, **options)
        return result

    shell.register_magic_function(caffeviz, "cell")
