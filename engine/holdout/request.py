"""Which test images a run may be scored on. The user confirms this before any model sees them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.groups import group_keys
from imgtui.engine.dataset.labels import ClassNames
from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.scan import existing_folder, scan_test_folder
from imgtui.engine.dataset.selection import select_images
from imgtui.engine.errors import InputError, LockedError
from imgtui.engine.holdout import ledger
from imgtui.engine.holdout.looks import Look, look_files
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.metrics.intervals import wilson
from imgtui.engine.progress import Progress
from imgtui.engine.text import count

NO_TEST_SET = (
    "There are no test images. Give a folder of them with --test-dir, or add pictures and seal some with "
    "`imgtui split DATA --redeal --test-fraction 0.2`."
)


@dataclass(frozen=True)
class RunUnderTest:
    """All that the seal needs to know of a run."""

    id: str
    label: str
    folder: Path
    manifest: Manifest
    options: SplitOptions
    validation_accuracy: float


@dataclass(frozen=True)
class TestRequest:
    """What a test of a run would score."""

    run: RunUnderTest
    root: Path
    # Labelled by the run's own classes. Only `evaluate_once` hands these images to a model.
    candidates: Manifest
    # How often each has been scored.
    looks: Array
    left_out: dict[str, int]

    @property
    def total(self) -> int:
        return len(self.candidates)

    @property
    def new(self) -> int:
        return int((self.looks == 0).sum())

    @property
    def used(self) -> int:
        return self.total - self.new

    def expected_margin(self, images: int) -> float:
        """The ± to expect from so many images, if the test goes as validation did."""
        low, high = wilson(self.run.validation_accuracy, images)
        return (high - low) / 2

    def earlier_look(self, *, reuse: bool) -> Look | None:
        """The run's own result, if a test would have nothing to add to it."""
        for path in reversed(look_files(self.run.id, self.run.folder)):
            look = Look.load(path)
            covered = SignatureIndex(look.result.manifest.signatures).find_copy(self.candidates.signatures) >= 0
            if covered.all() or (covered.any() and not reuse and not self.new):
                return look
        return None

    def rows_to_score(self, *, reuse: bool) -> Array:
        """Positions among the candidates. Raises if there are none."""
        if reuse:
            return np.arange(self.total)
        if not self.new:
            raise LockedError(all_used(self.total))
        return np.flatnonzero(self.looks == 0)


def all_used(images: int) -> str:
    return (
        f"All {count(images, 'test image')} have been looked at before, and a second look flatters: choices made since "
        "the first may fit them. Add new pictures, give fresh ones with --test-dir, or accept that with --reuse-test."
    )


def refuse_unusable_test(dataset: Dataset, *, reuse: bool) -> None:
    """Find out before training that its test would be refused."""
    signatures = dataset.manifest.only(TEST).signatures
    if not len(signatures):
        raise InputError(NO_TEST_SET)
    if not reuse and ledger.count_looks(signatures).all():
        raise LockedError(all_used(len(signatures)))


def request_dataset_test(run: RunUnderTest, root: Path, progress: Progress) -> TestRequest:
    """The test images that the run's dataset has today."""
    dataset = open_dataset(root, progress=progress)
    options = replace(dataset.options, group_by=dataset.options.group_by or run.options.group_by)
    test = dataset.manifest.only(TEST)
    return _request(run, dataset.root, test, options, {}, _may_be_disguised(test, dataset.manifest, run.manifest))


def request_folder_test(run: RunUnderTest, folder: Path | str, progress: Progress) -> TestRequest:
    """Test images that are no part of a dataset."""
    root, classes = existing_folder(folder, "test folder"), run.manifest.classes
    selection = select_images(scan_test_folder(root, classes, progress), run.options, classes)
    families = connected_components(len(selection.paths), selection.related_pairs())
    test = selection.to_manifest(selection.folder_splits, families)
    left_out = {problem.kind.replace("_", " "): problem.left_out for problem in selection.problems}
    return _request(run, root, test, run.options, left_out, np.zeros(len(test), bool))


def _request(
    run: RunUnderTest, root: Path, test: Manifest, options: SplitOptions, left_out: dict[str, int], disguised: Array
) -> TestRequest:
    if not len(test):
        raise InputError(NO_TEST_SET)
    classes = run.manifest.classes
    test = replace(test, classes=classes, labels=ClassNames(classes).labels(test.classes)[test.labels])
    known_class = test.labels >= 0
    related = _related_to(test, run.manifest.only(TRAIN, VAL), options) & known_class
    disguised = disguised & known_class & ~related
    left_out = left_out | {
        "that cannot be told from the run's own images, which are gone": int(disguised.sum()),
        "of a class that the run does not know": int((~known_class).sum()),
        "copies or group-mates of images that the run used": int(related.sum()),
    }
    left_out = {why: number for why, number in left_out.items() if number}
    candidates = test.take(known_class & ~related & ~disguised)
    if not len(candidates):
        reasons = "; ".join(f"{number:,} {why}" for why, number in left_out.items())
        raise LockedError(f"No test image is left to score ({reasons}). Give fresh ones with --test-dir.")
    return TestRequest(run, root, candidates, ledger.count_looks(candidates.signatures), left_out)


def _may_be_disguised(test: Manifest, today: Manifest, at_training: Manifest) -> Array:
    """A fixed camera's pictures cannot be recognised once they are both re-saved and renamed."""

    def unrecognisable(images: Manifest, among: Manifest) -> Array:
        unknown = SignatureIndex(among.signatures).find_same(images.signatures) < 0
        return np.asarray(unknown & (images.signatures["match_radius"] == 0))

    gone = unrecognisable(at_training.only(TRAIN, VAL), today).sum()
    new = unrecognisable(today, at_training).sum()
    return np.asarray(unrecognisable(test, at_training) & (2 * gone >= new))


def _related_to(test: Manifest, used: Manifest, options: SplitOptions) -> Array:
    """Which test images are in a family or a group with one that the run used."""
    index = SignatureIndex(used.signatures)
    related = index.find_same(test.signatures) >= 0
    if options.finds_near_copies:
        pairs = index.near_pairs(test.signatures)
        same_label = test.labels[pairs[:, 0]] == used.labels[pairs[:, 1]]
        related[pairs[same_label, 0]] = True
    used_groups = set(group_keys(used.paths, options.group_by)) - {None}
    related |= np.array([key in used_groups for key in group_keys(test.paths, options.group_by)])
    return np.asarray(np.isin(test.groups, test.groups[related]))
