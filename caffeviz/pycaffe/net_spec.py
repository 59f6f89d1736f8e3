"""Writing a net in Python: ``n.conv = layers.Convolution(n.data, kernel_size=5)``, then ``n.to_proto()``."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from caffeviz import proto
from caffeviz.proto import LayerParameter, NetParameter

# A layer type's own block of options: "LRN" -> "lrn_param".
_BLOCKS = {
    field.message_type.name.removesuffix("Parameter"): field.name
    for field in LayerParameter.DESCRIPTOR.fields
    if field.name.endswith("_param")
}


class Function:
    """One layer: its type, the tops that it reads, and its options."""

    def __init__(self, type_name: str, inputs: tuple["Top", ...], params: dict[str, Any]) -> None:
        for i, top in enumerate(inputs):
            if not isinstance(top, Top):
                raise TypeError(f"input {i} of {type_name} must be a layer's top, not {type(top).__name__}")
        self.type_name, self.inputs, self.params = type_name, inputs, params
        self.in_place = params.pop("in_place", False)
        self.tops = tuple(Top(self, n) for n in range(params.pop("ntop", 1)))


@dataclass(frozen=True)
class Top:
    """Output number ``n`` of the layer ``fn``."""

    fn: Function
    n: int

    def to_proto(self) -> NetParameter:
        return to_proto(self)


class NetSpec:
    """A net under construction. Each attribute or item that is set names a top, and the layer that makes it."""

    tops: dict[str, Top | Function]

    def __init__(self) -> None:
        vars(self)["tops"] = {}

    def __setitem__(self, name: str, top: Top | Function) -> None:
        self.tops[name] = top

    def __getitem__(self, name: str) -> Any:
        return self.tops[name]

    def __delitem__(self, name: str) -> None:
        del self.tops[name]

    def __contains__(self, name: str) -> bool:
        return name in self.tops

    __setattr__, __delattr__ = __setitem__, __delitem__

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("tops", ()):
            raise AttributeError(f"the NetSpec has no top {name!r}")
        return self.tops[name]

    def to_proto(self) -> NetParameter:
        for name, top in self.tops.items():
            if not isinstance(top, Top | Function):
                raise TypeError(f"{name!r} must be one top of a layer, not {type(top).__name__}")
        return _write(self.tops.values(), {top: name for name, top in self.tops.items()})


def to_proto(*tops: Top) -> NetParameter:
    """The layers that these tops need, named after their types."""
    return _write(tops, {})


def _write(ends: Iterable[Top | Function], names: dict[Top | Function, str]) -> NetParameter:
    """Each layer after those that it reads."""
    net, numbers = NetParameter(), Counter[str]()
    written: dict[Function, LayerParameter] = {}

    def name_of(thing: Top | Function, kind: str) -> str:
        if thing not in names:
            numbers[kind] += 1
            names[thing] = f"{kind}{numbers[kind]}"
        return names[thing]

    pending = [end.fn if isinstance(end, Top) else end for end in ends][::-1]
    while pending:
        fn = pending.pop()
        if unwritten := [top.fn for top in fn.inputs if top.fn not in written]:
            pending += [fn, *reversed(unwritten)]
        elif fn not in written:
            kind, bottoms = fn.type_name, [written[top.fn].top[top.n] for top in fn.inputs]
            tops = bottoms if fn.in_place else [name_of(top, kind) for top in fn.tops]
            name = name_of(fn.tops[0] if fn.tops else fn, kind)
            written[fn] = net.layer.add(name=name, type=kind, bottom=bottoms, top=tops)
            for option, value in fn.params.items():
                _set(_owner(written[fn], kind, option), option, value)
    return net


def _owner(layer: LayerParameter, kind: str, option: str) -> Any:
    """The message that an option belongs in: the type's own block if that has it, and else the layer."""
    if kind in _BLOCKS and option in (block := getattr(layer, _BLOCKS[kind])).DESCRIPTOR.fields_by_name:
        return block
    if option not in layer.DESCRIPTOR.fields_by_name:
        raise AttributeError(
            f"the {kind} layer {layer.name!r} has no option {option!r}; "
            "one from another type's block goes in a dict, as in convolution_param=dict(num_output=8)"
        )
    return layer


def _set(message: Any, name: str, value: Any) -> None:
    """A dict fills a block, and a list, or one value alone, a repeated field."""
    field = getattr(message, name)
    if hasattr(field, "extend"):
        is_many = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0
        for item in value if is_many else [value]:
            if isinstance(item, Mapping):
                _fill(field.add(), item)
            else:
                field.append(item)
    elif isinstance(value, Mapping):
        _fill(field, value)
    else:
        setattr(message, name, value)


def _fill(block: Any, options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        _set(block, name, value)


class _Layers:
    """``layers.ReLU(top, in_place=True)`` gives the new layer's top; with ``ntop``, a tuple of that many."""

    def __getattr__(self, type_name: str) -> Callable[..., Any]:
        if type_name.startswith("_"):  # Jupyter asks every object for methods such as _repr_html_.
            raise AttributeError(type_name)

        def make(*inputs: Top, **options: Any) -> Any:
            fn = Function(type_name, inputs, options)
            return fn.tops[0] if len(fn.tops) == 1 else fn.tops or fn

        return make


class _Params:
    """``params.Pooling.MAX`` is ``PoolingParameter.MAX``."""

    def __getattr__(self, type_name: str) -> Any:
        return getattr(proto, f"{type_name}Parameter")


layers, params = _Layers(), _Params()
