"""Reading a folder, changing its split, and showing its pictures."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.groups import group_keys
from imgtui.engine.dataset.labelling import list_readings
from imgtui.engine.dataset.labels import LabelledFiles, Reading, UndecidedLabels
from imgtui.engine.dataset.manifest import SPLITS, TEST, TRAIN, VAL, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.places import existing_folder
from imgtui.engine.dataset.problems import Problem, unused_fraction
from imgtui.engine.holdout.lineage import has_runs, known_datasets
from imgtui.engine.holdout.resplit import Resplit, UselessResplit
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.holdout.usage import retire_evaluated
from imgtui.engine.images.archives import is_archive, source_of
from imgtui.engine.images.decode import Shape
from imgtui.engine.images.pixels import load_for_display
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.recipes.expected import expected_shape
from imgtui.engine.recipes.settings import Settings

__all__ = [
    "SPLITS",
    "TEST",
    "TRAIN",
    "VAL",
    "Array",
    "Dataset",
    "LabelledFiles",
    "Manifest",
    "Problem",
    "Reading",
    "Resplit",
    "Shape",
    "SplitOptions",
    "UndecidedLabels",
    "UselessResplit",
    "existing_folder",
    "group_keys",
    "has_runs",
    "inspect",
    "is_archive",
    "known_datasets",
    "list_readings",
    "load_for_display",
    "open_dataset",
    "open_for_training",
    "retire_evaluated",
    "source_of",
    "split",
    "unused_fraction",
]


def inspect(data: Path | str, progress: Progress = no_progress, **settings: Any) -> Dataset:
    """Read a folder, and split it if it has no split. The settings are the data flags, as in `test_dir=...`."""
    return open_dataset(data, Settings.of(settings).split_options(), progress)


def open_for_training(
    data: Path | str, settings: Settings, progress: Progress, on_listed: Callable[[LabelledFiles], None] | None = None
) -> Dataset:
    """Of the photos that it has to read, it also keeps the pixels that a run with these settings will ask for."""
    guess_shape = partial(expected_shape, settings)
    return open_dataset(data, settings.split_options(), progress, on_listed=on_listed, guess_shape=guess_shape)


def split(data: Path | str, *, restart: bool = False, progress: Progress = no_progress, **settings: Any) -> Dataset:
    """Make a new split, as `imgtui split --redeal` does, or as `--restart` does."""
    resplit = Resplit.EVERYTHING if restart else Resplit.UNUSED
    return open_dataset(data, Settings.of(settings).split_options(), progress, resplit=resplit)
