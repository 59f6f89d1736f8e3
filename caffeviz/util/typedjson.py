"""Reading our JSON files: each value is checked against the type that its field is annotated with."""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import types
import typing
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from caffeviz.util.text import format_bytes

Read = Callable[[Any], Any]


def read_json(path: str | os.PathLike[str], what: str, most_bytes: int) -> Any:
    file = Path(path).expanduser()
    if (size := file.stat().st_size) > most_bytes:
        raise ValueError(
            f"{path} is {format_bytes(size)}, and {what} can be at most {format_bytes(most_bytes)}"
        )
    try:
        return json.loads(file.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


class Mismatch(ValueError):
    """A value is not what its field needs. ``where`` grows as the error passes out through the document."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.where = ""

    def __str__(self) -> str:
        return f"{self.where}{self.args[0]}"


def mismatch(value: Any, wanted: str) -> Mismatch:
    return Mismatch(f" is {value!r:.60}, which is no valid {wanted}")


class Reader:
    """``reader(hint)`` is a function from JSON to that type. Numbers are never negative.

    A record, a dataclass or a NamedTuple, is an object by its fields' names or a list in their order.
    ``special`` gives the functions for types that are stored in a way of their own.
    """

    def __init__(self, special: Mapping[Any, Read] | None = None) -> None:
        self._readers = dict(special or {})

    def __call__(self, hint: Any) -> Read:
        if hint not in self._readers:
            self._readers[hint] = self._build(hint)
        return self._readers[hint]

    def fields(self, record: type) -> dict[str, Any]:
        hints = typing.get_type_hints(record)
        if dataclasses.is_dataclass(record):
            return {field.name: hints[field.name] for field in dataclasses.fields(record)}
        return hints

    def record(self, build: Callable[..., Any], fields: dict[str, Any]) -> Read:
        readers = [self(hint) for hint in fields.values()]
        places = [f".{name}" for name in fields]

        def read(value: Any) -> Any:
            row = list(map(value.get, fields)) if type(value) is dict else value
            if type(row) is not list or len(row) != len(readers):
                raise mismatch(value, getattr(build, "__name__", "record"))
            values = _each(readers, row, places.__getitem__)
            try:
                return build(*values)
            except (TypeError, ValueError) as error:
                raise Mismatch(f": {error}") from None

        return read

    def _build(self, hint: Any) -> Read:
        origin, inner = typing.get_origin(hint), typing.get_args(hint)
        if origin in (types.UnionType, typing.Union):  # Always "something | None".
            something = self(inner[0])
            return lambda value: None if value is None else something(value)
        if origin is Literal:
            return functools.partial(_one_of, inner)
        if origin in (tuple, list):
            return functools.partial(_sequence, origin, self(inner[0]))
        if origin is dict:
            return functools.partial(_mapping, inner[0], self(inner[1]))
        if dataclasses.is_dataclass(hint) or hasattr(hint, "_fields"):
            return self.record(hint, self.fields(hint))
        return functools.partial(_number if hint in (int, float) else _exactly, hint)


def _each(readers: list[Read], values: list[Any], place: Callable[[int], str]) -> list[Any]:
    results: list[Any] = []
    try:
        for read, value in zip(readers, values, strict=True):
            results.append(read(value))
    except Mismatch as error:
        error.where = place(len(results)) + error.where
        raise
    return results


def _sequence(kind: type, read: Read, value: Any) -> Any:
    return kind(_each([read] * len(_exactly(list, value)), value, "[{}]".format))


def _mapping(key_type: type, read: Read, value: Any) -> dict[Any, Any]:
    keys = list(_exactly(dict, value))
    if key_type is int and not all(map(str.isdecimal, keys)):
        raise mismatch(keys, "list of numbers")
    values = _each([read] * len(keys), list(value.values()), lambda at: f"[{keys[at]!r}]")
    return dict(zip(map(key_type, keys), values, strict=True))


def _one_of(choices: tuple[Any, ...], value: Any) -> Any:
    if value not in choices:
        raise Mismatch(f" is {value!r:.60}, and not one of {list(choices)}")
    return value


def _number(kind: type, value: Any) -> Any:
    if type(value) not in (int, kind) or not 0 <= value < 1e30:
        raise mismatch(value, kind.__name__)
    return kind(value)


def _exactly(kind: type, value: Any) -> Any:
    if type(value) is not kind:
        raise mismatch(value, kind.__name__)
    return value
