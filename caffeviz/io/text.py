"""Prototxt: protobuf's parser, with errors that point at the line and a way past the fields of forks."""

import difflib
import io
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from google.protobuf import text_format

from caffeviz.io.spellings import explain_mixture
from caffeviz.proto import LayerParameter, NetParameter, SolverParameter

MAX_DEPTH = 100

_TOKEN = re.compile(r"""\#.*|"(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?|[\w.+-]+|\S""")
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_VALUE = re.compile(r"""[\w.+-]+|".*"|'.*'""")
_QUOTES = "\"'"
# The ceil_mode of many forks, DenseNet's among them, says what Caffe's round_mode does.
_ROUND_MODES = dict.fromkeys(["false", "False", "f", "0"], "FLOOR")
_ROUND_MODES |= dict.fromkeys(["true", "True", "t", "1"], "CEIL")


@dataclass(frozen=True)
class SkippedField:
    """A field, or a value of an enum field, that stock Caffe's schema lacks."""

    name: str  # In a binary file, which stores no names, the field's number.
    parent: str  # The message or enum that lacks it.
    line: int | None = None
    nearest: str | None = None
    layer: str | None = None  # The name of the layer that it stood in.
    path: tuple[str, ...] = ()  # The names of the blocks around it, and of its field.
    doubt: str = ""  # Why it cannot be trusted, if it was read as another field.

    def __str__(self) -> str:
        if self.doubt:
            return f"layer {self.layer!r}: {self.doubt}"
        place = f"line {self.line}: " if self.line else ""
        hint = f' (the nearest known name is "{self.nearest}")' if self.nearest else ""
        return f'{place}{self.parent} has no "{self.name}"{hint}'


@dataclass
class _Field:
    """Where one field stands in the text."""

    path: tuple[str, ...]
    line: int
    start: int
    end: int = 0
    value: str = ""  # Its last token; for a block or list, its opening bracket.
    parent: "_Field | None" = None
    name: "_Field | None" = None  # For a block: the field in it that is called "name".


def _scan(text: str) -> Iterator[_Field]:
    """Every field, inner ones first, found without a schema. Bad syntax ends the scan."""
    enclosing: list[_Field] = []  # Open blocks and lists, each with its bracket as its value.
    field, ended, colon = None, None, False
    line, counted = 1, 0
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word[0] == "#":
            continue
        if ended and (word in ",;" or (word[0] in _QUOTES and ended.value[0] in _QUOTES)):
            ended.end = token.end()  # A separator, or more of a split string.
            continue
        if ended:
            yield ended
            ended = None
        path, bracket = (enclosing[-1].path, enclosing[-1].value) if enclosing else ((), "")
        if word in ("{", "<", "[") and (field or bracket == "["):
            if len(enclosing) == MAX_DEPTH:
                raise ValueError(f"line {line}: blocks are nested more than {MAX_DEPTH} deep")
            # A block inside a list is no field by itself.
            enclosing.append(field or _Field(path, 0, 0, parent=enclosing[-1]))
            enclosing[-1].value, field = word, None
        elif bracket + word in ("{}", "<>", "[]") and not field:
            enclosing[-1].end = token.end()
            ended = closed if (closed := enclosing.pop()).line else None
        elif bracket == "[":
            continue
        elif not field and _NAME.fullmatch(word):
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            field, colon = _Field((*path, word), line, token.start()), False
            if enclosing:
                field.parent = enclosing[-1]
                if word == "name":
                    field.parent.name = field
        elif field and word == ("-" if colon else ":"):
            colon = True
        elif field and colon and _VALUE.fullmatch(word):
            field.value, field.end = word, token.end()
            ended, field = field, None
        else:
            return
    if ended:
        yield ended


def leading_names(text: str) -> Iterator[str]:
    """The names of the outermost fields, in order."""
    return (field.path[0] for field in _scan(text))


def _with_owners(text: str, root: Any) -> Iterator[tuple[_Field, Any]]:
    """Each field with the descriptor of the message around it, but none inside an unknown block."""
    for field in list(_scan(text)):  # To the end first, so that each block knows its name.
        owner = root
        for step in field.path[:-1]:
            owner = owner and getattr(owner.fields_by_name.get(step), "message_type", None)
        if owner is not None:
            yield field, owner


def _layer_name(field: _Field, text: str) -> str | None:
    """The name of the layer around a field. V0 has it in a block of its own, inside the layer's."""
    name, block = None, field.parent
    while block:
        if block.path[-1] in ("layer", "layers") and not name:
            name = ""
            if block.name:
                with suppress(text_format.ParseError):  # Parsing the whole text reports it.
                    name = text_format.Parse(text[block.name.start : block.name.end], NetParameter()).name
        block = block.parent
    return name


def _unknown(field: _Field, owner: Any, text: str) -> SkippedField | None:
    """The field's name or enum value, if the schema lacks it."""
    name, known = field.path[-1], owner.fields_by_name
    if name in known and known[name].enum_type and _NAME.fullmatch(field.value):
        name, owner = field.value, known[name].enum_type
        known = owner.values_by_name
    if name in known:
        return None
    name, parent = name[:99], owner.full_name.removeprefix("caffe.")
    nearest = _nearest(name, tuple(known))
    return SkippedField(name, parent, field.line, nearest, _layer_name(field, text), field.path)


@lru_cache(maxsize=256)
def _nearest(name: str, known: tuple[str, ...]) -> str:
    return difflib.get_close_matches(name, known, 1, 0)[0]


def _refusal(skip: SkippedField) -> str:
    bare = replace(skip, nearest=None)
    for other in NetParameter.DESCRIPTOR, SolverParameter.DESCRIPTOR:
        if len(skip.path) == 1 and skip.name in other.fields_by_name:
            return f"{bare}; the file looks like a {other.name}"
    if skip.parent == "V1LayerParameter" and skip.name in LayerParameter.DESCRIPTOR.fields_by_name:
        return f"{bare}: only the current 'layer' block has it, and this one is an old 'layers' block"
    return (
        f"{skip}. If it belongs to a fork of Caffe, delete it from the file; or in Python, use what "
        "caffeviz.load(path, skip_unknown=True) returns in place of the path"
    )


def _syntax_error(error: text_format.ParseError, text: str) -> ValueError:
    lines = text.rstrip().split("\n")
    number, column = min(error.GetLine() or len(lines), len(lines)), error.GetColumn() or 1
    reason = re.sub(r"^\d+(:\d+)? : ('.*?': )?", "", str(error), flags=re.DOTALL)[:200]
    excerpt = lines[number - 1][max(0, column - 80) : column + 80].strip()
    if re.search("[\udc80-\udcff]", excerpt.partition("#")[0]):
        reason = "outside comments, the text must be UTF-8."
    elif "unicodeescape" in reason:
        reason = "a backslash begins an escape; write a path with / or with doubled backslashes"
    elif reason in ('Expected "}".', 'Expected ">".'):
        reason += " The file ends inside a block."
    return ValueError(f"line {number}: {reason.rstrip('.')}, in {excerpt!r}")


def parse_text(text: str, message_type: Any, skip_unknown: bool = False) -> tuple[Any, list[SkippedField]]:
    """Parse prototxt held in a string. Gives the message and what was skipped to get it."""
    with suppress(text_format.ParseError):
        return text_format.Parse(text, message_type()), []
    kept, skipped, end = [], [], 0
    for field, owner in _with_owners(text, message_type.DESCRIPTOR):
        name, substitute = field.path[-1], ""
        if problem := explain_mixture(owner, name, field.value):
            raise ValueError(f"line {field.line}: {problem}")
        if (owner.name, name) == ("PoolingParameter", "ceil_mode") and field.value in _ROUND_MODES:
            substitute = f"round_mode: {_ROUND_MODES[field.value]}"
        elif skip := _unknown(field, owner, text):
            if not skip_unknown:
                raise ValueError(_refusal(skip))
            skipped.append(skip)
            if skip.parent == "V1LayerParameter.LayerType":  # V0's type is a string, so it can keep the name.
                substitute = f'layer {{ type: "{skip.name}" }}'
        else:
            continue
        line_ends = "\n" * text.count("\n", field.start, field.end)  # So later errors keep their lines.
        kept += [text[end : field.start], f" {substitute} {line_ends}"]
        end = field.end
    text = "".join([*kept, text[end:]])
    try:
        return text_format.Parse(text, message_type()), skipped
    except text_format.ParseError as error:
        raise _syntax_error(error, text) from None


def format_proto(message: Any, max_values: int | None = None) -> str:
    """A message as prototxt. With ``max_values``, longer runs of numbers or bytes end in a comment."""
    out = io.StringIO()

    def write(message: Any, indent: str) -> None:
        for field, value in message.ListFields():
            single = isinstance(value, str | bytes) or not hasattr(value, "extend")
            cut = 0
            if max_values is not None and (isinstance(value, bytes) or not (single or field.message_type)):
                cut, value = len(value) - max_values, value[:max_values]
            for item in [value] if single else value:
                if field.message_type:
                    out.write(f"{indent}{field.name} {{\n")
                    write(item, indent + "  ")
                    out.write(f"{indent}}}\n")
                else:
                    text_format.PrintField(field, item, out, len(indent), as_utf8=False)
            if cut > 0:
                out.write(f"{indent}# ... and {cut:,} more {'bytes' if single else 'values'}\n")

    write(message, "")
    return out.getvalue()
