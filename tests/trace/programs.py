"""Running a program that is given as text, so that its lines and names are known."""

import linecache
import textwrap

import caffeviz


def run(head, body, **options):
    """The trace of the body, whose first line is line 1."""
    names = {}
    exec(head, names)
    source = textwrap.dedent(body).strip("\n") + "\n"
    linecache.cache["<program>"] = len(source), None, source.splitlines(keepends=True), "<program>"
    with caffeviz.record(**options) as trace:
        exec(compile(source, "<program>", "exec"), names)
    return trace
