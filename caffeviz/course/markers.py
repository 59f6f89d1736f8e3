"""Taking out of a text, or of a notebook, what stands between nbgrader's markers."""

import copy
import functools
import re
from difflib import get_close_matches
from typing import Any
from urllib.parse import unquote

Notebook = dict[str, Any]

MARKER = re.compile(r"\b(BEGIN|END) (SOLUTION|HIDDEN TESTS|MARK SCHEME)\b")
NEAR_MARKER = re.compile(r"(?im)^[ \t]*(#|//|/\*|<!--|%|--)[^\w\n]*(begin|start)[ _-]*(sol|ans|hidden.?test)")
_STARTERS = {"code": ["# YOUR CODE HERE", "raise NotImplementedError()"], "markdown": ["YOUR ANSWER HERE"]}
_EDGES = ("begin", "start", "end", "stop")
_REGIONS = ("solution", "soln", "sol", "answer", "ans", "hidden", "test", "mark", "scheme")
_FILLERS = ("of", "the", "here", "below", "above", "no", "prompt", "key", "code")
_REGION = r"(solution|soln|sol|answer|ans|hidden test|mark scheme)"


@functools.cache
def _respelt(word: str) -> str:
    """The word of a marker that this nearly is: two letters may be swapped, or one missing or extra."""
    known = _EDGES + _REGIONS
    close = get_close_matches(word, known, 1, 0.85) or [
        each for each in known if sorted(each) == sorted(word)
    ]
    return close[0] if close and close[0][0] == word[0] else word


def _words(text: str) -> list[str]:
    """In lower case, with the words of markers spelt right."""
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower()  # As in the tag "SolutionCell".
    words = re.findall(r"(?:begin|start|end|hidden|mark)(?=sol|ans|hid|mark|test|scheme)|[a-z]+", text)
    return list(map(_respelt, words))


def _remark(line: str, cell_type: str) -> str:
    """Where a marker could stand: a comment, a bare string or a line of prose."""
    is_bare_string = re.fullmatch(r"""\s*("{3}|'{3}|"|')[^"']*\1\s*""", line)
    return line.partition("#")[2] if cell_type == "code" and not is_bare_string else line


def _resembles_marker(line: str, cell_type: str) -> bool:
    """Whether a line is a marker in another case, wording or spelling."""
    text = _remark(line, cell_type)
    words = _words(text)
    phrase = " ".join(words)
    if re.match(rf"({'|'.join(_EDGES)}) {_REGION}\b", phrase):  # Any text may follow a marker.
        return True
    if not (set(words) <= {*_EDGES, *_REGIONS, *_FILLERS} and re.search(rf"\b({_REGION}|hidden)\b", phrase)):
        return False
    is_tag = bool(re.fullmatch(r"\W*</?\w+>\W*", text))  # As in "# <solution>".
    is_shouted = cell_type == "code" and "#" in line and text.isupper()  # As in "x = 4  # SOLUTION".
    return bool(set(words) & set(_EDGES)) or is_tag or is_shouted


def _opens_unknown_region(line: str, source: str, cell_type: str) -> bool:
    """Whether a line is the first of a pair such as BEGIN SECRET and END SECRET."""
    opening = re.fullmatch(r"\W*(?:BEGIN|START)[\W_]+([A-Z][A-Z ]*?)\W*", _remark(line, cell_type))
    return bool(opening and re.search(rf"\b(END|STOP)[\W_]+{opening[1]}\b", source))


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
            if _resembles_marker(line, cell_type) or _opens_unknown_region(line, source, cell_type):
                raise ValueError(
                    f"{line.strip()!r}, which is nearly a marker and would hide nothing. Write ### BEGIN SOLUTION "
                    "and ### END SOLUTION (or HIDDEN TESTS, or MARK SCHEME); if it is no marker, reword it"
                )
            kept.append(line)
    if inside:
        raise ValueError(f"BEGIN {inside} without an END")
    return "\n".join(kept)


def _tagged(cell: dict[str, Any], pattern: str) -> list[str]:
    tags = cell.get("metadata", {}).get("tags", ())
    return [tag for tag in tags if re.search(rf"\b{pattern}\b", " ".join(_words(tag)))]


def is_solution(cell: dict[str, Any]) -> bool:
    """Whether students are to fill in a cell, by its markers, nbgrader's metadata or a tag."""
    labelled = cell.get("metadata", {}).get("nbgrader", {}).get("solution")
    return bool(labelled or _tagged(cell, "(solution|soln|sol|answer)")) or "BEGIN SOLUTION" in cell["source"]


def is_handout(notebook: Notebook) -> bool:
    return bool(notebook.get("metadata", {}).get("caffeviz", {}).get("handout"))


def _is_blank(cell: dict[str, Any], notebook: Notebook) -> bool:
    """Whether a cell has been handed out before, and still has its starter.

    Solved code cannot keep a line that raises, but an instructor may write an answer below YOUR ANSWER HERE.
    """
    starter = r"\s+".join(map(re.escape, _STARTERS.get(cell["cell_type"], [])))
    is_telling = cell["cell_type"] == "code" or is_handout(notebook)
    return bool(starter and is_telling and re.search(starter, cell["source"]))


def student_copy(notebook: Notebook) -> Notebook:
    """No solutions and no outputs at all, since students are to predict them. Open answers are folded."""
    notebook = copy.deepcopy(notebook)
    notebook.setdefault("metadata", {}).pop("widgets", None)
    for number, cell in enumerate(notebook["cells"], 1):
        try:
            source = without_solutions(cell["source"], cell["cell_type"])
        except ValueError as error:
            raise ValueError(f"cell {number} has {error}") from None
        if source == cell["source"] and not is_solution(cell):
            for tag in _tagged(cell, "(hidden test|mark scheme|instructors?|teachers?|private|secret)"):
                raise ValueError(
                    f"cell {number} has the tag {tag!r}, which hides nothing. Put its text between "
                    "### BEGIN HIDDEN TESTS and ### END HIDDEN TESTS, or remove the tag"
                )
        if is_solution(cell) and "BEGIN SOLUTION" not in cell["source"] and not _is_blank(cell, notebook):
            source = "\n".join(_STARTERS.get(cell["cell_type"], []))  # All of it is the solution.
        cell["source"] = source.replace("<details open>", "<details>")
        if cell["cell_type"] == "code":
            cell.update(outputs=[], execution_count=None)
        for name in list(cell.get("attachments", ())):
            if f"attachment:{name}" not in unquote(source):
                del cell["attachments"][name]
    return notebook
