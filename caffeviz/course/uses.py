"""Which files and modules a text uses. Nothing is run, and a name in a comment is no use."""

import ast
import glob
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import unquote, urlsplit

# "assign" is a path that is put in a variable, which does not use what is inside a folder.
# "search" is a folder that is added to sys.path.
Kind = Literal["read", "write", "assign", "import", "search"]


class Use(NamedTuple):
    kind: Kind
    name: str  # A glob pattern, or for "import" a dotted name.


_LINKS = re.compile(
    r"""
      \]\( \s* <([^>]+)>                    # [text](<a target>)
    | \]\( \s* ((?:[^\s()] | \(\w*\))+)     # [text](target "title")
    | ^\ *\[[^\]]+\]: \s* (\S+)             # [name]: target
    | \b(?:src|href) = (?: "([^"]+)" | '([^']+)' | ([^\s>]+) )
    """,
    re.VERBOSE | re.MULTILINE,
)
_PROSE_COMMENT = re.compile(r"<!--.*?-->|^ *\[(//|comment)\]:[^\n]*", re.DOTALL | re.MULTILINE)
_UNKNOWN = "\0"  # Stands for a part of a path that only running the code would tell.
_JOINS = {"Path", "PurePath", "join", "joinpath", "str", "fspath", "resolve", "absolute", "abspath"}
_GLOBS = {"glob", "iglob", "rglob"}
_GLOB_FUNCTIONS = {"glob", "iglob", "glob.glob", "glob.iglob"}
_LISTINGS = {"listdir", "scandir", "iterdir", "walk", "copytree"}
_WRITES = re.compile(r"(im)?(save|write)|dump|export|tofile|to_(csv|json|pickle|html|excel|parquet)")
_UNREAD = {"mkdir", "makedirs", "rmtree", "remove", "unlink"}  # They name a path, and need nothing of it.


def uses_in_file(path: Path, content: bytes, is_imported: bool = False) -> list[Use]:
    """A module's imports and paths, a page's links, a prototxt's sources, or the entries of a list of files."""
    suffix = path.suffix.lower()
    if suffix not in (".py", ".md", ".html", ".prototxt", ".txt"):
        return []
    text = content.decode("utf-8-sig", "replace")
    if suffix == ".py":
        return uses_in_code([text], is_imported)
    if suffix == ".prototxt":
        fields = (
            r"""^[^#\n]*?\b(?:source|\w*net|mean_file|root_folder|weights|(module))\s*:\s*["'](.*?)["']"""
        )
        found = re.findall(fields, text, re.MULTILINE)
        return [Use("import", name) if module else Use("read", glob.escape(name)) for module, name in found]
    if suffix == ".txt":  # As ImageData and HDF5Data read them.
        entries = re.findall(r"(?im)^([^#\n]+\.(?:png|jpe?g|bmp|h5|hdf5))[ \t\d]*\r?$", text)
        return [Use("read", glob.escape(entry)) for entry in entries]
    return uses_in_prose(text)


def without_comments(prose: str) -> str:
    return _PROSE_COMMENT.sub("", prose)


def uses_in_prose(text: str) -> list[Use]:
    """The local files and folders that Markdown or HTML links to or shows."""
    targets = ["".join(groups) for groups in _LINKS.findall(without_comments(text))]
    local = [target for target in targets if not re.match(r"[\w+.-]+:|/|#", target)]
    return [Use("read", glob.escape(unquote(urlsplit(target).path))) for target in local]


def uses_in_code(cells: list[str], is_imported: bool = False) -> list[Use]:
    """The imports and paths in Python code, which may have IPython's magics and shell lines."""
    reader = _Reader(is_imported)
    for source in cells:
        reader.read(source)
    return reader.uses


def _statements(source: str) -> Iterator[ast.AST]:
    """Code with a starter in the middle of an expression does not parse, so it is read line by line."""
    from IPython.core.inputtransformer2 import TransformerManager

    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(TransformerManager().transform_cell(source))
    except (SyntaxError, ValueError):
        lines = source.strip().splitlines()
        for line in lines if len(lines) > 1 else ():
            yield from _statements(line.strip() + " pass" * line.rstrip().endswith(":"))
    else:
        yield tree


def _called(call: ast.Call) -> str:
    return getattr(call.func, "attr", "") or getattr(call.func, "id", "")


class _Reader(ast.NodeVisitor):
    """Puts together paths that are written in pieces, as in ``DATA / f"img_{number}.png"``."""

    def __init__(self, is_imported: bool) -> None:
        self.uses: list[Use] = []
        self._is_imported = is_imported
        self._variables: dict[str, str] = {}

    def read(self, source: str) -> None:
        for tree in _statements(source):
            self.visit(tree)

    def _path(self, node: ast.AST) -> str:
        match node:
            case ast.Constant(str(text)):
                return text
            case ast.Name(name):
                return self._variables.get(name, _UNKNOWN)
            case ast.FormattedValue(value):
                return self._path(value)
            case ast.JoinedStr(parts):
                return "".join(map(self._path, parts))
            case ast.BinOp(left, ast.Add() | ast.Div() as operator, right):
                return self._path(left) + "/" * isinstance(operator, ast.Div) + self._path(right)
            case ast.BinOp(template, ast.Mod()) | ast.Call(ast.Attribute(template, "format")):
                return re.sub(r"%[\d.]*[sdif]|{.*?}", _UNKNOWN, self._path(template))
            case ast.Call() if _called(node) in _JOINS:
                return "/".join(map(self._path, self._pieces(node))) or _UNKNOWN
        return _UNKNOWN

    def _pieces(self, call: ast.Call) -> list[ast.expr]:
        """A call's arguments, after the path whose method it is, if any."""
        owner = getattr(call.func, "value", None)
        return [owner, *call.args] if owner and self._path(owner) != _UNKNOWN else call.args

    def _note(self, kind: Kind, path: str, is_pattern: bool = False) -> None:
        path = re.sub(f"^({_UNKNOWN}/)+", "", path)  # As in Path(__file__).parent / "table.csv".
        # A name that is partly unknown must be in a known folder, or have a known start and suffix.
        if path and re.fullmatch(rf"[^{_UNKNOWN}\n]+(/.*|{_UNKNOWN}.*\.\w+)?", path):
            self.uses.append(
                Use(kind, re.sub(f"{_UNKNOWN}+", "*", path if is_pattern else glob.escape(path)))
            )

    def visit(self, node: ast.AST) -> None:
        self._visit_value(node, "read")

    def _visit_value(self, node: ast.AST, kind: Kind) -> None:
        path = self._path(node)
        if path.strip(_UNKNOWN + "/"):
            self._note(kind, path)
            self._visit_calls(node)  # As in f"{np.load('a.npy').sum()} in all".
        else:
            super().visit(node)

    def _visit_calls(self, node: ast.AST) -> None:
        if isinstance(node, ast.Call) and self._path(node) == _UNKNOWN:
            self.visit(node)
        else:
            for inner in ast.iter_child_nodes(node):
                self._visit_calls(inner)

    def visit_Expr(self, node: ast.Expr) -> None:
        if not isinstance(node.value, ast.Constant):  # A docstring is a comment.
            self.visit(node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        path = self._path(node.value)
        self._visit_value(node.value, "assign")
        for target in node.targets:
            if isinstance(target, ast.Name):
                self._variables[target.id] = path

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if ast.unparse(node.target) == "sys.path":
            for folder in getattr(node.value, "elts", ()):
                self._note("search", self._path(folder))
        else:
            self.generic_visit(node)

    def visit_If(self, node: ast.If) -> None:
        """An import does not run a module's self-test, which is apt to use the solutions."""
        if not (self._is_imported and ast.unparse(node.test) == "__name__ == '__main__'"):
            self.generic_visit(node)

    def visit_Import(self, node: ast.Import) -> None:
        self.uses += [Use("import", alias.name) for alias in node.names]

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        package = "." * node.level + (f"{node.module}." if node.module else "")
        self.uses += [Use("import", package + alias.name) for alias in node.names]

    def visit_Call(self, node: ast.Call) -> None:
        name, pieces = _called(node), [self._path(piece) for piece in self._pieces(node)]
        modes = [*pieces[1:2], *(self._path(word.value) for word in node.keywords if word.arg == "mode")]
        if name in ("run_cell_magic", "run_line_magic", "system", "getoutput"):
            self._read_magic(pieces)
        elif name in _GLOBS and (len(pieces) > 1 or ast.unparse(node.func) in _GLOB_FUNCTIONS):
            self._note("read", ("/**/" if name == "rglob" else "/").join(pieces), is_pattern=True)
        elif name in _LISTINGS and pieces:
            self._note("read", f"{pieces[0]}/")
        elif _WRITES.match(name) or (name in ("open", "File") and any(mode[:1] == "w" for mode in modes)):
            for piece in pieces:
                self._note("write", piece)
            for argument in [*node.args, *node.keywords]:
                self._visit_calls(argument)
        elif ast.unparse(node.func) in ("sys.path.append", "sys.path.insert") and pieces:
            self._note("search", pieces[-1])
        elif name == "import_module" and pieces:
            self.uses.append(Use("import", pieces[0]))
        elif name not in _UNREAD:
            self.generic_visit(node)

    def _read_magic(self, pieces: list[str]) -> None:
        """``%time`` takes Python, and ``%run`` and ``!cat`` take words, so each piece is read both ways."""
        if pieces[:1] == ["writefile"]:
            self._note("write", pieces[1].strip())
            return
        for piece in pieces:
            self.read(piece)
        is_script = pieces[:1] in (["bash"], ["sh"])
        commands = re.sub(r"(?m)(^|\s)#.*", "", "\n".join(pieces if is_script else pieces[:2]))
        for word in re.findall(r"[^\s'\"=;|<>]+\.\w+", commands):
            self._note("read", word, is_pattern=True)
