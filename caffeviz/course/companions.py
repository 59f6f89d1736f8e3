"""The one rule for which of an instructor's files go out with lessons: those that the copy which goes out uses."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from caffeviz.course.markers import Notebook
from caffeviz.course.uses import Use, uses_in_code, uses_in_file, uses_in_prose, without_comments
from caffeviz.util.text import counted, printable

_PICTURES = {".png", ".jpg", ".jpeg", ".gif", ".svg", ".webp"}
_LISTED = 20  # Names in a line of the report.


class Companions(NamedTuple):
    given: dict[Path, bytes]  # By their paths from the lessons' folder.
    withheld: list[str]  # The other files there. A folder from which nothing goes is named once.

    def report(self) -> list[str]:
        lines = []
        if self.given:
            lines.append(f"Given with them: {_listed([path.as_posix() for path in self.given])}")
        if self.withheld:
            lines.append(f"Withheld: {_listed(self.withheld)}")
            lines.append(
                "To give one of those, link to it in a lesson's text, or use it outside the solutions."
            )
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


def companions(
    folder: Path, originals: list[Notebook], copies: list[Notebook], read: Callable[[Path], bytes]
) -> Companions:
    """The files that the copies use, directly or through one another, each as ``read`` gives it.

    A folder or a pattern gives the files in it, but for Python files and those that only the originals name.
    """
    for use in uses_in_prose(_prose_of(copies)):
        if (
            use.name.startswith("..")
            and Path(use.name).suffix.lower() in _PICTURES
            and (folder / use.name).is_file()
        ):
            raise ValueError(
                f"a lesson shows {use.name}, which lies outside {folder}; move the picture into it"
            )
    secret = set() if copies is originals else _secret_names(folder, originals, copies, read)

    def matches(path: Path) -> bool:
        return path.suffix != ".py" and not {path.stem, *path.parts[1:], path.name} & secret

    given = _gather(folder, copies, read, matches)
    return Companions(given, list(_left_in(folder, Path(), given)))


def _secret_names(
    folder: Path, originals: list[Notebook], copies: list[Notebook], read: Callable[[Path], bytes]
) -> set[str]:
    """The names that stand in solutions, hidden tests, comments or withheld modules, and in no use by the copies."""
    whole = _gather(folder, originals, Path.read_bytes, lambda path: False)
    texts = [content.decode(errors="replace") for path, content in whole.items() if path.suffix == ".py"]
    texts += [cell["source"] for notebook in originals for cell in notebook["cells"]]
    in_sight = set(without_comments(_prose_of(copies)).splitlines())
    lines = {line for text in texts for line in text.splitlines()} - in_sight

    uses = _uses_of(copies)
    for path, content in _gather(folder, copies, read, lambda path: False).items():
        uses += uses_in_file(path, content)
    return _names_in("\n".join(lines)) - {part for use in uses for part in use.name.split("/")}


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
    folder: Path, notebooks: list[Notebook], read: Callable[[Path], bytes], matches: Callable[[Path], bool]
) -> dict[Path, bytes]:
    """Follow uses from file to file. ``matches`` says which files a folder or a pattern may give."""
    uses = [(Path(), use) for use in _uses_of(notebooks)]  # Each with the folder of the file that has it.
    roots = {Path()}  # Where imports are looked for.
    written: set[Path] = set()  # The lesson makes these anew, and the instructor's hold the solved results.
    found: dict[Path, bytes] = {}
    for place, use in uses:  # It grows meanwhile.
        if use.kind == "search":
            roots.update(_existing(folder, {place, Path()}, use.name))
        elif use.kind == "write":
            written.update(_files(folder, place, use, matches))
        else:
            is_import = use.kind == "import"
            paths = (
                _modules(folder, roots, place, use.name) if is_import else _files(folder, place, use, matches)
            )
            for path in set(paths) - written - found.keys():
                found[path] = read(folder / path)
                uses += [(path.parent, inner) for inner in uses_in_file(path, found[path])]
    return dict(sorted(found.items()))


def _files(folder: Path, place: Path, use: Use, matches: Callable[[Path], bool]) -> Iterator[Path]:
    """A path in a file may start from that file's own place, or from the lessons' folder."""
    for path in _existing(folder, {place, Path()}, use.name):
        if (folder / path).is_file():
            if matches(path) or not _is_pattern(use.name):
                yield path
        # A bare word, as in blobs["data"], is not the folder of that name, unless that is a database.
        elif ("/" in use.name and use.kind != "assign") or (folder / path / "data.mdb").exists():
            inside = filter(matches, _existing(folder, {path}, "**/*"))
            yield from (each for each in inside if (folder / each).is_file())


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
