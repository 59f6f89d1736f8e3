"""The one rule for which of an instructor's files go out with lessons: those that the copy which goes out uses."""

import functools
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from caffeviz.course.markers import Notebook
from caffeviz.course.uses import Use, uses_in_code, uses_in_file, uses_in_prose, without_comments
from caffeviz.util.text import counted, printable

_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"}
_LISTED = 20  # Names in a line of the report.
Sieve = Callable[[set[Path]], set[Path]]  # Which of the files of a folder or a pattern may go.


class Companions(NamedTuple):
    given: dict[Path, bytes]  # By their paths from the lessons' folder.
    withheld: list[str]  # The other files there. A folder from which nothing goes is named once.
    outside: list[str]  # The paths that the lessons use, and that lead out of their folder.

    def report(self) -> list[str]:
        lines = []
        if self.given:
            lines.append(f"Given with them: {_listed([path.as_posix() for path in self.given])}")
        if self.withheld:
            lines.append(f"Withheld: {_listed(self.withheld)}")
            lines.append(
                "To give one of those, link to it in a lesson's text, or use it outside the solutions."
            )
        if self.outside:
            lines.append(f"Used but not given, since outside the lessons' folder: {_listed(self.outside)}")
        return lines


def _listed(names: list[str]) -> str:
    """In a long list, the files of one folder and suffix are counted."""
    groups: dict[str, list[str]] = {}
    for name in sorted(names):
        kind = Path(name).with_name(f"*{Path(name).suffix}").as_posix() if len(names) > _LISTED else name
        groups.setdefault(kind, []).append(name)
    shown = [
        f"{kind} ({counted(len(group), 'file')})" if len(group) > 5 else ", ".join(group)
        for kind, group in groups.items()
    ]
    return printable(", ".join(shown))


class _Gathered(NamedTuple):
    files: dict[Path, bytes]
    written: set[Path]  # The lessons make these anew, and the instructor's hold the solved results.
    uses: list[tuple[Path, Use]]  # Each with the folder of the file that has it.


def companions(
    folder: Path, originals: list[Notebook], copies: list[Notebook], read: Callable[[Path], bytes]
) -> Companions:
    """The files that the copies use, directly or through one another, each as ``read`` gives it."""
    solved = _gather(folder, originals, Path.read_bytes, lambda paths: paths)
    shared = solved
    if copies is not originals:
        shared = _gather(
            folder, copies, read, _sieve(folder, solved, originals, copies, read), solved.written
        )
    outside = sorted({use.name for place, use in shared.uses if _lies_outside(folder, place, use)})
    for name in {use.name for use in uses_in_prose(_prose_of(copies))}.intersection(outside):
        if Path(name).suffix.lower() in _PICTURES:
            raise ValueError(f"a lesson shows {name}, which lies outside {folder}; move the picture into it")
    return Companions(shared.files, list(_left_in(folder, Path(), shared.files)), outside)


def _lies_outside(folder: Path, place: Path, use: Use) -> bool:
    path = os.path.normpath(place / use.name)
    is_needed = use.kind == "search" or (use.kind == "read" and bool(use.name.strip("./")))
    return is_needed and path.startswith("..") and bool(glob.glob(path, root_dir=folder))


def _sieve(
    folder: Path,
    solved: _Gathered,
    originals: list[Notebook],
    copies: list[Notebook],
    read: Callable[[Path], bytes],
) -> Sieve:
    """Keeps back what only solutions, hidden tests, comments or withheld modules pick out, by name or by pattern."""
    texts = [text.decode(errors="replace") for path, text in solved.files.items() if path.suffix == ".py"]
    texts += [cell["source"] for notebook in originals for cell in notebook["cells"]]
    in_sight = set(without_comments(_prose_of(copies)).splitlines())
    lines = {line for text in texts for line in text.splitlines()} - in_sight
    open_uses = _gather(folder, copies, read, lambda paths: set()).uses
    names = _names_in("\n".join(lines)) - {part for _, use in open_uses for part in use.name.split("/")}
    hidden = [
        _files(folder, *each)[1] for each in set(solved.uses) - set(open_uses) if each[1].kind == "read"
    ]

    def sieve(paths: set[Path]) -> set[Path]:
        unnamed = {path for path in paths if not {path.stem, *path.parts[1:], path.name} & names}
        return unnamed.difference(*(picked for picked in hidden if not paths <= picked))

    return sieve


def _names_in(text: str) -> set[str]:
    """File names, the parts of paths, and quoted words, which may be a file's name without its suffix."""
    paths = re.findall(r"[\w.-]*\w[./][\w./-]*\w", text)
    return {part for path in paths for part in path.split("/")} | set(
        re.findall(r"""["']([\w .-]+)["']""", text)
    )


def _prose_of(notebooks: list[Notebook]) -> str:
    cells = [cell for notebook in notebooks for cell in notebook["cells"]]
    return "\n".join(cell["source"] for cell in cells if cell["cell_type"] == "markdown")


def _uses_of(notebooks: list[Notebook]) -> list[Use]:
    uses = uses_in_prose(_prose_of(notebooks))
    for notebook in notebooks:
        uses += uses_in_code([cell["source"] for cell in notebook["cells"] if cell["cell_type"] == "code"])
    return uses


def _gather(
    folder: Path,
    notebooks: list[Notebook],
    read: Callable[[Path], bytes],
    sieve: Sieve,
    written: Iterable[Path] = (),
) -> _Gathered:
    """Follow uses from file to file. A path in a variable comes last, since it may be there to be written."""
    uses = [(Path(), use) for use in sorted(_uses_of(notebooks), key=lambda use: use.kind == "assign")]
    roots = {Path()}  # Where imports are looked for.
    written = set(written)
    found: dict[Path, bytes] = {}
    files = functools.cache(_files)  # Many cells may go through one large folder.
    for place, use in uses:  # It grows meanwhile.
        paths: set[Path] = set()
        if use.kind == "search":
            roots.update(_existing(folder, {place, Path()}, use.name))
        elif use.kind == "write":
            written.update(*_files(folder, place, use))
        elif use.kind == "import":
            paths.update(_modules(folder, roots, place, use.name))
        else:
            named, matched = files(folder, place, use)
            paths = named | sieve(matched)
        for path in sorted(paths - written - found.keys()):
            found[path] = read(folder / path)
            uses += [(path.parent, inner) for inner in uses_in_file(path, found[path], use.kind == "import")]
    return _Gathered(dict(sorted(found.items())), written - found.keys(), uses)


def _files(folder: Path, place: Path, use: Use) -> tuple[set[Path], set[Path]]:
    """The files that a use names, and those that it takes in as a folder or a pattern, which are never Python's.

    A path in a file may start from that file's own place, or from the lessons' folder.
    """
    named: set[Path] = set()
    matched: set[Path] = set()
    for path in _existing(folder, {place, Path()}, use.name):
        if (folder / path).is_file():
            (matched if _is_pattern(use.name) else named).add(path)
        # A bare word, as in blobs["data"], is not the folder of that name, unless that is a database.
        elif ("/" in use.name and use.kind != "assign") or (folder / path / "data.mdb").exists():
            matched.update(_files_under(folder, path))
    return named, {path for path in matched if path.suffix != ".py"}


def _files_under(folder: Path, place: Path) -> Iterator[Path]:
    """A link is followed, unless it leads back up, which would give all that lies around the folder."""
    passed = [(folder / each).resolve() for each in (place, *place.parents)]
    for path in _existing(folder, {place}, "*"):
        if (folder / path).is_file():
            yield path
        elif not any(each.is_relative_to(os.path.realpath(folder / path)) for each in passed):
            yield from _files_under(folder, path)


def _is_pattern(name: str) -> bool:
    return glob.has_magic(re.sub(r"\[[*?[]\]", "", name))


def _existing(folder: Path, starts: set[Path], pattern: str) -> Iterator[Path]:
    for start in starts if not os.path.isabs(pattern) else ():
        for name in glob.glob(pattern, root_dir=folder / start, recursive=True):
            path = Path(os.path.normpath(start / name))
            if path.parts and not _is_private(path):
                yield path


def _modules(folder: Path, roots: set[Path], place: Path, name: str) -> Iterator[Path]:
    """The files that importing a dotted name would run."""
    if dots := len(name) - len(name.lstrip(".")):
        roots = {Path(*place.parts[: len(place.parts) + 1 - dots])}
    for path in roots if dots else roots | {place}:
        for part in name.lstrip(".").split("."):
            path /= part
            for module in (Path(f"{path}.py"), path / "__init__.py"):
                if os.path.isfile(folder / module) and not _is_private(module):
                    yield module


def _is_private(path: Path) -> bool:
    """Other notebooks, tests, and the copies that editors and Python keep, any of which may hold solutions.

    So is whatever lies outside the folder, since ".." starts with a dot.
    """
    hidden = any(part.startswith(".") or part in ("__pycache__", "conftest.py") for part in path.parts)
    return hidden or path.suffix in (".ipynb", ".pyc", ".bak", ".orig") or path.name.endswith("~")


def _left_in(folder: Path, place: Path, given: Mapping[Path, bytes]) -> Iterator[str]:
    opened = {parent for path in given for parent in path.parents}
    for path in sorted(place / name for name in os.listdir(folder / place)):
        is_lesson = path.suffix == ".ipynb" and place == Path()
        if path in opened:
            yield from _left_in(folder, path, given)
        elif not (path in given or is_lesson or path.name.startswith((".", "__pycache__"))):
            yield path.as_posix() + "/" * (folder / path).is_dir()
