"""Rewriting a NetParameter as Caffe does before it builds one: select the layers, then insert Splits."""

import copy
from collections import Counter
from collections.abc import Hashable, Iterable

from caffeviz.io import upgrade_net
from caffeviz.proto import TEST, TRAIN, LayerParameter, NetParameter, NetState, NetStateRule

_PHASES = {TRAIN: TRAIN, TEST: TEST, "TRAIN": TRAIN, "TEST": TEST}


def filter_net(
    param: NetParameter, phase: int | str | None = None, stages: Iterable[str] = (), level: int | None = None
) -> NetParameter:
    """A copy, in the current format, with only the layers whose include and exclude rules admit this state.

    ``phase`` and ``level`` replace those of ``param.state``, and ``stages`` add to its stages.
    """
    param = upgrade_net(copy.deepcopy(param))
    result = _without_layers(param)
    state = result.state
    if phase is not None:
        if not isinstance(phase, Hashable) or phase not in _PHASES:
            raise ValueError(
                f"phase must be caffeviz.TRAIN or caffeviz.TEST, not {phase!r:.60}; "
                "a net takes its weights as in Net(prototxt, TEST, weights=caffemodel)"
            )
        state.phase = _PHASES[phase]
    if level is not None:
        state.level = level
    state.stage.extend([stages] if isinstance(stages, str) else stages or ())
    for layer in param.layer:
        if layer.include and layer.exclude:
            raise ValueError(f"layer {layer.name!r} has both include and exclude rules; give only one kind")
        met = any(_meets(state, rule) for rule in layer.include or layer.exclude)
        if met == bool(layer.include):
            result.layer.append(layer)
    return result


def _meets(state: NetState, rule: NetStateRule) -> bool:
    return (
        (not rule.HasField("phase") or rule.phase == state.phase)
        and (not rule.HasField("min_level") or rule.min_level <= state.level)
        and (not rule.HasField("max_level") or rule.max_level >= state.level)
        and set(rule.stage) <= set(state.stage)
        and set(rule.not_stage).isdisjoint(state.stage)
    )


def insert_splits(param: NetParameter) -> NetParameter:
    """A copy in which each top has one reader, so that backward has a place to add the readers' gradients.

    A top's loss weight counts as a reader. A bottom that no layer produces is left as it is.
    """
    latest: dict[str, tuple[int, int]] = {}  # A blob's name -> the (layer, top) that last wrote it.
    sources = []
    for i, layer in enumerate(param.layer):
        sources.append([latest.get(name) for name in layer.bottom])
        latest.update({name: (i, j) for j, name in enumerate(layer.top)})
    readers = Counter(source for row in sources for source in row)

    result = _without_layers(param)
    unread: dict[
        tuple[int, int] | None, list[str]
    ] = {}  # Each Split's tops that wait for a reader, last first.
    for i, original in enumerate(param.layer):
        result.layer.append(original)
        layer = result.layer[-1]
        for j, source in enumerate(sources[i]):
            if source in unread:
                layer.bottom[j] = unread[source].pop()
        for j, top in enumerate(layer.top):
            weight = layer.loss_weight[j] if j < len(layer.loss_weight) else 0
            count = readers[i, j] + bool(weight)
            if count > 1:
                name = f"{top}_{layer.name}_{j}_split"
                tops = [f"{name}_{k}" for k in range(count)]
                split = LayerParameter(name=name, type="Split", bottom=[top], top=tops)
                if weight:
                    split.loss_weight.extend([weight] + [0] * (count - 1))
                    layer.loss_weight[j] = 0
                result.layer.append(split)
                unread[i, j] = tops[bool(weight) :][::-1]
    return result


def _without_layers(param: NetParameter) -> NetParameter:
    return NetParameter(**{field.name: value for field, value in param.ListFields() if field.name != "layer"})
