"""What all views share.

To write a view, make a folder with a subclass of ``View`` and an ES module::

    class CountView(View):
        module = Path(__file__).with_name("view.js")       # view.css beside it is picked up
        chosen = traitlets.Int(0).tag(sync=True)           # state that both sides read and write

        def __init__(self, counts, **options):
            self._counts = np.array(counts)                # a snapshot or a weak reference, never a blob
            super().__init__({"counts": self._counts}, **options)

        def text(self):                                    # the repr: no address, time or device name
            return f"{len(self._counts)} counts"

        def draw(self, figure):                            # the .png, the .svg and the notebook's picture;
            figure.add_subplot().plot(self._counts)        # for anything but a chart, define `drawing`

        def answer_total(self, stop):                      # serves request("total", { stop })
            return {"total": self._counts[:stop].sum()}

    import { button, h } from "../shared/dom.js";

    /** @param {import("../shared/host.js").Context} context */
    export function render({ el, payload, state, request, heading, announce, keys }) {
      heading("Counts", `${payload.counts.length} values`);
      el.append(button("Next", () => state.set("chosen", state.get("chosen") + 1)));
    }

The payload and the answers are JSON-like data that may hold numpy arrays and bytes (``wire.pack``).
``shared/host.js`` documents the context, ``palette`` the colours, ``shared/dom.css`` the classes, and ``bundle`` the
forms of import that modules may use. ``tests/browser/harness.py`` drives a view in JupyterLab and as a file.
"""

import base64
import contextlib
import os
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import anywidget
import traitlets

from caffeviz.trace import paused
from caffeviz.util import atomic
from caffeviz.views import budget, notebook, palette
from caffeviz.views.bundle import bundle
from caffeviz.views.drawing import Drawing, Lettering
from caffeviz.views.page import html_page
from caffeviz.views.paths import without_folders
from caffeviz.views.wire import pack

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_displayed: "weakref.WeakSet[View]" = weakref.WeakSet()  # The views that the running cell has displayed.
_published: "weakref.WeakSet[View]" = weakref.WeakSet()  # The open views that any cell has.


def _before_cell(_info: object = None) -> None:
    _displayed.clear()


def _after_cell(_result: object = None) -> None:
    _displayed.clear()
    with paused():
        for view in list(_published):
            view.catch_up()
            view._renew_picture()


class View(anywidget.AnyWidget):
    """A widget that also has a text form and a picture, and saves itself as HTML, PNG or SVG."""

    module: ClassVar[Path]
    formats: ClassVar[tuple[str, ...]] = (".html", ".png", ".svg")  # Add ".gif" along with `animation`.

    loaded: Any = None  # What show(path) read, which nothing else would keep alive.

    projector = traitlets.Bool(False, help="Fill the window, in large type.").tag(sync=True)
    _payload = traitlets.Bytes().tag(sync=True)
    _mark = traitlets.Unicode().tag(sync=True)
    _picture = traitlets.Unicode().tag(sync=True)  # In base64, once it differs from the one first displayed.
    _sheets = traitlets.Unicode().tag(sync=True)
    _esm = traitlets.Unicode().tag(sync=True)
    _css = traitlets.Unicode().tag(sync=True)

    def __init__(self, payload: Any, **state: Any) -> None:
        """``state`` gives first values to ``projector`` and the subclass's synced traits."""
        if unknown := state.keys() - self._state_names():
            raise TypeError(f"{type(self).__name__} has no option {', '.join(map(repr, sorted(unknown)))}")
        self.payload = payload
        self._outputs: list[notebook.Output] = []
        self._is_picture_old = False
        code = bundle(self.module)
        super().__init__(
            _esm=code.script, _css=palette.style_sheet(), _sheets=code.style, _payload=pack(payload), **state
        )
        self.on_msg(self._serve)
        budget.count(self)

    # What a view defines.

    def text(self) -> str:
        """The same words on every run and device, for terminals and for nbval to compare."""
        raise NotImplementedError

    def drawing(self, small: bool) -> Drawing | None:
        """The static picture, ``small`` for a notebook. A view that is a chart defines ``draw`` instead."""
        return None

    def draw(self, figure: "Figure") -> None:
        """Draw with matplotlib on an empty figure (7.2 x 4 inches and no layout engine, unless changed here)."""
        raise NotImplementedError

    def animation(self) -> bytes:
        """The GIF, for a view that lists ".gif" in ``formats``."""
        raise NotImplementedError

    def saved_payload(self) -> Any:
        """The payload of a saved page, which cannot ask the kernel for more."""
        return self.payload

    def saved_state(self) -> dict[str, Any]:
        """The settings that a saved page opens with."""
        return {name: getattr(self, name) for name in self._state_names()}

    def held_bytes(self) -> int:
        """About how much memory the view keeps. A view that holds more than its payload adds that."""
        return 50_000 + 2 * len(self._payload)

    def release(self) -> None:
        """Give up any copies that the view can do without; see ``budget``."""

    def catch_up(self) -> None:
        """Called after each cell. A view that follows something can ``update`` itself here."""

    # What a view gets.

    def update(self, payload: Any) -> None:
        """Send a new payload to wherever the view is displayed. The notebook's picture follows."""
        self.payload = payload
        self._payload = pack(payload)
        self._is_picture_old = True

    def keep(self, loaded: Any, nbytes: int) -> None:
        """Keep alive what was read from a file for this view."""
        self.loaded = loaded
        budget.count(self, nbytes)

    def close(self) -> None:
        """End the widget. In JupyterLab its picture takes its place."""
        budget.forget(self)
        _published.discard(self)
        if self.comm is not None:
            self.layout.close()
            super().close()
            # ipywidgets has set one of these to None, but the picture can still be displayed.
            for name in ("_repr_mimebundle_", "_ipython_display_"):
                self.__dict__.pop(name, None)
            self._payload, self._picture = b"", ""
            self.release()

    def picture(self) -> bytes:
        """The small PNG that the notebook stores."""
        with paused():
            if (drawing := self.drawing(small=True)) is None:
                from caffeviz.views.figures import as_drawing

                drawing = as_drawing(self.draw)
        whole = Drawing(340, drawing.height + 18, [Lettering(8, drawing.height + 8, notebook.REMINDER)])
        whole.paste(drawing, 0, 0)
        png = whole.render("small")
        return notebook.marked(png, self._mark) if self._mark else png

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the view in the format that the path's suffix names. HTML needs no kernel or network."""
        suffix = Path(path).suffix.lower()
        if suffix not in self.formats:
            raise ValueError(f"cannot save {os.fspath(path)}: this view saves as {', '.join(self.formats)}")
        with paused():
            if suffix == ".html":
                packed = pack({"payload": self.saved_payload(), "state": self.saved_state()})
                content = html_page(bundle(self.module), without_folders(self.text()), packed)
            elif suffix == ".gif":
                content = self.animation()
            elif (drawing := self.drawing(small=False)) is not None:
                content = drawing.render(suffix[1:])
            else:
                from caffeviz.views.figures import render

                content = render(self.draw, suffix[1:])
        atomic.write_bytes(os.path.expanduser(path), content)

    def display(self) -> None:
        """Display the view now, and not again as the result of this cell. Outside IPython, do nothing."""
        if notebook.shell() is not None:
            self._publish()
            _displayed.add(self)

    def __repr__(self) -> str:
        with paused():
            return self.text()

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict, dict]:
        widget = super()._repr_mimebundle_(**kwargs) if self.comm is not None else None
        data, metadata = widget or ({"text/plain": repr(self)}, {})
        with contextlib.suppress(ModuleNotFoundError):  # Python in a browser has no Pillow or matplotlib.
            data["image/png"] = base64.b64encode(self.picture()).decode("ascii")
        return data, metadata

    def _ipython_display_(self) -> None:
        if self not in _displayed:
            self._publish()

    def _output(self) -> tuple[dict, dict]:
        """The data and metadata to display, in the form that suits the client; see ``notebook``."""
        client = notebook.client()
        if client == "jupyterlab" and self.comm is not None:
            self._mark = self.model_id
        data, metadata = self._repr_mimebundle_()
        if client != "other" and "image/png" in data:
            data.pop(notebook.WIDGET, None)
        return data, metadata

    def _publish(self) -> None:
        self._picture = ""
        self._is_picture_old &= bool(self._outputs)
        output = notebook.Output(*self._output())
        if self.comm is not None:
            self._outputs.append(output)
            _published.add(self)
        notebook.call_on("pre_run_cell", _before_cell)
        notebook.call_on("post_run_cell", _after_cell)

    def _renew_picture(self, is_in_cell: bool = True) -> None:
        """After ``update``, replace the picture in the notebook. See ``notebook`` for the two ways to do that."""
        outputs = [output for output in self._outputs if output.has_picture]
        if not self._is_picture_old or not outputs or not (is_in_cell or self._mark):
            return
        self._is_picture_old = False
        picture = base64.b64encode(self.picture()).decode("ascii")
        for output in outputs if is_in_cell else ():
            output.replace_picture(picture)
        if self._mark:
            self._picture = picture

    def _state_names(self) -> set[str]:
        own = self.traits(sync=True).keys() - anywidget.AnyWidget.class_traits().keys()
        return {name for name in own if not name.startswith("_")}

    def _serve(self, _widget: object, message: Any, _buffers: object) -> None:
        if not isinstance(message, dict) or message.get("kind") != "request":
            return
        try:
            with paused():
                reply = pack({"value": getattr(self, f"answer_{message['name']}")(**message["args"])})
        except Exception as error:  # The view shows the reason, as no cell would.
            reply = pack({"error": str(error) or type(error).__name__})
        self.send({"kind": "reply", "id": message["id"]}, [reply])
        self._renew_picture(is_in_cell=False)
