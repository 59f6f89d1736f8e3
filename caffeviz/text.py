"""Plain-text forms of sizes, counts and tables."""

from collections.abc import Sequence


class Text(str):
    """A string that a notebook cell shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def format_bytes(nbytes: float) -> str:
    """Three significant digits in decimal units: ``200704`` gives ``'201 kB'``."""
    for unit in ("B", "kB", "MB", "GB"):
        if nbytes < 999.5:
            return f"{nbytes:.3g} {unit}"
        nbytes /= 1000
    return f"{nbytes:.3g} TB"


def counted(count: int, one: str, many: str = "") -> str:
    """``1 copy``, ``1,200 copies``."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    """Indented lines with the first column flush left and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  " + "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
