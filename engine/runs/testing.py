"""Which test images a run may be scored on, and recording that it was. Nothing here touches a model."""

import contextlib
import shutil
import time
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from imgtui.engine import storage
from imgtui.engine.data.copies import NO_PAIRS, group_keys
from imgtui.engine.data.dataset import Dataset, changing_split, open_dataset, open_test_folder
from imgtui.engine.data.images import TEST, TRAIN, VAL, Array, Images
from imgtui.engine.data.layout import ClassNames
from imgtui.engine.data.prints import Known
from imgtui.engine.data.split import SplitOptions
from imgtui.engine.errors import InputError, LockedError
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs.pulse import is_held_by_another, still_training
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring import ledger
from imgtui.engine.scoring.intervals import wilson
from imgtui.engine.scoring.ledger import Look
from imgtui.engine.scoring.result import Result
from imgtui.engine.text import count

USED_BEFORE = "used before"
NO_TEST_SET = (
    "There are no test images. Give a folder of them with --test-dir, or add pictures and seal some with "
    "`imgtui split DATA --redeal --test-fraction 0.2`."
)


@dataclass(frozen=True)
class Offer:
    """What a test of a run would score, for the user to confirm."""

    run: Run
    root: Path
    # Labelled by the run's own classes.
    images: Images
    looks: Array
    left_out: dict[str, int]
    expected_accuracy: float

    @property
    def new(self) -> int:
        return int((self.looks == 0).sum())

    @property
    def used(self) -> int:
        return len(self.images) - self.new

    def precision(self, images: int) -> float:
        """The ± to expect from so many images, if the test goes as validation did."""
        low, high = wilson(self.expected_accuracy, images)
        return (high - low) / 2

    def earlier_look(self, *, reuse: bool) -> Look | None:
        """The run's own result, if a test would have nothing to add to it."""
        for look in reversed(self.run.looks()):
            covered = Known(look.result.images.prints).match(self.images.prints) >= 0
            if covered.all() or (covered.any() and not reuse and not self.new):
                return look
        return None

    def chosen(self, *, reuse: bool) -> Images:
        if not reuse and not self.new:
            raise LockedError(all_used(len(self.images)))
        return self.images if reuse else self.images.take(self.looks == 0)


def all_used(images: int) -> str:
    return (
        f"All {count(images, 'test image')} have been looked at before, and a second look flatters: choices made since "
        "the first may fit them. Add new pictures, give fresh ones with --test-dir, or accept that with --reuse-test."
    )


def refuse_spent(dataset: Dataset, *, reuse: bool) -> None:
    """Find out before training that its test would be refused."""
    prints = dataset.images.only(TEST).prints
    if not len(prints):
        raise InputError(NO_TEST_SET)
    if not reuse and ledger.looks_at(prints).all():
        raise LockedError(all_used(len(prints)))


def offer_test(run: Run, test_dir: Path | str | None = None, progress: Progress = quietly) -> Offer:
    if RunState(run, epochs=False).live:
        raise LockedError(still_training(run))
    return own_offer(run, test_dir, progress)


def own_offer(run: Run, test_dir: Path | str | None, progress: Progress) -> Offer:
    """`offer_test` for the run's own worker, once training is over."""
    if not (validation := run.validation()):
        raise InputError(f"Run {run.label} ended before its first epoch, so it has no model. Resume it first.")
    options, used, in_disguise = run.split_options, run.manifest.only(TRAIN, VAL), False
    if test_dir:
        root, images, problems = open_test_folder(test_dir, run.record.classes, run.split_options, progress)
        left_out = Counter({problem.kind.replace("_", " "): problem.left_out for problem in problems})
    else:
        dataset = open_dataset(run.existing_data_folder(), progress=progress)
        root, images, left_out = dataset.root, dataset.images.only(TEST), Counter()
        options = replace(dataset.options, group_by=dataset.options.group_by or options.group_by)
        in_disguise = _may_have_come_back(used, dataset.images, run.manifest)
    if not len(images):
        raise InputError(NO_TEST_SET)

    labels = ClassNames(run.record.classes).labels(images.classes)[images.labels]
    images = replace(images, classes=run.record.classes, labels=labels)
    familiar = _familiar(images, used, options) & (labels >= 0)
    doubtful = in_disguise & (images.prints["reach"] == 0) & (Known(run.manifest.prints).same(images.prints) < 0)
    doubtful &= (labels >= 0) & ~familiar
    left_out["that cannot be told from the run's own images, which are gone"] = int(doubtful.sum())
    left_out["of a class that the run does not know"] = int((labels < 0).sum())
    left_out["copies or group-mates of images that the run used"] = int(familiar.sum())
    images = images.take((labels >= 0) & ~familiar & ~doubtful)
    if not len(images):
        reasons = "; ".join(f"{number:,} {why}" for why, number in (+left_out).items())
        raise LockedError(f"No test image is left to score ({reasons}). Give fresh ones with --test-dir.")
    return Offer(run, root, images, ledger.looks_at(images.prints), dict(+left_out), validation.score.accuracy)


def _may_have_come_back(used: Images, today: Images, manifest: Images) -> bool:
    """A fixed camera's pictures cannot be recognised once they are both re-saved and renamed."""
    gone = (Known(today.prints).same(used.prints) < 0) & (used.prints["reach"] == 0)
    new = (Known(manifest.prints).same(today.prints) < 0) & (today.prints["reach"] == 0)
    return bool(2 * gone.sum() >= new.sum() > 0)


def _familiar(images: Images, used: Images, options: SplitOptions) -> Array:
    known, group_by = Known(used.prints), options.group_by
    familiar = known.same(images.prints) >= 0
    pairs = known.near(images.prints) if options.copies == "near" else NO_PAIRS
    familiar[pairs[images.labels[pairs[:, 0]] == used.labels[pairs[:, 1]], 0]] = True
    groups = set(group_keys(used.paths, group_by)) - {None}
    familiar |= np.array([key in groups for key in group_keys(images.paths, group_by)])
    return np.asarray(np.isin(images.groups, images.groups[familiar]))


def record_look(offer: Offer, result: Result, weights: str, *, reuse: bool) -> Look:
    """Count the look, and only then let its result out. Another process may have looked since the offer was made."""
    run = offer.run
    with ledger.exclusive():
        offer = replace(offer, looks=ledger.looks_at(offer.images.prints))
        if earlier := offer.earlier_look(reuse=reuse):
            return earlier
        chosen = offer.chosen(reuse=reuse)
        rows = Known(result.images.prints).same(chosen.prints)
        if (rows < 0).any() or is_held_by_another(run) or weights != storage.file_hash(run.weights_file):
            raise LockedError(f"Run {run.label} changed during its test, so nothing was counted or shown. Try again.")
        result = Result(result.root, chosen, **{name: column[rows] for name, column in result.columns().items()})
        numbers = (offer.looks if reuse else offer.looks[offer.looks == 0]) + 1
        left_out = offer.left_out | ({USED_BEFORE: offer.used} if offer.used and not reuse else {})
        look = Look(run.id, weights, time.time(), result, numbers, left_out)
        recorded = ledger.record(look, len(run.look_files()) + 1)
    # The ledger's file is what counts, so a full disk need not cost the result.
    with (
        contextlib.suppress(OSError),
        recorded.open("rb") as source,
        storage.replacing(run.folder / recorded.name) as copy,
    ):
        shutil.copyfileobj(source, copy)
    return look


def retire_spent(dataset: Dataset) -> int:
    """Turn the test images that have been looked at into training images."""
    with changing_split(dataset.root) as stored:
        sealed = np.flatnonzero((stored.entries["split"] == TEST) & stored.entries["present"])
        spent = sealed[ledger.looks_at(stored.entries["print"][sealed]) > 0]
        stored.entries["retired"][spent], stored.entries["split"][spent] = True, TRAIN
    return len(spent)
