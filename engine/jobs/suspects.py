"""Labels that look wrong, found by classifiers that never saw the image that they judge."""

from dataclasses import replace

import numpy as np

from imgtui.engine.dataset.manifest import SPLITS
from imgtui.engine.holdout.usage import record_suggestions, sealed_today
from imgtui.engine.images.row_cache import LazyRows, Rows
from imgtui.engine.jobs.stored_model import load_train_data, stored_recipe
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.features import Embedder
from imgtui.engine.learn.loader import Loader
from imgtui.engine.learn.models import build_model, new_model
from imgtui.engine.learn.probe import predict_out_of_fold
from imgtui.engine.metrics.answers import Suspect
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs.run import Run

UNTRAINED_WIDTHS = [32, 256]


def find_suspects(run: Run, progress: Progress = no_progress) -> list[Suspect]:
    """Training and validation images, most suspect first."""
    device = Device.preferring(run.settings.device)
    data, _ = load_train_data(run)
    manifest, names = data.manifest, data.manifest.classes
    loader = Loader(unbiased_features(run, data, device, progress), device)
    progress("predicting out of fold", 0, 0)
    opinion = predict_out_of_fold(loader, manifest.labels, data.class_count, manifest.groups)
    rows = np.flatnonzero((opinion.predicted != manifest.labels) & ~sealed_today(data.root, manifest.signatures))
    rows = rows[np.argsort(opinion.confidence_in_label[rows], kind="stable")]
    record_suggestions(data.root, manifest.signatures[rows], [names[label] for label in opinion.predicted[rows]])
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
