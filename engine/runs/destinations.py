"""Where what a user asks for may be written. It is checked before any slow work, and so without torch."""

import importlib.util
import os
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.errors import InputError
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.store import all_runs

EXPORT_DESCRIPTION, EXPORT_WEIGHTS = "model.json", "model.safetensors"


def outside_the_dataset(run: Run, target: Path | str) -> Path:
    return _writable_outside(_folders_of(run), target)


def heat_map_folder(model: Run | Path, target: Path | str) -> Path:
    folder = _writable_outside(_folders_of(model) if isinstance(model, Run) else _folders_of_export(model), target)
    nearest = storage.nearest_existing(folder)
    if not nearest.is_dir():
        raise InputError(f"{nearest} is not a folder. Give a folder for the heat maps, or a new name.")
    return folder


def export_folder(run: Run, target: Path | str) -> Path:
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not importlib.util.find_spec(name)]:
        raise InputError(f"Exporting needs imgtui's `export` extra. Install it: pip install {' '.join(missing)}")
    folder = outside_the_dataset(run, target)
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Give a new one, so that nothing is overwritten.")
    return folder


def new_file(run: Run, target: Path | str) -> Path:
    file = outside_the_dataset(run, target)
    if file.exists():
        raise InputError(f"{file} exists. Give a new name, so that nothing is overwritten.")
    if not file.parent.is_dir():
        raise InputError(f"There is no folder {file.parent}. Give a file in a folder that exists.")
    return file


def _folders_of(run: Run) -> list[Path | str]:
    test_dir = run.record.split_options.test_dir
    return [run.data_folder(), test_dir] if test_dir else [run.data_folder()]


def _folders_of_export(export: Path) -> list[Path | str]:
    """As far as this home knows its dataset."""
    description = export / EXPORT_DESCRIPTION
    with storage.reading(description):
        lineage = storage.read_document(description)["lineage"]
    of_runs = (folder for run in all_runs(lineage) for folder in _folders_of(run))
    return [*of_runs, *(known.root for known in known_datasets(lineage))]


def _writable_outside(dataset_folders: list[Path | str], target: Path | str) -> Path:
    # Path's own methods raise on a half-typed ~name and on a loop of links.
    resolved = Path(os.path.realpath(os.path.expanduser(target)))  # noqa: PTH111
    if any(map(resolved.is_relative_to, dataset_folders)):
        raise InputError(f"{resolved} lies inside the dataset, where imgtui never writes. Give a place elsewhere.")
    try:
        nearest = next(place for place in (resolved, *resolved.parents) if place.exists())
    except OSError as error:
        raise InputError(f"Cannot write {resolved}: {error.strerror}. Give another place.") from None
    if not os.access(nearest, os.W_OK):
        raise InputError(f"You may not write to {nearest}. Give another place.")
    return resolved
