"""Sample data that ships with the package; nothing is downloaded. Credits are in data/LICENSE.txt."""

import os
import sys
from contextlib import suppress
from importlib import resources
from pathlib import Path

import numpy as np

FASHION_CLASSES = (
    "T-shirt/top",
    "Trouser",
    "Pullover",
    "Dress",
    "Coat",
    "Sandal",
    "Shirt",
    "Sneaker",
    "Bag",
    "Ankle boot",
)


def fashion_arrays(split: str = "train") -> tuple[np.ndarray, np.ndarray]:
    """Fashion-MNIST's first 2,000 "train" or 500 "test" images (uint8, N x 1 x 28 x 28) and their labels."""
    if split not in ("train", "test"):
        raise ValueError(f"split is 'train' or 'test', got {split!r}")
    with (
        resources.files(__package__).joinpath("data", "fashion.npz").open("rb") as file,
        np.load(file) as data,
    ):
        return data[f"{split}_images"], data[f"{split}_labels"].astype(np.int64)


def cache_folder() -> Path:
    """Where the sample databases are kept: ``CAFFEVIZ_CACHE``, or the user's usual cache folder."""
    if chosen := os.environ.get("CAFFEVIZ_CACHE"):
        return Path(chosen).expanduser().absolute()
    usual = os.environ.get("LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME")
    return Path(
        usual or Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache"), "caffeviz"
    )


def fashion_lmdb(split: str = "train") -> Path:
    """The folder of an LMDB of ``fashion_arrays(split)``, built on first use."""
    from caffeviz.db import building, open_db
    from caffeviz.io import array_to_datum

    path = cache_folder() / f"fashion_{split}_lmdb"
    if damaged := path.exists():  # Unless it opens.
        with suppress(FileNotFoundError, ValueError), open_db(path):
            return path
    images, labels = fashion_arrays(split)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with building(path, overwrite=damaged) as db, db.new_transaction() as transaction:
            for i, (image, label) in enumerate(zip(images, labels, strict=True)):
                transaction.put(f"{i:08d}", array_to_datum(image, label))
    except OSError:
        if damaged or not path.exists():  # Otherwise another kernel finished the same job first.
            raise
    return path


def photo_path() -> Path:
    """A 600 x 512 colour JPEG: the US Navy's public-domain portrait of Grace Hopper, from matplotlib."""
    import matplotlib

    return Path(matplotlib.get_data_path(), "sample_data", "grace_hopper.jpg")


def photo_array() -> np.ndarray:
    """The photograph as Caffe reads it at 225 x 192 (uint8, BGR, C x H x W), with no need of OpenCV."""
    with resources.files(__package__).joinpath("data", "photo.npz").open("rb") as file, np.load(file) as data:
        return data["pixels"]
