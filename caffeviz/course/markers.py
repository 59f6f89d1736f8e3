"""Taking out of a text, or of a notebook, what stands between nbgrader's markers."""

import copy
import re
from difflib import get_close_matches
from typing import Any
from urllib.parse import unquote

Notebook = dict[str, Any]

MARKER = re.compile(r"\b(BEGIN|END) (SOLUTION|HIDDEN TESTS|MARK SCHEME)\b")
_STARTERS = {"code": ["# YOUR CODE HERE", "raise NotImplementedError()"], "markdown": ["YOUR ANSWER HERE"]}
_EDGES = ("begin", "start", "end", "stop")
_REGIONS = ("solution", "answer", "hidden", "scheme")


def _has(words: list[str], wanted: tuple[str, ...]) -> bool:
    return any(close[0] == word[0] for word in words for close in get_close_matches(word, wanted, 1, 0.75))


def _resembles_marker(line: str, cell_type: str) -> bool:
    """Whether a comment, a bare string or a line of prose is a marker in another case, wording or spelling."""
    is_code = cell_type == "code"
    is_bare_string = re.fullmatch(r"""\s*("{3}|'{3}|"|')[^"']*\1\s*""", line)
    text = line.partition("#")[2] if is_code and not is_bare_string else line
    words = re.findall("|".join([*_EDGES, "[a-z]+"]), text.lower())
    opening = words if len(words) <= 4 else words[:2]  # Any text may follow a marker.
    if not _has(opening, _REGIONS):
        return False
    is_tag = bool(re.fullmatch(r"\W*</?\w+>\W*", text))  # As in "# <solution>".
    is_shouted = (
        is_code and not is_bare_string and text.isupper() and words[0] != "your"
    )  # "x = 4  # SOLUTION"
    return _has(opening, _EDGES) or is_tag or is_shouted


def without_solutions(source: str, cell_type: str = "code") -> str:
    """A cell's text with a starter in place of each solution, and without hidden tests and mark schemes."""
    kept: list[str] = []
    inside = ""
    for line in re.split(r"\n|\r(?!\n)", source):
        if marker := MARKER.search(line):
            edge, region = marker.groups()
            if inside != (region if edge == "END" else ""):
                raise ValueError(f"{edge} {region} " + (f"inside {inside}" if inside else "without a BEGIN"))
            inside = region if edge == "BEGIN" else ""
            if inside == "SOLUTION":
                indent = line.removesuffix(line.lstrip())
                kept += [indent + text for text in _STARTERS.get(cell_type, [])]
        elif not inside:
            if _resembles_marker(line, cell_type):
                raise ValueError(
                    f"{line.strip()!r}, which is nearly a marker and would hide nothing. Write ### BEGIN SOLUTION "
                    "and ### END SOLUTION (or HIDDEN TESTS, or MARK SCHEME); if it is no marker, reword it"
                )
            kept.append(line)
    if inside:
        raise ValueError(f"BEGIN {inside} without an END")
    return "\n".join(kept)


def is_solution(cell: dict[str, Any]) -> bool:
    """Whether students are to fill in a cell, by its markers, nbgrader's metadata or a tag."""
    metadata = cell.get("metadata", {})
    labelled = metadata.get("nbgrader", {}).get("solution") or "solution" in metadata.get("tags", ())
    return bool(labelled) or "BEGIN SOLUTION" in cell["source"]


def student_copy(notebook: Notebook) -> Notebook:
    """No solutions and no outputs at all, since students are to predict them. Open answers are folded."""
    notebook = copy.deepcopy(notebook)
    notebook.setdefault("metadata", {}).pop("widgets", None)
    for number, cell in enumerate(notebook["cells"], 1):
        try:
            source = without_solutions(cell["source"], cell["cell_type"])
        except ValueError as error:
            raise ValueError(f"cell {number} has {error}") from None
        if is_solution(cell) and "BEGIN SOLUTION" not in cell["source"]:  # Then all of it is the solution.
            source = "\n".join(_STARTERS.get(cell["cell_type"], []))
        cell["source"] = source.replace("<details open>", "<details>")
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        for name in list(cell.get("attachments", ())):
            if f"attachment:{name}" not in unquote(source):
                del cell["attachments"][name]
    return notebook
