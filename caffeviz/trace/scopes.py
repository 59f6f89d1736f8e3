"""``scope``: the layer that events belong to."""

from caffeviz.trace.hooks import Scope, this_thread


class scope:
    """Mark this thread's events with a layer and a pass: ``with scope("conv1", "forward"): ...``."""

    __slots__ = ("_names", "_outer")
    _sealed = False

    def __init__(self, layer: str, pass_name: str = "") -> None:
        self._names = (str(layer), str(pass_name))

    def __enter__(self) -> None:
        self._outer = this_thread.scope
        this_thread.scope = Scope(self._names, self._sealed)

    def __exit__(self, *_: object) -> None:
        inner, this_thread.scope = this_thread.scope, self._outer
        inner.finish()


class sealed_scope(scope):
    """A scope in which only caffeviz's own code runs, which spares each event the search for the user's line."""

    __slots__ = ()
    _sealed = True
