"""Labels that look wrong, found by classifiers that never saw the image that they judge."""

from dataclasses import replace

import numpy as np

from imgtui.engine.data.dataset import record_advice
from imgtui.engine.data.images import SPLITS, Array
from imgtui.engine.data.rows import LazyRows, Rows
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import Feed
from imgtui.engine.learn.models import build, stored_plan
from imgtui.engine.learn.probe import best_probe, fit_probes
from imgtui.engine.learn.setup import Setup
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.answers import Suspect

FOLDS = 10
UNTRAINED_WIDTHS = [32, 256]


def find_suspects(run: Run, progress: Progress = quietly) -> list[Suspect]:
    """Training and validation images, most suspect first."""
    setup = Setup(run, Machine.as_in(run.asked.device), progress)
    images, feed = setup.images, Feed(unbiased_features(setup), setup.machine)
    progress("predicting out of fold", 0, 0)
    own, likelier, its_share = out_of_fold(feed, images.labels, setup.classes, images.groups)
    rows = np.flatnonzero(likelier != images.labels)
    rows = rows[np.argsort(own[rows], kind="stable")]
    record_advice(run.data_folder(), images.prints[rows], [images.classes[label] for label in likelier[rows]])
    names = images.classes
    return [
        Suspect(
            images.paths[row],
            names[images.labels[row]],
            names[likelier[row]],
            float(its_share[row]),
            int(images.prints["file"][row]),
            SPLITS[images.splits[row]],
            float(own[row]),
        )
        for row in rows
    ]


def unbiased_features(setup: Setup) -> Rows:
    """From a network that has not trained on these labels: one that has would vouch for the wrong ones too."""
    plan, machine = stored_plan(setup.run), setup.machine
    if plan.tune:
        plan = replace(plan, tune="head")
        return setup.features(plan, build(plan, setup.classes, machine, setup.run.backbone_file))
    plan = replace(plan, model="scratch", widths=UNTRAINED_WIDTHS, seed=0)
    model = build(plan, setup.classes, machine)
    setup.initialise(plan, model)
    # Its whitening is learned from the run's images, so they name it in the cache.
    plan = replace(plan, backbone=f"untrained {plan.widths} {setup.run.record.fingerprint}")
    rows = setup.embedder(plan, model).rough(np.arange(len(setup.labels)))
    return LazyRows(rows.shape, np.float32, lambda positions: np.sqrt(rows[positions]))


def out_of_fold(feed: Feed, labels: Array, classes: int, groups: Array) -> tuple[Array, Array, Array]:
    """For each image: the share given to its own label, the likeliest label, and the share given to that."""
    _, group = np.unique(groups, return_inverse=True)
    folds = min(FOLDS if classes <= 100 else 3, int(group.max()) + 1)
    fold, everything = (np.random.default_rng(0).permutation(group.max() + 1) % folds)[group], np.arange(len(labels))
    held = fold < max(1, folds // 3)
    l2 = best_probe(feed, labels, classes, everything[~held], everything[held], balance=False).l2
    probes = fit_probes(
        feed, labels, classes, everything, [l2] * folds, fold[:, None] != np.arange(folds), balance=False
    )
    parts = []
    for block, logs in probes.log_shares(feed, everything):
        shares = logs.exp().numpy()[np.arange(len(block)), fold[block]]
        parts.append((shares[np.arange(len(block)), labels[block]], shares.argmax(axis=1), shares.max(axis=1)))
    own, likeliest, share = map(np.concatenate, zip(*parts, strict=True))
    return own, likeliest, share
