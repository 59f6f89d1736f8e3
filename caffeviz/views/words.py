"""These live in ``caffeviz.text``."""

from caffeviz.text import clip, printable, shape_text

__all__ = ["clip", "printable", "shape_text"]
