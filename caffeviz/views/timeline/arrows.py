"""The arrows of a timeline: from which row and time each goes, and to which."""

import numpy as np

LAUNCH, WAIT, QUEUE = range(3)  # As in paint.js. A QUEUE arrow is drawn only for what is chosen.


def arrows_of(
    start: np.ndarray, end: np.ndarray, row: np.ndarray, launch: np.ndarray, awaited: np.ndarray
) -> dict[str, np.ndarray]:
    """One column for each property. The arguments are by item, as ``payload`` packs them."""
    work = np.flatnonzero(launch >= 0)
    held = np.flatnonzero(awaited >= 0)
    held = held[row[held] != row[awaited[held]]]
    is_wait = held >= len(launch)
    freed = np.where(is_wait, end[held], start[held])
    return {
        "item": np.r_[work, held].astype(np.int32),
        "kind": np.r_[np.full(len(work), LAUNCH), np.where(is_wait, WAIT, QUEUE)].astype(np.uint8),
        "fromRow": np.r_[row[launch[work]], row[held]],
        "fromTime": np.r_[end[launch[work]], freed],
        "toRow": np.r_[row[work], row[awaited[held]]],
        "toTime": np.r_[start[work], np.minimum(freed, end[awaited[held]])],
    }
