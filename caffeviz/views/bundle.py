"""Joining a view's ES modules into one, since a widget's module cannot import its neighbours.

Each module becomes a function scope of its own, so their top-level names never meet. Modules use
``import { a, b as c } from "./x.js"`` and ``export`` before a function, class or const; other forms are
refused. The style sheet beside a module (``x.css`` for ``x.js``) comes with it.
"""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

_SHARED = Path(__file__).resolve().parent / "shared"
_IMPORT = re.compile(r'^import\s*\{([^}]*)\}\s*from\s*"(\.[^"]+)";', re.M)
_EXPORT = re.compile(r"^export ((?:async )?(?:function\*?|class|const) ([\w$]+))", re.M)
_OTHER = re.compile(r"^(?:import|export)\b.*", re.M)


class Bundle(NamedTuple):
    script: str  # An ES module: its default export is anywidget's, and `startPage` starts a saved file.
    style: str  # The modules' style sheets, each after those it builds on, with a form feed between them.


@cache
def bundle(entry: Path) -> Bundle:
    """The module ``entry``, which exports ``render``, with all that it imports."""
    scopes: dict[Path, tuple[str, list[str]]] = {}
    scripts: list[str] = []
    styles: list[str] = []

    def link(path: Path, names: list[str], importers: tuple[Path, ...] = ()) -> str:
        """Add a module unless it is there, check that it exports ``names``, and give its variable."""
        if path in importers:
            raise ImportError("circular import: " + " -> ".join(p.name for p in (*importers, path)))
        if path not in scopes:
            add(path, (*importers, path))
        variable, exported = scopes[path]
        if missing := [name for name in names if name not in exported]:
            raise ImportError(f"{path} does not export {', '.join(missing)}")
        return variable

    def add(path: Path, importers: tuple[Path, ...]) -> None:
        def resolve(match: re.Match[str]) -> str:
            pairs = [name.strip().split(" as ") for name in match[1].split(",") if name.strip()]
            variable = link((path.parent / match[2]).resolve(), [pair[0] for pair in pairs], importers)
            return f"const {{ {', '.join(': '.join(pair) for pair in pairs)} }} = {variable};"

        source = _IMPORT.sub(resolve, path.read_text(encoding="utf-8"))
        exported = [match[2] for match in _EXPORT.finditer(source)]
        source = _EXPORT.sub(r"\1", source)
        if other := _OTHER.search(source):
            raise ImportError(f"{path}: cannot join a module that has `{other[0]}`")
        variable = f"$module{len(scopes)}"
        scopes[path] = variable, exported
        scripts.append(f"const {variable} = (() => {{\n{source}return {{ {', '.join(exported)} }};\n}})();")
        if (sheet := path.with_suffix(".css")).is_file():
            styles.append(sheet.read_text(encoding="utf-8"))

    widget, page = (link(_SHARED / f"{name}.js", [name]) for name in ("widget", "page"))
    view = link(entry.resolve(), ["render"])
    scripts.append(f"export default {widget}.widget({view}.render);")
    scripts.append(f"export const startPage = (data) => {page}.page({view}.render, data);")
    return Bundle("\n".join(scripts), "\f".join(styles))
