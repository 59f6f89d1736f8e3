"""One phase of a net as plain data: its layers and blobs, and the boxes and edges that draw them."""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from caffeviz.io import format_proto, upgrade_net
from caffeviz.io.protos import naming
from caffeviz.net import LayerOutline, Net, filter_net, outline
from caffeviz.proto import LayerParameter, NetParameter
from caffeviz.util.text import clip, counted, format_bytes, printable
from caffeviz.views.net.blobs import Entry, ListedBlobs, entry, unique
from caffeviz.views.net.layout import WIDTH, Link, lay_out

ROW = 1.7  # The height of a line in a box, in em.
PHASES = ("TRAIN", "TEST")
_ROLES = {
    "BatchNorm": ("mean", "variance", "count"),
    "Scale": ("scale", "bias"),
    "PReLU": ("slope",),
    "Normalize": ("scale",),
}

Chart = dict[str, Any]


def _window(options: Any) -> str:
    """Such as "3×3/2"."""

    def sizes(name: str, short: str) -> list[int]:
        if options.HasField(f"{short}_h"):
            return [getattr(options, f"{short}_h"), getattr(options, f"{short}_w")]
        value = getattr(options, name)
        return [value] if isinstance(value, int) else list(value)

    kernel, stride = sizes("kernel_size", "kernel"), dict.fromkeys(sizes("stride", "stride"))
    step = "" if set(stride) <= {1} else "/" + "×".join(map(str, stride))
    return "×".join(map(str, kernel * (2 if len(kernel) == 1 else 1))) + step


def _hint(param: LayerParameter) -> str:
    """The settings that a glance should catch."""
    if param.HasField("convolution_param"):
        return _window(param.convolution_param)
    if param.HasField("pooling_param"):
        pooling = param.pooling_param
        window = "global" if pooling.global_pooling else _window(pooling)
        return f"{pooling.PoolMethod.Name(pooling.pool).lower()} {window}"
    if param.type == "Eltwise":
        return param.eltwise_param.EltwiseOp.Name(param.eltwise_param.operation).lower()
    return f"into {len(param.top)}" if param.type == "Split" else ""


def _role(kind: str, index: int) -> str:
    roles = _ROLES.get(
        kind, ("weights", "bias") if kind.endswith(("onvolution", "InnerProduct", "Embed")) else ()
    )
    return roles[index] if index < len(roles) else f"param{index}"


def _chart(
    outlines: Sequence[LayerOutline],
    top_entry: Callable[[str, Any], Entry],
    param_entries: Callable[[int, LayerOutline], list[Entry]],
) -> Chart:
    """Layers name their blobs by position in ``blobs``."""
    layers: list[dict[str, Any]] = []
    blobs: list[Entry] = []
    latest: dict[str, int] = {}
    keys: set[str] = set()

    def add(blob: Entry) -> int:
        blobs.append(blob | {"name": printable(blob["name"])})
        return len(blobs) - 1

    for i, layer in enumerate(outlines):
        for name in layer.bottoms:
            if name not in latest:
                latest[name] = add(entry(name, None))
        bottoms = [latest[name] for name in layer.bottoms]
        for name, shape in zip(layer.tops, layer.top_shapes, strict=True):
            if name not in layer.bottoms:
                latest[name] = add(top_entry(name, shape))
        keys.add(key := unique(printable(layer.name), keys))
        layers.append(
            {
                "name": key,
                "type": printable(layer.type),
                "hint": _hint(layer.param),
                "bottoms": bottoms,
                "tops": [latest[name] for name in layer.tops],
                "params": list(map(add, param_entries(i, layer))),
                "problem": layer.problem,
                "text": format_proto(layer.param, max_values=8),
            }
        )
    return {"layers": layers, "blobs": blobs, **_graph(layers, blobs)}


def _caption(
    kind: str, index: int, lead: dict[str, Any], layers: list[dict[str, Any]], blobs: list[Entry]
) -> str:
    """What a line of a box begins with. An output that has its layer's name does not repeat it."""
    if kind in ("layer", "split"):
        return layers[index]["name"] if kind == "layer" else ""
    name = blobs[index]["name"]
    if kind == "param":
        return name.rpartition(".")[2]
    return "→ top" if name == lead["name"] and len(name) > 8 else f"→ {name}"


def _graph(layers: list[dict[str, Any]], blobs: list[Entry]) -> Chart:
    """A box holds a layer, those that then work in place on its output, the output, and the Split that follows."""
    boxes: list[dict[str, Any]] = []
    homes: dict[int, tuple[int, int]] = {}  # A blob -> the box and port that it leaves by.
    read: set[int] = set()
    links = []
    for i, layer in enumerate(layers):
        home = homes.get(layer["bottoms"][0]) if len(layer["bottoms"]) == 1 else None
        if home and layer["type"] == "Split":
            boxes[home[0]]["splits"].append(i)
            homes.update(dict.fromkeys(layer["tops"], home))
            read.add(home[0])
        elif home and layer["tops"] == layer["bottoms"] == boxes[home[0]]["tops"] and home[0] not in read:
            boxes[home[0]]["layers"].append(i)
        else:
            sources = dict.fromkeys(homes[blob] for blob in layer["bottoms"] if blob in homes)
            links += [Link(*source, len(boxes)) for source in sources]
            read.update(box for box, _ in sources)
            homes.update((blob, (len(boxes), port)) for port, blob in enumerate(layer["tops"]))
            boxes.append({"layers": [i], "tops": layer["tops"], "splits": []})

    rows = []
    for box in boxes:
        lead, *rest = box["layers"]
        lines = [("layer", lead), *(("param", blob) for blob in layers[lead]["params"][:1])]
        lines += [("layer", i) for i in rest] + [("top", blob) for blob in box["tops"]]
        lines += [("split", i) for i in box["splits"]]
        rows.append([(kind, i, _caption(kind, i, layers[lead], layers, blobs)) for kind, i in lines])
    layout = lay_out([ROW * len(lines) for lines in rows], [len(box["tops"]) for box in boxes], links)
    return {
        "size": [layout.width, layout.height],
        "box": [WIDTH, ROW],
        "boxes": [{"at": at, "rows": lines} for at, lines in zip(layout.corners, rows, strict=True)],
        "edges": [
            {
                "ends": [link.source, link.target],
                "route": route,
                "blob": tops[link.port] if len(tops := boxes[link.source]["tops"]) > 1 else None,
            }
            for link, route in zip(links, layout.routes, strict=True)
        ],
    }


def _amount(blobs: Iterable[Entry], measure: str) -> tuple[str, int]:
    """The sum of what is known, and words that say so if that is not all."""
    values = [blob[measure] for blob in blobs]
    return "at least " if None in values else "", sum(filter(None, values))


def _facts(chart: Chart, params: Iterable[Entry], is_whole: bool = True) -> list[str]:
    layers, params = chart["layers"], list(params)
    (least, count), (_, size) = _amount(params, "count"), _amount(params, "bytes")
    least = least if is_whole else "at least "
    splits = sum(layer["type"] == "Split" for layer in layers)
    facts = [counted(len(layers), "layer") + (f" ({counted(splits, 'Split')} among them)" if splits else "")]
    return [*facts, f"{least}{count:,} parameters ({format_bytes(size)})"] if count else facts


def chart_of_net(net: Net, listed: ListedBlobs) -> Chart:
    """With each blob's head, and the memory that is allocated now. What blobs share counts once."""

    def params(i: int, _: LayerOutline) -> list[Entry]:
        return [listed.add_blob(blob.name, blob, True) for blob in net.layers[i].blobs]

    chart = _chart(net.outline(), lambda name, _: listed.add_blob(name, net.blobs[name], False), params)
    blobs = [*net.blobs.values(), *(blob for layer in net.layers for blob in layer.blobs)]
    memories = {id(m): m for blob in blobs for m in (blob.data_memory, blob.diff_memory)}.values()
    host, device = (sum(m.size for m in memories if m.peek(side) is not None) for side in ("cpu", "gpu"))
    facts = _facts(chart, (entry("", blob.shape, blob.dtype.itemsize) for blob, _ in net.learnable))
    facts.append(f"blobs hold {format_bytes(host)} on the host and {format_bytes(device)} on the device")
    return chart | {"phase": PHASES[net.phase], "facts": facts, "notes": []}


def _without(message: Any, *names: str) -> Any:
    return type(message)(
        **{field.name: value for field, value in message.ListFields() if field.name not in names}
    )


def _chart_of_phase(
    param: NetParameter, phase: str, weights: dict[str, list], listed: ListedBlobs, **state: Any
) -> Chart:
    def params(_: int, layer: LayerOutline) -> list[Entry]:
        stored = weights[layer.name].pop(0) if weights.get(layer.name) else ()
        with naming(f"layer {layer.name!r}"):
            found = [
                listed.add_proto(f"{layer.name}.{_role(layer.type, i)}", p) for i, p in enumerate(stored)
            ]
        shapes = enumerate(() if weights else layer.param_shapes)
        return found or [entry(f"{layer.name}.{_role(layer.type, i)}", shape) for i, shape in shapes]

    outlines = outline(param, phase or None, **state)
    if weights:  # An HDF5 caffemodel has only names and blobs, which is no fault of its layers.
        outlines = [layer if layer.type else dataclasses.replace(layer, problem="") for layer in outlines]
    chart = _chart(outlines, entry, params)
    layers, blobs = chart["layers"], chart["blobs"]
    distinct = {}  # Parameters of one name are shared.
    for source, layer in zip(outlines, layers, strict=True):
        names = [spec.name for spec in source.param.param]
        distinct.update(
            {"".join(names[i : i + 1]) or blob: blobs[blob] for i, blob in enumerate(layer["params"])}
        )
    tops = dict.fromkeys(blob for layer in layers if layer["type"] != "Split" for blob in layer["tops"])
    least, size = _amount((blobs[blob] for blob in tops), "bytes")
    is_whole = bool(weights) or not any(None in layer.top_shapes for layer in outlines)
    facts = _facts(chart, distinct.values(), is_whole)
    if size and not least:
        facts.append(f"{format_bytes(size)} of outputs in a forward pass")

    notes = []
    if failing := [layer["type"] or "no type" for layer in layers if layer["problem"]]:
        kinds = ", ".join(dict.fromkeys(failing))
        notes.append(f"caffeviz cannot run {len(failing):,} of the layers ({kinds}).")
    if least:
        fields = "on a skipped field, " if state.get("skipped") else ""
        notes.append(
            f"A size shown as ? depends on the data, {fields}or on a layer that caffeviz cannot run."
        )
    return chart | {"phase": phase, "facts": facts, "notes": notes}


def charts_of_param(
    param: Any,
    listed: ListedBlobs,
    stages: Iterable[str] = (),
    level: int | None = None,
    skipped: Sequence[Any] = (),
) -> list[Chart]:
    """One chart, or one for each phase where they differ, the likelier first. Stored weights are not copied."""
    if not isinstance(param, NetParameter):  # Another package's message.
        param = NetParameter.FromString(param.SerializeToString())
    elif param.layers:
        param = copy.deepcopy(param)
    if param.layers:
        upgrade_net(param)
    weights: dict[str, list] = {}
    if any(layer.blobs for layer in param.layer):  # A caffemodel holds the layers of one phase already.
        bare = _without(param, "layer")
        for layer in param.layer:
            weights.setdefault(layer.name, []).append(layer.blobs)
            bare.layer.append(_without(layer, "blobs", "include", "exclude"))
        return [_chart_of_phase(bare, "", weights, listed, skipped=skipped)]

    stages = [stages] if isinstance(stages, str) else list(stages)
    train, test = (filter_net(param, phase, stages, level).layer for phase in PHASES)
    own = {
        phase: [layer for layer in ours if (layer.include or layer.exclude) and layer not in others]
        for phase, ours, others in zip(PHASES, (train, test), (test, train), strict=True)
    }
    phases = PHASES if own["TRAIN"] else PHASES[::-1] if own["TEST"] else [""]
    charts = [
        _chart_of_phase(param, phase, weights, listed, stages=stages, level=level, skipped=skipped)
        for phase in phases
    ]
    for chart, other in zip(charts, phases[::-1], strict=True):
        if names := ", ".join(printable(layer.name) for layer in own.get(other, ())):
            chart["notes"].append(f"The {other} phase has layers of its own: {clip(names, 80)}.")
    if hidden := [
        layer
        for layer in param.layer
        if layer.include or layer.exclude
        if layer not in train and layer not in test
    ]:
        named = sorted({stage for layer in hidden for rule in layer.include for stage in rule.stage})
        choice = f"the stages {', '.join(named)}" if named else "other stages or levels"
        for chart in charts:
            chart["notes"].append(
                f"Left out: {len(hidden):,} of the file's layers, which belong to {choice}."
            )
    return charts
