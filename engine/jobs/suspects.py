"""Labels that look wrong, found by a classifier that never saw the image that it judges."""

from dataclasses import replace

import numpy as np

from imgtui.engine.arrays import Array
from imgtui.engine.dataset.manifest import SPLITS, Manifest
from imgtui.engine.holdout.usage import record_suggestions, sealed_today
from imgtui.engine.images.row_cache import LazyRows, Rows
from imgtui.engine.jobs.stored_model import load_train_data, stored_recipe
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.models import build_model, new_model
from imgtui.engine.learn.probe import second_opinions
from imgtui.engine.learn.ridge import has_families_enough, sample_to_cross_validate
from imgtui.engine.metrics.answers import Suspect
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.run import Run

UNTRAINED_WIDTHS = [32, 256]


def find_suspects(run: Run, progress: Progress = no_progress) -> list[Suspect]:
    """Training and validation images, most suspect first."""
    device = Device.preferring(run.settings.device)
    data, _ = load_train_data(run)
    manifest, names = data.manifest, data.manifest.classes
    features = unbiased_features(run, data, device, progress)
    every_row = np.arange(len(manifest))
    groups = _judged_together(manifest) if has_families_enough(data, every_row) else every_row
    opinion = second_opinions(features, manifest.labels, groups, sample_to_cross_validate(data, every_row), progress)
    rows = np.flatnonzero(opinion.disputes_label & ~sealed_today(data.root, manifest.signatures))
    rows = rows[np.argsort(opinion.confidence_in_label[rows], kind="stable")]
    suggested = [names[label] for label in opinion.predicted[rows]]
    record_suggestions(data.root, manifest.signatures[rows], suggested, run.record.split_options)
    return [
        Suspect(
            path=manifest.paths[row],
            truth=names[manifest.labels[row]],
            prediction=names[opinion.predicted[row]],
            confidence=float(opinion.confidence[row]),
            file_hash=int(manifest.file_hashes[row]),
            split=SPLITS[manifest.splits[row]],
            confidence_in_label=float(opinion.confidence_in_label[row]),
        )
        for row in rows
    ]


def _judged_together(images: Manifest) -> Array:
    """The families. One that holds most of a class is taken apart, or the probe would hardly know that class."""
    family_and_class = images.groups.astype(np.int64) * len(images.classes) + images.labels
    _, part, sizes = np.unique(family_and_class, return_inverse=True, return_counts=True)
    holds_most = 2 * sizes[part] > np.bincount(images.labels)[images.labels]
    return np.where(holds_most, images.groups.max() + 1 + np.arange(len(images)), images.groups)


def unbiased_features(run: Run, data: TrainData, device: Device, progress: Progress) -> Rows:
    """From a network that has not trained on these labels: one that has would vouch for the wrong ones too."""
    recipe = stored_recipe(run)
    if recipe.is_pretrained:
        recipe = replace(recipe, tune="head")
        model = build_model(recipe, data.class_count, device, run.backbone_file)
        return Embedder(model, recipe, data, device, progress).features()
    # Its whitening is learned from the run's images, so they name it in the cache.
    backbone_id = f"untrained {UNTRAINED_WIDTHS} {run.record.fingerprint}"
    recipe = replace(recipe, model="scratch", widths=UNTRAINED_WIDTHS, seed=0, backbone_id=backbone_id)
    model = new_model(data, recipe, device, progress)
    rows = Embedder(model, recipe, data, device, progress).rough_features(np.arange(len(data.manifest)))
    return LazyRows(rows.shape, np.float32, lambda positions: np.sqrt(rows[positions]))
