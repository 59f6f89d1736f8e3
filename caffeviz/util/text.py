"""Sizes, times, counts, names, shapes and tables as plain text."""

from collections.abc import Container, Sequence


class Text(str):
    """A string that a notebook cell shows as it prints."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str(self)


def _three_digits(value: float, unit: str) -> str:
    for prefix in ("", "k", "M", "G"):
        if value < 999.5:
            return f"{value:.3g} {prefix}{unit}"
        value /= 1000
    return f"{value:.3g} T{unit}"


def format_bytes(nbytes: float) -> str:
    """Three significant digits in decimal units: ``200704`` gives ``'201 kB'``."""
    return _three_digits(nbytes, "B")


def format_flops(flops: float) -> str:
    return _three_digits(flops, "FLOP")


def _four_digits(value: float, units: Sequence[str]) -> str:
    """In the first unit that keeps the value below 1000; each unit is 1000 of the one before."""
    for unit in units:
        if value < 999.95 or unit == units[-1]:
            break
        value /= 1000
    places = 3 if value < 9.9995 else 2 if value < 99.995 else 1
    return f"{value:.{places}f} {unit}"


def duration(seconds: float) -> str:
    """``420.0 µs``. Always four digits, so that two runs' tables differ in their digits alone."""
    return _four_digits(seconds * 1e9, ("ns", "µs", "ms", "s"))


def rate(flops: float) -> str:
    """``81.25 GFLOP/s``."""
    return _four_digits(flops / 1e6, ("MFLOP/s", "GFLOP/s", "TFLOP/s"))


def counted(count: int, one: str, many: str = "") -> str:
    """``1 copy``, ``1,200 copies``."""
    return f"{count:,} {one if count == 1 else many or one + 's'}"


def printable(raw: bytes | str) -> str:
    """One line of text, with escapes for what is not UTF-8 or cannot be seen."""
    text = raw.decode("utf-8", "backslashreplace") if isinstance(raw, bytes) else raw
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def shape_text(shape: Sequence[int | None] | None) -> str:
    """Such as "3 × 32 × 32", with a question mark for what is unknown."""
    if shape is None:
        return "?"
    return " × ".join("?" if size is None else str(size) for size in shape) or "scalar"


def clip(text: str, most: int) -> str:
    """At most so many characters, the last an ellipsis if some are cut."""
    return text if len(text) <= most else text[: most - 1] + "…"


def table(rows: Sequence[Sequence[str]], left: Container[int] = (0,), indent: str = "  ") -> list[str]:
    """Aligned lines. The columns numbered in ``left`` are flush left, and the others flush right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    pads = [str.ljust if column in left else str.rjust for column in range(len(widths))]
    cells = ([pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)] for row in rows)
    return [(indent + "  ".join(row)).rstrip() for row in cells]
