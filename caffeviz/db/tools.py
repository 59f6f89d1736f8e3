"""Caffe's two dataset tools: images into a database, and the mean image of a database."""

import math
import os
import time
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import TypeVar

import numpy as np

from caffeviz.db.cursor import Cursor
from caffeviz.db.database import building, open_db, require_lmdb
from caffeviz.db.folder import DATA
from caffeviz.db.imagelist import NOT_UTF8, Entry, ImageList
from caffeviz.io import codec, images
from caffeviz.io.batch import read_record, require_shape
from caffeviz.io.protos import StrPath, naming, write_proto_to_binary_file
from caffeviz.proto import BlobProto
from caffeviz.proto.arrays import extend_field
from caffeviz.util.atomic import check_writable
from caffeviz.util.progress import Bar

COMMIT_BYTES = 16 * 2**20
LISTED_SKIPS = 20

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Conversion:
    """What ``convert_imageset`` did. ``problems`` explains the first few of the skipped files."""

    written: int = 0
    skipped: int = 0
    problems: list[str] = field(default_factory=list, repr=False)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _in_order(work: Callable[[Item], Result], items: Iterable[Item]) -> Generator[Result, None, None]:
    """``map`` on every core, running only a little ahead of the caller. OpenCV lets go of the GIL."""

    def run(chunk: list[Item]) -> tuple[list[Result], float]:
        start = time.perf_counter()
        return [work(item) for item in chunk], (time.perf_counter() - start) / len(chunk)

    items, size, cores = iter(items), 1, _cores()
    waiting: deque[Future[tuple[list[Result], float]]] = deque()
    with ThreadPoolExecutor(cores) as pool:
        ahead = 1
        while True:
            while len(waiting) < ahead and (chunk := list(islice(items, size))):
                waiting.append(pool.submit(run, chunk))
            if waiting:
                results, seconds_each = waiting.popleft().result()
            elif chunk := list(islice(items, size)):
                results, seconds_each = run(chunk)
            else:
                return
            size = max(1, min(64, int(0.01 / (seconds_each + 1e-6))))  # About 10 ms of work a task.
            # Over tiny images, threads only queue for the GIL.
            ahead = 4 * cores if seconds_each > 1e-4 else 0
            yield from results


def convert_imageset(
    root_folder: StrPath,
    list_file: StrPath,
    db_name: StrPath,
    *,
    gray: bool = False,
    shuffle: bool = False,
    backend: str = "lmdb",
    resize_height: int = 0,
    resize_width: int = 0,
    check_size: bool = False,
    encoded: bool = False,
    encode_type: str = "",
    seed: int | None = None,
    overwrite: bool = False,
    progress: bool | None = None,
) -> Conversion:
    """Store the images that ``list_file`` names, under ``root_folder``, as a new database of Datums.

    The options and keys are those of Caffe's tool. Files that cannot be read are skipped, with a warning;
    if none can be, or on any other failure, ``db_name`` is left as it was.
    """
    require_lmdb(backend)
    images.check_size(resize_height, resize_width)
    if encode_type:
        codec.encode(np.zeros((64, 64) if gray else (64, 64, 3), np.uint8), images.file_type(encode_type))
    root = os.path.expanduser(root_folder)
    if os.path.isdir(root):
        root = os.path.join(root, "")

    def convert(entry: Entry) -> tuple[Entry, bytes | str]:
        """The serialised Datum, or why there is none."""
        path = root + os.fsdecode(entry.name)
        encoding = encode_type or (images.file_type(path) if encoded else "")
        try:
            datum = images.read_image_to_datum(
                path, entry.label, resize_height, resize_width, not gray, encoding
            )
        except OSError as error:
            is_text = entry.name.decode(errors="ignore").encode() == entry.name
            return entry, f"{path}: {error.strerror if is_text else NOT_UTF8}"
        except ValueError as error:
            return entry, str(error)
        return entry, datum.SerializeToString()

    report, shape, waiting_bytes = Conversion(), None, 0
    with (
        building(db_name, overwrite) as db,
        ImageList(list_file) as listed,
        closing(_in_order(convert, listed.entries(_shuffler(seed) if shuffle else None))) as results,
        closing(Bar(len(listed), progress, unit=" images")) as bar,
        db.new_transaction() as transaction,
    ):
        for index, (entry, value) in enumerate(results):
            bar.update()
            if isinstance(value, str):
                report.skipped += 1
                if report.skipped <= LISTED_SKIPS:
                    report.problems.append(f"{list_file}: line {entry.line}: {value}")
                continue
            key = b"%08d_%b" % (index, entry.name)
            if check_size:
                found = read_record((key, value), not gray)[1].shape
                shape = shape or found
                with naming(f"{list_file}: line {entry.line}"):
                    require_shape(key, found, shape)
            transaction.put(key, value)
            report.written += 1
            waiting_bytes += len(value)
            if waiting_bytes >= COMMIT_BYTES or report.written % 1000 == 0:
                transaction.commit()
                waiting_bytes = 0
        if not report.skipped + report.written:
            raise ValueError(f"{list_file} is empty: it lists no images")
        if not report.written:
            raise ValueError(
                f"no images: all {report.skipped:,} were skipped. The first: {report.problems[0]}"
            )
    if report.skipped:
        heading = f"skipped {report.skipped:,} of {len(listed):,} files"
        more = ["..."] * (report.skipped > LISTED_SKIPS)
        warnings.warn("\n  ".join([heading, *report.problems, *more]), stacklevel=2)
    return report


def _shuffler(seed: int | None) -> "np.random.Generator":
    if seed is None:
        from caffeviz.math import caffe_rng_rand  # So that set_random_seed decides the order.

        seed = caffe_rng_rand()
    return np.random.default_rng(seed)


def _images(cursor: Cursor, shape: tuple[int, ...], is_color: bool | None) -> Iterator[np.ndarray]:
    """All images, which must have the shape of the first, at most 256 at a time."""
    size = min(256, 2**22 // math.prod(shape) + 1)
    for batch, _ in cursor.raw_batches(size):
        yield batch
    while cursor.valid() and (key := cursor.key()) and (arrays := cursor.take_arrays(size, is_color)):
        require_shape(key, arrays[0].shape[1:], shape)
        yield arrays[0]


def compute_image_mean(
    input_db: StrPath,
    output_file: StrPath | None = None,
    *,
    backend: str = "lmdb",
    is_color: bool | None = None,
    progress: bool | None = None,
) -> np.ndarray:
    """The mean of a database's images as float32 C x H x W, also saved as a mean file if one is named."""
    require_lmdb(backend)
    with open_db(input_db) as db, db.new_cursor() as cursor:
        if not cursor.valid():
            raise ValueError(f"{input_db} is empty: it holds no images to average")
        if output_file is not None and check_writable(output_file) == (db.path / DATA).resolve():
            raise ValueError(f"cannot write the mean to {output_file}: that is the database itself")
        with naming(db.path), closing(Bar(len(db), progress, unit=" images")) as bar:
            total = np.zeros(read_record((cursor.key(), cursor.value()), is_color)[1].shape)
            count = 0
            for batch in _images(cursor, total.shape, is_color):
                # Sums are exact: 256 bytes add up within 16 bits, and the total is kept in double.
                total += batch.sum(axis=0, dtype=np.uint16 if batch.dtype == np.uint8 else np.float64)
                count += len(batch)
                bar.update(len(batch))
    mean = (total / count).astype(np.float32)
    if output_file is not None:
        blob = BlobProto(num=1, channels=mean.shape[0], height=mean.shape[1], width=mean.shape[2])
        extend_field(blob, "data", mean)
        write_proto_to_binary_file(blob, output_file)
    return mean
