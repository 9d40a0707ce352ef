"""Where what a user asks for may be written. It is checked before any slow work, and so without torch."""

import importlib.util
import os
from pathlib import Path

from imgtui.engine.errors import InputError
from imgtui.engine.runs.run import Run


def outside_the_dataset(run: Run, target: Path | str) -> Path:
    # Path's own methods raise on a half-typed ~name and on a loop of links.
    resolved = Path(os.path.realpath(os.path.expanduser(target)))  # noqa: PTH111
    dataset_folders = (run.data_folder(), run.record.split_options.test_dir)
    if any(resolved.is_relative_to(folder) for folder in dataset_folders if folder):
        raise InputError(f"{resolved} lies inside the dataset, where imgtui never writes. Give a place elsewhere.")
    try:
        nearest = next(place for place in (resolved, *resolved.parents) if place.exists())
    except OSError as error:
        raise InputError(f"Cannot write {resolved}: {error.strerror}. Give another place.") from None
    if not os.access(nearest, os.W_OK):
        raise InputError(f"You may not write to {nearest}. Give another place.")
    return resolved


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
