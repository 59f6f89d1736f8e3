"""The static drawing layer."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from caffeviz.views import palette
from caffeviz.views.drawing import Box, Drawing, Lettering, Pixels, fitted, gif, width_of


@pytest.mark.parametrize(("kind", "scale"), [("small", 1), ("png", 2)])
def test_items_have_their_places_and_exact_colours(kind, scale):
    part = Drawing(
        40, 20, [Box(0, 0, 20, 20, "panel"), Pixels(20, 0, 20, 20, np.uint8([[[9, 90, 200], [240] * 3]]))]
    )
    whole = Drawing(10)
    whole.paste(part, 5, 10)
    whole.arrow((0, 5), (40, 5), "device")
    image = Image.open(io.BytesIO(whole.render(kind))).convert("RGB")
    assert image.size == (45 * scale, 30 * scale)
    found = [
        image.getpixel((x * scale, y * scale)) for x, y in [(2, 20), (15, 20), (30, 20), (40, 20), (34, 5)]
    ]
    assert found == [(255, 255, 255), palette.rgb("panel"), (9, 90, 200), (240,) * 3, palette.rgb("device")]


@given(st.text(max_size=40) | st.just("</text>&<script>"))
def test_any_text_stays_text_and_is_cut_to_its_room(text):
    drawing = Drawing(99, 20, [Lettering(0, 10, f"a{text}")])
    (label,) = ElementTree.fromstring(drawing.render("svg")).iterfind("{*}text")
    assert label.text == "a" + "".join(c if c.isprintable() else " " for c in text)
    assert drawing.render("small").startswith(b"\x89PNG")
    assert width_of(fitted(text, 60, 12), 12) <= 60


def test_a_film_has_each_frame_for_its_time():
    frames = [(Drawing(20, 20, [Box(x, 0, 9, 9, "host", "text", "hatched")]), 100 + 10 * x) for x in (0, 9)]
    film = Image.open(io.BytesIO(gif(frames)))
    film.seek(1)
    assert (film.n_frames, film.info["duration"]) == (2, 190)
