"""Mending labels, and labelling new pictures."""

import os
import random
import unicodedata
from dataclasses import replace
from pathlib import Path

from imgtui.engine.dataset.corrected import Corrected
from imgtui.engine.dataset.corrections import Correction, CorrectionLog
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.label_sources.correction_table import read_correction_table
from imgtui.engine.dataset.places import existing_folder
from imgtui.engine.errors import ImgtuiError, InputError
from imgtui.engine.holdout.labeller import Labeller
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.images.inputs import expand_inputs
from imgtui.engine.metrics.suggestions import Pool, Suggester
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.run import Run

__all__ = [
    "Corrected",
    "Correction",
    "Labeller",
    "Pool",
    "Suggester",
    "corrections",
    "import_labels",
    "label",
    "pictures_to_label",
    "read_pool",
    "undo_label",
]
# At one sitting. Each goes through the model before the first is shown.
MAX_POOL = 1000


def label(data: Path | str, file: Path | str, name: str | None, progress: Progress = no_progress) -> Correction:
    """Give a picture the class of this `name`, or with None leave it out. The file itself never changes."""
    labeller = Labeller(open_dataset(data, progress=progress))
    chosen = None if name is None else labeller.class_named(name)
    correction = replace(labeller.picture(_located(str(file), labeller.dataset, Path())), label=chosen)
    _record(labeller, [correction], progress)
    return correction


def undo_label(data: Path | str, progress: Progress = no_progress) -> list[Correction]:
    """Take back the last step, and return what it had done."""
    # The last step may have left the dataset unusable, so it is opened only if it has moved.
    root = existing_folder(data, progress=progress)
    lineage = next((known.lineage for known in known_datasets() if known.root == root), None)
    step = CorrectionLog(lineage or open_dataset(root, progress=progress).lineage).undo()
    if not step:
        raise InputError(f"No label of {data} has been given in imgtui, so there is nothing to undo.")
    return step.corrections


def corrections(data: Path | str, progress: Progress = no_progress) -> list[Corrected]:
    """The last decision on each picture, oldest first."""
    return open_dataset(data, progress=progress).corrected


def import_labels(data: Path | str, table: Path | str, progress: Progress = no_progress) -> list[Correction]:
    """All the table's rows as one step, or none if one is wrong. Returns those that changed something."""
    dataset, table = open_dataset(data, progress=progress), Path(table).expanduser()
    labeller, wanted = Labeller(dataset), dict[int, Correction]()
    in_the_dataset = set(dataset.manifest.file_hashes.tolist())
    rows = read_correction_table(table, lambda path: any(map(os.path.isfile, _places(path, dataset, table.parent))))
    for done, row in enumerate(rows):
        progress("checking the rows", done, len(rows))
        try:
            # An export's id finds a picture that has been renamed since.
            is_known = row.file_hash in in_the_dataset and not (dataset.root / row.path).exists()
            if is_known:
                picture = labeller.picture(row.path, row.file_hash)
            else:
                picture = labeller.picture(_located(row.path, dataset, table.parent))
            name = row.label and labeller.class_named(row.label)
        except ImgtuiError as error:
            raise type(error)(f"Nothing was imported. Line {row.line} of {table}: {error}") from None
        correction = replace(picture, label=name, suggested=row.suggested)
        if wanted.setdefault(picture.hashes[0], correction).label != name:
            raise InputError(
                f"Nothing was imported. Line {row.line} of {table} gives {row.path} another label than an earlier "
                "line gives the same picture. Keep one."
            )
    decided = {file_hash: labeller.decision(file_hash) for file_hash in wanted}
    new = [each for key, each in wanted.items() if not (before := decided[key]) or before.label != each.label]
    if new:
        _record(labeller, new, progress)
    return new


def pictures_to_label(dataset: Dataset, folder: Path | None) -> list[str]:
    """The files of a folder, or else of the unlabelled pool, that have no label. Of very many, a sample."""
    files = (
        list(map(str, expand_inputs([folder]))) if folder else [f"{dataset.root}/{each}" for each in dataset.unlabelled]
    )
    known = {*dataset.manifest.paths, *(each.correction.path for each in dataset.corrected)}
    known |= {path for problem in dataset.problems if problem.kind != "unlabelled" for path in problem.paths}
    files = [file for file in files if os.path.relpath(file, dataset.root) not in known]
    if not files:
        raise InputError("Each of these pictures has a label already. Choose a folder of new ones.")
    labeller = Labeller(dataset)
    if not (with_a_group := labeller.with_a_known_group(files)):
        labeller.refuse_unknown_groups(files)
    return random.Random(0).sample(with_a_group, min(len(with_a_group), MAX_POOL))


def read_pool(run: Run, files: list[str], progress: Progress = no_progress) -> Pool:
    """What the run's model makes of the files that it may be asked about. It needs torch."""
    from imgtui.engine.jobs.predict import Model

    return Model(run, progress=progress).describe(files, progress)


def _record(labeller: Labeller, step: list[Correction], progress: Progress) -> None:
    labeller.record(step)
    try:
        open_dataset(labeller.dataset.root, progress=progress, save=False)
    except InputError as error:
        labeller.undo()
        raise InputError(f"Nothing was changed, since no run could train on the result: {error}") from None


def _places(typed: str, dataset: Dataset, base: Path) -> list[Path]:
    path = Path(os.path.expanduser(typed))  # noqa: PTH111 (Path's own raises on an unknown ~name)
    # macOS writes an accent as a letter of its own, and most other systems do not.
    spellings = dict.fromkeys([str(path), *(unicodedata.normalize(form, str(path)) for form in ("NFC", "NFD"))])
    return [folder / spelling for folder in (dataset.root, base) for spelling in spellings]


def _located(typed: str, dataset: Dataset, base: Path) -> str:
    """A path is relative to the dataset or to `base`."""
    found = [place for place in _places(typed, dataset, base) if os.path.isfile(place)]  # noqa: PTH113
    if not found:
        raise InputError(f"There is no file {typed}. Give its path in the dataset, or its full path.")
    if not found[0].samefile(found[-1]):
        raise InputError(f"{typed} could be {found[0]} or {found[-1].absolute()}. Give its full path.")
    # The dataset's own root is resolved. A picture that is a link keeps its own name.
    return str(found[0] if found[0].is_relative_to(dataset.root) else found[0].parent.resolve() / found[0].name)
