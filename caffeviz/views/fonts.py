"""The fonts of static pictures: those that come with matplotlib, and the system's for Chinese and the like."""

import unicodedata
from functools import cache
from typing import TYPE_CHECKING

from caffeviz.views.palette import font_file

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

_FACES = {"": "Sans", "bold": "Sans-Bold", "mono": "SansMono", "mono bold": "SansMono-Bold"}
_WIDE = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "Arial Unicode MS")


@cache
def wide_family() -> str:
    """An installed font with Chinese, Japanese and Korean letters, or else the usual one."""
    from matplotlib.font_manager import fontManager

    installed = {font.name for font in fontManager.ttflist}
    return next((name for name in _WIDE if name in installed), "DejaVu Sans")


@cache
def _load(face: str, size: int, is_wide: bool) -> "FreeTypeFont":
    from PIL import ImageFont

    path = font_file("DejaVu" + _FACES[face])
    if is_wide:
        from matplotlib.font_manager import findfont

        path = findfont(wide_family())
    return ImageFont.truetype(path, size, layout_engine=ImageFont.Layout.BASIC)


def font_for(text: str, size: int, face: str = "") -> "FreeTypeFont":
    is_wide = not text.isascii() and any(unicodedata.east_asian_width(letter) == "W" for letter in text)
    return _load(face, size, is_wide)


def width_of(text: str, size: int, face: str = "") -> float:
    return font_for(text, size, face).getlength(text)
