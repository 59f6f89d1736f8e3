"""A translation takes the graph, the layer and a Value for each bottom. It gives the top, or a list of them.

It must hold at every size of the inputs: a Value's ``shape`` serves only to count axes.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from caffeviz.net.layer import Layer

Translation = TypeVar("Translation", bound=Callable[..., Any])
TRANSLATIONS: dict[str, Callable[..., Any]] = {}


def translates(*types: str) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(types, translation))
        return translation

    return register


def weights(layer: Layer) -> list[np.ndarray]:
    return [np.asarray(blob.cpu_data()) for blob in layer.blobs]


def by_channel(values: np.ndarray, axes: int) -> np.ndarray:
    """One value, or one for each channel, shaped to broadcast over a blob with that many axes."""
    return values.reshape(-1, *[1] * (axes - 2))
