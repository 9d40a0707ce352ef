"""The one way to give a picture a label in imgtui. It refuses every sealed picture."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, rows_of_each
from imgtui.engine.dataset.corrected import lacks_its_group
from imgtui.engine.dataset.corrections import Correction, CorrectionLog, Step, hashes_of, reading_of
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.labelling import label_dataset
from imgtui.engine.dataset.labels import ClassNames, LabelledFiles
from imgtui.engine.dataset.manifest import TEST
from imgtui.engine.errors import InputError, LockedError
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.holdout.stored_split import StoredSplit
from imgtui.engine.images.metadata import read_metadata
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.progress import no_progress
from imgtui.engine.text import some

WITNESSES = 10


class Labeller:
    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset
        self._log = CorrectionLog(dataset.lineage)
        manifest = dataset.manifest
        self._row_of = {file_hash: row for row, file_hash in enumerate(manifest.file_hashes.tolist())}
        # By file hash: what was in the log when the dataset was read, and this labeller's own steps since.
        self._logged = {each.correction.hashes[0]: each.correction for each in dataset.corrected if not each.lapsed}
        self._own_steps: list[Step] = []

    @property
    def can_undo(self) -> bool:
        return bool(self._own_steps)

    def decision(self, file_hash: int) -> Correction | None:
        """What the user last decided for this picture."""
        return self._logged.get(file_hash)

    def label_of(self, file_hash: int) -> str | None:
        """Its class in the user's own files. None for a new picture."""
        if decided := self._logged.get(file_hash):
            return decided.original
        row, manifest = self._row_of.get(file_hash), self.dataset.manifest
        return None if row is None else manifest.classes[manifest.labels[row]]

    def picture(self, path: str, file_hash: int | None = None) -> Correction:
        """The picture with the label that it has now. `path` is absolute, or relative to the dataset.

        With its `file_hash`, a picture of the dataset is found wherever it has moved, and without being read.
        """
        manifest, file = self.dataset.manifest, self.dataset.root / path
        signature = None
        if file_hash not in self._row_of and file_hash not in self._logged:
            signature = _signature_of(file)
            file_hash = int(signature["file"][0])
        assert file_hash is not None
        row = self._row_of.get(file_hash)
        if row is not None and manifest.splits[row] == TEST:
            raise _sealed(path)
        if logged := self._logged.get(file_hash):
            return replace(logged, suggested=None)
        if row is not None:
            name = manifest.classes[manifest.labels[row]]
            return Correction(manifest.paths[row], hashes_of(manifest.signatures[row]), name, name)

        assert signature is not None
        signature["match_radius"] = np.median(manifest.signatures["match_radius"])
        if self._sealed.find_copy(signature, may_be_shrunk=False)[0] >= 0:
            raise _sealed(path)
        if (twin := self._in_use.find_same(signature)[0]) >= 0:
            return self.picture(manifest.paths[twin], int(manifest.file_hashes[twin]))
        relative = os.path.relpath(file, self.dataset.root)
        own_label = self._own_labels.get(relative)
        return Correction(relative, hashes_of(signature[0]), own_label, own_label, size=file.stat().st_size)

    def class_named(self, typed: str) -> str:
        classes = self.dataset.classes
        if name := ClassNames(classes).find(typed) or ClassNames(classes).find(typed.strip()):
            return name
        raise InputError(
            f"There is no class `{typed}`. The classes are {some(classes, 20)}. A new class needs a first picture in "
            "your own files."
        )

    def with_a_known_group(self, paths: list[str]) -> list[str]:
        """Those of these new pictures that may be labelled. The paths are absolute, or relative to the dataset."""
        root, options = self.dataset.root, self.dataset.options
        if not options.group_by_column:
            return paths
        return [path for path in paths if not lacks_its_group(os.path.relpath(root / path, root), self._own, options)]

    def refuse_unknown_groups(self, paths: list[str]) -> None:
        if unknown := sorted(set(paths) - set(self.with_a_known_group(paths))):
            raise InputError(
                f'The dataset gives no "{self.dataset.options.group_column}" for {some(unknown, 3)}, and it may be one '
                "of the test's. Put each new picture into the dataset, with a row in the table or in its group's "
                "folder. It needs no label."
            )

    def record(self, corrections: Sequence[Correction]) -> None:
        """As one step. Each comes from `picture`, with its `label` replaced. Once this returns, no kill loses them."""
        self.refuse_unknown_groups([each.path for each in corrections if each.action == "add"])
        names = {name for each in corrections for name in (each.original, each.label) if name}
        witnesses = {name: self._witnesses.get(name, []) for name in names}
        options = self.dataset.options
        merged = {name: [old for old, new in options.merged_into.items() if new == name] for name in names}
        merged = {name: parts for name, parts in merged.items() if parts}
        step = Step(list(map(self._placed, corrections)), reading_of(options), witnesses, merged)
        self._log.add(step)
        self._own_steps.append(step)
        self._logged |= {each.hashes[0]: each for each in corrections}

    def undo(self) -> Step | None:
        """This labeller's own last step, whatever another has done since."""
        if not self._own_steps:
            return None
        self._log.undo(self._own_steps[-1].id)
        undone = self._own_steps.pop()
        before = [each.correction for each in self.dataset.corrected if not each.lapsed]
        since = [each for step in self._own_steps for each in step.corrections]
        self._logged = {each.hashes[0]: each for each in before + since}
        return undone

    def _placed(self, correction: Correction) -> Correction:
        """A picture outside the dataset does not move with it."""
        if not correction.path.startswith("../"):
            return correction
        return replace(correction, path=os.path.normpath(self.dataset.root / correction.path))

    @cached_property
    def _witnesses(self) -> dict[str, list[int]]:
        manifest = self.dataset.manifest
        witnesses = {}
        for rows in rows_of_each(manifest.labels):
            hashes = np.sort(manifest.file_hashes[rows])[: 2 * WITNESSES].tolist()
            # One that was relabelled here would bear witness to its old class.
            undecided = [file_hash for file_hash in hashes if file_hash not in self._logged]
            witnesses[manifest.classes[manifest.labels[rows[0]]]] = undecided[:WITNESSES]
        return witnesses

    @cached_property
    def _sealed(self) -> SignatureIndex:
        """In any dataset, since what is sealed anywhere would be sealed here too."""
        splits = (StoredSplit.load(known.file) for known in known_datasets(all_or_error=True))
        return SignatureIndex(np.concatenate([stored.sealed_signatures() for stored in splits]))

    @cached_property
    def _in_use(self) -> SignatureIndex:
        return SignatureIndex(self.dataset.manifest.signatures)

    @cached_property
    def _own_labels(self) -> dict[str, str]:
        """By path. A picture can have a label and still not be in use, as when it conflicts with its twin's."""
        return {file.path: name for file, name in zip(self._own.files, self._own.class_names, strict=True)}

    @cached_property
    def _own(self) -> LabelledFiles:
        """The dataset as the user's own files give it."""
        return label_dataset(self.dataset.root, self.dataset.options, no_progress, has_a_split=True)


def _signature_of(file: Path) -> Array:
    """An array of one."""
    scan = read_metadata([str(file)])
    if scan.errors:
        raise InputError(f"{file} cannot be read: {scan.errors[0]}. Give a picture file.")
    return np.array(scan.metadata["signature"])


def _sealed(path: str) -> LockedError:
    return LockedError(
        f"{path} is a test image, or a copy of one, and imgtui never changes a test label. If the label is wrong, mend "
        "it in your own files."
    )
