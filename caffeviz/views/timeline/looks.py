"""How each style of item looks. The widget is sent this table, and the picture reads it here."""

from typing import NamedTuple

THIN = 2  # Items of fewer pixels are not drawn one by one.
MOST_ARROWS = 40  # More would hide what they join.


class Look(NamedTuple):
    """Colours are tokens of the palette."""

    fill: str
    ink: str = "bg"  # Of its label.
    edge: str = ""
    hatched: bool = False
    key: str = ""  # What the style means, if its row does not say.


LOOKS = {
    "layer": Look("line", "text"),
    "host": Look("host"),
    "launch": Look("host-soft", "host", "host", key="launch"),
    "device": Look("device"),
    "copy": Look("good", key="pinned copy"),
    "pageable": Look("accent", key="pageable copy"),
    "wait": Look("bad-soft", "bad", "bad", hatched=True, key="the host waits"),
    "backward": Look("muted", key="backward pass"),
}
