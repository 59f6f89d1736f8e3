from pathlib import Path

import numpy as np
import pytest
from google.protobuf import text_format

from caffeviz import Net, SGDSolver
from caffeviz.io import array_to_datum
from caffeviz.proto import NetParameter, SolverParameter

DATA = Path(__file__).parents[1] / "data"


def parse(text):
    return text_format.Parse(text, NetParameter())


def layer(kind, bottoms="x", tops="y", options="", name=None):
    wiring = [f'bottom: "{b}"' for b in bottoms.split()] + [f'top: "{t}"' for t in tops.split()]
    return f'layer {{ name: "{name or kind.lower()}" type: "{kind}" {" ".join(wiring)} {options} }}\n'


def inputs(**shapes):
    blocks = " ".join(f"shape {{ {' '.join(f'dim: {n}' for n in shape)} }}" for shape in shapes.values())
    return layer("Input", "", " ".join(shapes), f"input_param {{ {blocks} }}")


def dense(bottom, top, outputs=3, options="", name=None):
    block = f'inner_product_param {{ num_output: {outputs} weight_filler {{ type: "gaussian" }} }}'
    return layer("InnerProduct", bottom, top, f"{options} {block}", name or top)


def build(*parts, **options):
    return Net(parse(" ".join(parts)), **options)


def randomise(net, seed=0):
    """Random inputs and parameters; an input named "label" gets zeros and ones, and "positive" no zero or less."""
    rng = np.random.default_rng(seed)
    for blob in [net.blobs[name] for name in net.inputs] + [blob for blob, _ in net.learnable]:
        blob.data = rng.integers(2, size=blob.shape) if blob.name == "label" else rng.normal(size=blob.shape)
        if blob.name == "positive":
            blob.data = abs(blob.data) + 0.1
    return net


def solver_for(*parts, options='base_lr: 0.01 lr_policy: "fixed"'):
    return SGDSolver(text_format.Parse(f"net_param {{ {''.join(parts)} }} {options}", SolverParameter()))


def write_db(path, images):
    """An LMDB of arrays, each labelled with its position, or of ready Datums."""
    pytest.importorskip("lmdb")
    from caffeviz.db import open_db

    with open_db(path, "new") as db, db.new_transaction() as transaction:
        for i, image in enumerate(images):
            transaction.put(f"{i:08d}", array_to_datum(image, i) if isinstance(image, np.ndarray) else image)
    return path


def data_layer(source, batch=2, transform="", options=""):
    block = (
        f'data_param {{ source: "{Path(source).as_posix()}" backend: LMDB batch_size: {batch} {options} }}'
    )
    return layer("Data", "", "data label", f"{block} transform_param {{ {transform} }}")
