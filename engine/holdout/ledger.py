"""The ledger of test looks. It lies outside the runs and goes by content, so nothing that a user deletes resets it.

A look is one file, with its images and its result, so no result can exist without being counted.
"""

import contextlib
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.arrays import Array, find_last
from imgtui.engine.errors import DamagedError
from imgtui.engine.holdout.looks import Look, ledger_folder, look_files
from imgtui.engine.images.signatures import HASHES, SignatureIndex


def locked() -> AbstractContextManager[None]:
    """Hold this from counting the looks to recording one."""
    return storage.locked(ledger_folder() / "lock")


def record(look: Look, run_folder: Path) -> None:
    name = f"look-{len(look_files(look.run, run_folder)) + 1:04}.zip"
    recorded = ledger_folder() / look.run / name
    storage.write_table(recorded, *look.to_table())
    # The ledger's file is what counts, so a full disk need not cost the result.
    with contextlib.suppress(OSError):
        _copy(recorded, run_folder / name)


def take_over(run_id: str, run_folder: Path) -> None:
    """A run that was copied from another home has the only record of its looks."""
    for path in look_files(run_id, run_folder):
        if path.parent == run_folder:
            _copy(path, ledger_folder() / run_id / path.name)


def read_looks(run_id: str = "*") -> list[Look]:
    """Of every run, or of one."""
    files: dict[Path, Path] = {}
    for folder in (storage.home() / "runs", ledger_folder()):
        files |= {path.relative_to(folder): path for path in folder.glob(f"{run_id}/look-*.zip")}
    try:
        return [Look.load(path) for path in files.values()]
    except DamagedError as error:
        raise DamagedError(f"The ledger cannot say which test images have been used: {error}") from error


def count_looks(signatures: Array, looks: list[Look] | None = None, *, near: bool = True) -> Array:
    """How often each image has been scored, in any look or in these. With `near`, its near-copies count too."""
    counts = np.zeros(len(signatures), np.int32)
    looks = read_looks() if looks is None else looks
    if not looks:
        return counts
    scored, numbers = _latest_looks(looks)
    for name in HASHES:
        found = find_last(signatures[name], scored[name])
        counts = np.maximum(counts, np.where(found >= 0, numbers[found], 0))
    could_be_higher = np.flatnonzero((counts < numbers.max()) & near)
    pairs = SignatureIndex(scored).near_pairs(signatures[could_be_higher])
    np.maximum.at(counts, could_be_higher[pairs[:, 0]], numbers[pairs[:, 1]])
    return counts


def _copy(source: Path, target: Path) -> None:
    with source.open("rb") as original, storage.replacing(target) as copy:
        shutil.copyfileobj(original, copy)


def _latest_looks(looks: list[Look]) -> tuple[Array, Array]:
    """The signature of each file that has been scored, and the number of its latest look, by rising number."""
    signatures = np.concatenate([look.result.manifest.signatures for look in looks])
    numbers = np.concatenate([look.numbers for look in looks])
    order = np.argsort(numbers, kind="stable")
    file_hashes = signatures["file"][order]
    latest = order[np.unique(find_last(file_hashes, file_hashes))]
    return signatures[latest], numbers[latest]
