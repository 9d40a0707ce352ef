"""Which test images a run may be scored on. The user confirms this before any model sees them."""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imgtui.engine.arrays import Array, connected_components
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import RECORDED, TEST, TRAIN, VAL, Manifest
from imgtui.engine.dataset.options import SplitOptions
from imgtui.engine.dataset.places import existing_folder
from imgtui.engine.dataset.relatives import Relatives, find_identical, find_relatives
from imgtui.engine.dataset.renames import labels_today
from imgtui.engine.dataset.scan import scan_test_folder
from imgtui.engine.dataset.selection import select_images
from imgtui.engine.dataset.sequences import continues_a_recording
from imgtui.engine.dataset.shortcuts import Shortcut
from imgtui.engine.errors import InputError, LockedError
from imgtui.engine.holdout import learned_groups, spent
from imgtui.engine.holdout.looks import Look, look_files
from imgtui.engine.holdout.own_labels import as_labelled_for
from imgtui.engine.holdout.predicted import PredictedImages, predicted_by_others
from imgtui.engine.holdout.splitting import open_dataset
from imgtui.engine.holdout.usage import passed_over
from imgtui.engine.images.signatures import SignatureIndex
from imgtui.engine.images.thumbnails import SURE_DISTANCE
from imgtui.engine.metrics import verdict
from imgtui.engine.metrics.caveats import NOT_SEARCHED, Caveat
from imgtui.engine.metrics.result import Result
from imgtui.engine.progress import Progress
from imgtui.engine.text import count, some

NO_TEST_SET = (
    "There are no test images. Give a folder of them with --test-dir, or add pictures and seal some with "
    "`imgtui split DATA --redeal --test-fraction 0.2`."
)
# Up to this share of the test images may have been predicted before, without making the figure one not to quote.
MAX_PREDICTED = 0.05


@dataclass(frozen=True)
class RunUnderTest:
    """All that the seal needs to know of a run."""

    id: str
    label: str
    folder: Path
    lineage: str
    manifest: Manifest
    options: SplitOptions
    # Or its cross-validation, if it has one.
    validation: Result
    shortcuts: list[Shortcut]


@dataclass(frozen=True)
class TestRequest:
    """What a test of a run would score."""

    run: RunUnderTest
    root: Path
    # Labelled by the run's own classes. Only `evaluate_once` hands these images to a model.
    candidates: Manifest
    # For each candidate: how often it has been scored, and whether it has been shown with a prediction.
    looks: Array
    predicted: Array
    # None if the user has turned the search off.
    relatives: Relatives | None
    left_out: dict[str, int]
    options: SplitOptions
    # Whether they come from the user's own test folder, and were not dealt by imgtui.
    is_users_own: bool
    # The share of the pictures that a review had taken out of those which the test was drawn from.
    passed_over: float = 0.0

    @property
    def total(self) -> int:
        return len(self.candidates)

    @property
    def new(self) -> int:
        return int((self.looks == 0).sum())

    @property
    def used(self) -> int:
        """How many have been scored before."""
        return self.total - self.new

    @property
    def why_not_new(self) -> str | None:
        """Why the new images alone make no test."""
        return _why_not_new(self.candidates, self.looks)

    def expected_margin(self, images: int) -> float:
        """The ± to expect from so many images, if the test goes as validation did."""
        return self.run.validation.score.headline.margin_at(images)

    def earlier_look(self, *, reuse: bool) -> Look | None:
        """The run's own result, if a test would have nothing to add to it."""
        for path in reversed(look_files(self.run.id, self.run.folder)):
            look = Look.load(path)
            scored = SignatureIndex(look.result.manifest.signatures)
            covered = scored.find_copy(self.candidates.signatures, may_be_shrunk=self.looks > 0) >= 0
            if covered.all() or (covered.any() and not reuse and not self.new):
                return look
        return None

    def rows_to_score(self, *, reuse: bool) -> Array:
        """Positions among the candidates. Raises if they make no test."""
        if reuse:
            return np.arange(self.total)
        if refusal := self.why_not_new:
            raise LockedError(refusal)
        return np.flatnonzero(self.looks == 0)

    def caveats_of_history(self, rows: Array) -> list[Caveat]:
        """What the past of these candidates means for their score."""
        scored = np.isin(np.arange(self.total), rows)
        caveats = verdict.with_relatives(self.relatives, scored, "test") if self.relatives else [NOT_SEARCHED]
        if predicted := int((scored & self.predicted & (self.looks == 0)).sum()):
            message = (
                f"{predicted:,} of the {len(rows):,} test images were shown with a prediction before, so their labels "
                "or later choices may follow the model."
            )
            caveats.append(Caveat("predicted_before", message, serious=predicted > MAX_PREDICTED * len(rows)))
        images = self.candidates.take(rows)
        caveats += verdict.ungrouped(images, self.options, "test", set_aside_by_user=self.is_users_own)
        return caveats + verdict.drawn_after_a_review(self.passed_over)

    def foreseen_caveats(self, *, reuse: bool) -> list[Caveat]:
        """Those that the user can be told before a look is spent."""
        rows = self.rows_to_score(reuse=reuse)
        images = self.candidates.take(rows)
        return [
            *self.caveats_of_history(rows),
            *verdict.missing_classes(images),
            *verdict.one_recording(images, "test"),
            *verdict.too_few_groups(len(np.unique(images.groups)), len(images)),
        ]


def refuse_unusable_test(dataset: Dataset, *, reuse: bool) -> None:
    """Find out before training that its test would be refused."""
    test = dataset.manifest.only(TEST)
    if not len(test):
        raise InputError(NO_TEST_SET)
    if not reuse and (refusal := _why_not_new(test, spent.count_looks(test, dataset.root))):
        raise LockedError(refusal)


def request_dataset_test(run: RunUnderTest, root: Path, progress: Progress) -> TestRequest:
    """The test images that the run's dataset has today."""
    dataset = as_labelled_for(run.options, run.manifest, open_dataset(root, progress=progress), progress)
    options = replace(dataset.options, group_by=dataset.options.group_by or run.options.group_by)
    test = dataset.manifest.only(TEST)
    label_in_run = np.full(len(test.classes), -1, np.int32)
    today = labels_today(run.manifest, dataset.manifest)
    label_in_run[today[today >= 0]] = np.flatnonzero(today >= 0)
    disguised = _may_be_disguised(test, dataset.manifest, run.manifest)
    test = replace(test, classes=run.manifest.classes, labels=label_in_run[test.labels])

    left_out: Counter[str] = Counter()
    left_out["of a class that the run does not know"] = int((test.labels < 0).sum())
    known = test.labels >= 0
    test, disguised = test.take(known), disguised[known]
    request = _request(run, dataset, test, disguised, options, left_out, progress)
    return replace(request, passed_over=passed_over(dataset.root, request.candidates))


def request_folder_test(run: RunUnderTest, folder: Path | str, progress: Progress) -> TestRequest:
    """Test images that are no part of a dataset."""
    root, classes, options = existing_folder(folder, "test folder", progress), run.manifest.classes, run.options
    selection = select_images(scan_test_folder(root, classes, options, progress), options, progress, classes)
    pairs = np.concatenate([selection.sure_pairs(), selection.families.better_together])
    test = selection.to_manifest(selection.folder_splits, connected_components(len(selection.paths), pairs))
    left_out: Counter[str] = Counter()
    for problem in selection.problems:
        left_out[problem.kind.replace("_", " ")] += problem.left_out
    return _request(run, root, test, np.zeros(len(test), bool), options, left_out, progress)


def _request(
    run: RunUnderTest,
    source: Dataset | Path,
    test: Manifest,
    disguised: Array,
    options: SplitOptions,
    left_out: Counter[str],
    progress: Progress,
) -> TestRequest:
    """`source` is the dataset or the folder that the test images are in."""
    if not len(test) and not left_out.total():
        raise InputError(NO_TEST_SET)
    learned = run.manifest.only(TRAIN, VAL)
    relatives = None
    related = learned_groups.by_groups_at_training(test, learned, options)
    if isinstance(source, Dataset):
        root, is_users_own = source.root, "test" in source.own_splits
        related |= learned_groups.by_groups_today(test, learned, source, progress)
    else:
        root, is_users_own = source, True
    keep_relatives = options.keeps_own_split_whole and is_users_own
    if not options.finds_relatives:
        related |= find_identical(test, learned)
    else:
        relatives = find_relatives(test, root, learned, run.validation.root, progress)
        related |= relatives.sure & (not keep_relatives)
    related = np.isin(test.groups, test.groups[related])
    left_out["that cannot be told from the run's own images, which are gone"] = int((disguised & ~related).sum())
    left_out["related to images that the run learned from"] = int(related.sum())
    left_out = +left_out

    kept = ~related & ~disguised
    if not kept.any():
        reasons = "; ".join(f"{number:,} {why}" for why, number in left_out.items())
        raise LockedError(f"No test image is left to score ({reasons}). Give fresh ones with --test-dir.")
    likeness = np.where(continues_a_recording(test, learned), RECORDED, test.likeness)
    candidates = replace(test, likeness=likeness.astype(np.int8)).take(kept)
    predicted = PredictedImages.of(run.lineage).among(candidates.signatures)
    predicted |= predicted_by_others(candidates.signatures, run.lineage, candidates.classes)
    return TestRequest(
        run=run,
        root=root,
        candidates=candidates,
        looks=spent.count_looks(candidates, root, progress),
        predicted=predicted,
        relatives=relatives.take(kept) if relatives else None,
        left_out=dict(left_out),
        options=options,
        is_users_own=is_users_own,
    )


def _why_not_new(test: Manifest, looks: Array) -> str | None:
    new_labels, classes = np.unique(test.labels[looks == 0]), len(np.unique(test.labels))
    if not len(new_labels):
        return (
            f"All {count(len(test), 'test image')} have been looked at before, and a second look is optimistic: "
            "choices made since the first may fit them. Add new pictures, give fresh ones with --test-dir, or accept "
            "that with --reuse-test."
        )
    if 2 * len(new_labels) <= classes:
        return (
            f"The new test images cover only {len(new_labels):,} of {classes:,} classes "
            f"({some([test.classes[label] for label in new_labels])}), so their score would mislead. Add new pictures "
            "of the other classes, give fresh ones with --test-dir, or score the used ones too with --reuse-test."
        )
    return None


def _may_be_disguised(test: Manifest, today: Manifest, at_training: Manifest) -> Array:
    """A fixed camera's pictures cannot always be recognised once they are both re-saved and renamed."""

    def unrecognisable(images: Manifest, among: Manifest) -> Array:
        return np.asarray(~find_identical(images, among) & (images.signatures["match_radius"] < SURE_DISTANCE))

    gone = unrecognisable(at_training.only(TRAIN, VAL), today).sum()
    new = unrecognisable(today, at_training).sum()
    most_may_be_the_gone_ones = gone >= new / 2
    return np.asarray(unrecognisable(test, at_training) & most_may_be_the_gone_ones)
