"""Choosing the view for a thing, and displaying it once."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from caffeviz.device import device_of
from caffeviz.trace import paused

if TYPE_CHECKING:
    from caffeviz.views.base import View

# (module, class) of a thing -> its view. A thing's module is loaded already, so none is imported to test it.
_BY_CLASS = {
    ("caffeviz.blob", "Blob"): "blob.BlobView",
    ("caffeviz.syncedmem", "SyncedMemory"): "blob.BlobView",
    ("numpy", "ndarray"): "blob.BlobView",
    ("numpy", "generic"): "blob.BlobView",
    ("caffeviz.trace", "Trace"): "player.PlayerView",
    ("caffeviz.analysis.timeline", "Timeline"): "timeline.TimelineView",
    ("caffeviz.profiling", "GemmProfile"): "profiler.ProfileView",
    ("caffeviz.profiling", "Gemm"): "gemm.GemmView",
    ("caffeviz.db", "DB"): "gallery.GalleryView",
    ("caffeviz.net", "Net"): "net.NetView",
    ("caffeviz.net", "SGDSolver"): "training.TrainingView",
    ("caffeviz.net", "History"): "training.TrainingView",
}
_BY_MESSAGE = {
    "caffe.BlobProto": "blob.BlobView",
    "caffe.Datum": "record.RecordView",
    "caffe.NetParameter": "net.NetView",
    "caffe.BlobProtoVector": "net.BlobListView",
    "caffe.SolverState": "net.BlobListView",
    "caffe.SolverParameter": "training.ScheduleView",
}
_CHOICES = (
    "a Blob, SyncedMemory, host or device array, BlobProto, Trace or Timeline (or two, to compare them), "
    "gemm profile, open database, Datum, net or solver message, Net, solver or History, "
    "or the path of a file that holds one"
)


def _is_a(thing: object, module: str, name: str) -> bool:
    return isinstance(thing, getattr(sys.modules.get(module), name, ()))


def _view_name(thing: Any) -> str:
    for (module, name), view in _BY_CLASS.items():
        if _is_a(thing, module, name):
            return view
    if _is_a(thing, "google.protobuf.message", "Message") and thing.DESCRIPTOR.full_name in _BY_MESSAGE:
        return _BY_MESSAGE[thing.DESCRIPTOR.full_name]
    if device_of(thing) is not None:
        return "blob.BlobView"
    raise TypeError(f"cannot show a {type(thing).__name__}: show() takes {_CHOICES}.{_hint(thing)}")


def _hint(thing: object) -> str:
    if isinstance(thing, list | tuple):
        return " Show its items one by one, or make an array of it."
    if _is_a(thing, "torch", "Tensor"):
        return " Make an array of it: show(tensor.detach().cpu().numpy())."
    return " Make an array of it: show(np.asarray(image))." if _is_a(thing, "PIL.Image", "Image") else ""


def _view_of_files(things: tuple[Any, ...], options: dict[str, Any]) -> "View":
    """Fields that stock Caffe lacks do not stop a view; it lists them."""
    from caffeviz.loading import load_with_skipped

    with paused():
        read = [load_with_skipped(t) if isinstance(t, str | os.PathLike) else (t, []) for t in things]
    loaded, skipped = [thing for thing, _ in read], read[0][1]
    view = view_of(*loaded, **({"skipped": skipped} if skipped else {}), **options)
    paths = (os.path.expanduser(thing) for thing in things if isinstance(thing, str | os.PathLike))
    # A gallery opens its database by path; holding it would stop others from replacing it.
    kept = [thing for thing in loaded if not _is_a(thing, "caffeviz.db", "DB")]
    view.keep(kept, sum(os.path.getsize(path) for path in paths if os.path.isfile(path)))
    return view


def view_of(*things: Any, **options: Any) -> "View":
    """Build the view that ``show`` would display, to save it or to lay it out with other widgets."""
    if not things:
        raise TypeError(f"there is nothing to show: show() takes {_CHOICES}")
    if len(things) == 1 and _is_a(things[0], "caffeviz.views.base", "View"):
        if options:
            raise TypeError(f"this is a view already, so it takes no options (got {', '.join(options)})")
        return things[0]
    if any(isinstance(thing, str | os.PathLike) for thing in things):
        return _view_of_files(things, options)
    names = [_view_name(thing) for thing in things]
    if len(things) > 1 and names not in (["player.PlayerView"] * 2, ["timeline.TimelineView"] * 2):
        given = ", ".join(type(thing).__name__ for thing in things)
        raise TypeError(f"show() takes one thing, or two traces or timelines to compare, but got {given}")
    module, name = names[0].split(".")
    with paused():
        return getattr(import_module(f"caffeviz.views.{module}"), name)(*things, **options)


def show(*things: Any, **options: Any) -> "View":
    """Display the view of a thing, exactly once, and return it. Outside IPython it is only returned.

    It takes a Blob, SyncedMemory, array, BlobProto, Trace or Timeline (or two), gemm profile, database, Datum,
    net or solver message, Net, solver or History, or a path that ``load`` reads. ``projector=True`` makes any
    view fill the window; other options are the view's own.
    Looking changes nothing: no head moves and no event is recorded.
    """
    view = view_of(*things, **options)
    view.display()
    return view
