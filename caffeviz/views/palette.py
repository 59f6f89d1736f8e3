"""The colours of all views, in the browser and in static pictures, which are always drawn on white."""

from importlib.util import find_spec
from pathlib import Path

import numpy as np

#: A token's colour in the light theme and in the dark one. Style sheets use it as ``var(--cv-TOKEN)``.
_TOKENS = {
    "bg": ("#ffffff", "#16181c"),
    "panel": ("#f5f6f8", "#20242a"),
    "line": ("#dde1e6", "#363c45"),
    "line-strong": ("#a2a9b3", "#69727f"),
    "text": ("#1c2128", "#e6e9ed"),
    "muted": ("#59626e", "#a0a9b5"),
    "accent": ("#5145b5", "#b3abff"),
    "accent-soft": ("#eeecfb", "#302c55"),
    # The host is blue and the device is orange, everywhere.
    "host": ("#0069a8", "#5cb8ee"),
    "host-soft": ("#e3f1fa", "#15324a"),
    "device": ("#b35400", "#f5a742"),
    "device-soft": ("#fdefdc", "#432d12"),
    "good": ("#007657", "#48cfa5"),
    "good-soft": ("#e0f5ee", "#12382e"),
    "warn": ("#775a00", "#ecd05a"),
    "warn-soft": ("#fdf6d4", "#39320f"),
    "bad": ("#b3236b", "#ff8fc0"),
    "bad-soft": ("#fce8f1", "#481c31"),
    "series-0": ("#0069a8", "#5cb8ee"),
    "series-1": ("#b35400", "#f5a742"),
    "series-2": ("#009e73", "#48cfa5"),
    "series-3": ("#c2609a", "#e89cc6"),
    "series-4": ("#5145b5", "#b3abff"),
    "series-5": ("#6b7480", "#b9c0c9"),
    # Values: negative, zero at 3, positive.
    "map-0": ("#12397a", "#c4e6ff"),
    "map-1": ("#3580c2", "#4fa0e8"),
    "map-2": ("#a0c9e6", "#28578c"),
    "map-3": ("#f1f0ee", "#24262b"),
    "map-4": ("#f2b49a", "#8a3a32"),
    "map-5": ("#d2553f", "#e8705a"),
    "map-6": ("#7c0f22", "#ffd9c4"),
}

#: Token -> "#rrggbb" in the light theme.
COLOURS = {token: light for token, (light, _) in _TOKENS.items()}

#: Six colour-blind-safe colours for curves and categories.
SERIES = [COLOURS[f"series-{i}"] for i in range(6)]


def font_file(face: str) -> str:
    """One of matplotlib's own fonts, found without importing matplotlib."""
    package = Path(find_spec("matplotlib").origin).parent  # type: ignore[arg-type, union-attr]
    return str(package / "mpl-data" / "fonts" / "ttf" / f"{face}.ttf")


def colour(name: str) -> str:
    """A token as "#rrggbb". Anything else stays as it is."""
    return COLOURS.get(name, name)


def rgb(name: str) -> tuple[int, ...]:
    """A token's red, green and blue, from 0 to 255."""
    return tuple(bytes.fromhex(COLOURS[name][1:]))


def tint(name: str, share: float) -> str:
    """A share of a token's colour, on white."""
    return "#" + bytes(round(255 + share * (channel - 255)) for channel in rgb(name)).hex()


def diverging(steps: int = 255, is_dark: bool = False) -> np.ndarray:
    """The zero-centred colour map, as ``steps`` x 3 bytes from most negative to most positive."""
    stops = np.array([list(bytes.fromhex(_TOKENS[f"map-{i}"][is_dark][1:])) for i in range(7)])
    at = np.linspace(0, 6, steps)
    return np.stack([np.interp(at, range(7), channel) for channel in stops.T], 1).round().astype(np.uint8)


def _theme(is_dark: bool) -> str:
    colours = "".join(f"--cv-{token}:{pair[is_dark]};" for token, pair in _TOKENS.items())
    return f"{{color-scheme:{'dark' if is_dark else 'light'};--cv-dark:{is_dark:d};{colours}}}"


def style_sheet() -> str:
    """The tokens as CSS. They follow the theme of JupyterLab, VS Code, Colab or the page, or else the system's."""
    light = '[data-jp-theme-light="true"], .vscode-light, [theme="light"], [data-cv-theme="light"]'
    dark = '[data-jp-theme-light="false"], .vscode-dark, [theme="dark"], [data-cv-theme="dark"]'
    return (
        f".cv-root, .cv-page {_theme(False)}\n"
        f"@media (prefers-color-scheme: dark) {{ .cv-root, .cv-page {_theme(True)} }}\n"
        f":is({light}) :is(.cv-root, .cv-page) {_theme(False)}\n"
        f":is({dark}) :is(.cv-root, .cv-page) {_theme(True)}"
    )
