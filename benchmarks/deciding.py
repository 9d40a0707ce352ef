"""Folds and thresholds: folds DATA... | noise DATA | promise DATA CLASS"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from choosing import with_its_split
from harness import cold, fresh_home, imgtui, run_parts

from imgtui import engine
from imgtui.engine.jobs.stored_model import load_train_data
from imgtui.engine.jobs.suspects import unbiased_features
from imgtui.engine.learn.devices import Device
from imgtui.engine.progress import no_progress

DRAWS = 100


def folds(*folders: Path) -> None:
    for folder in folders:
        seconds = {}
        for words in ((), ("--folds", 5)):
            with fresh_home():
                first, second = (imgtui(folder, "--model", "dinov2", *words) for _ in range(2))
            seconds[bool(words)] = first.seconds, second.seconds
        for state, plain, with_folds in zip(("cold", "cached"), seconds[False], seconds[True], strict=True):
            print(f"{folder.name}, {state}: {with_folds:.1f} s against {plain:.1f} s, {with_folds / plain:.2f}×")
        for name in ("validation", "cross_validation"):
            print(f"  {name}: {first.json[name]['accuracy']:.1%}, {first.json[name]['interval']}", flush=True)


def noise(folder: Path) -> None:
    with with_its_split(folder, shuffled=True) as data:
        run = cold(data, "--folds", 5, "--model", "dinov2,convnext", "--size", "84,112")
    score = run.json["cross_validation"]
    print({name: score[name] for name in ("n", "accuracy", "interval", "auc", "auc_interval", "folds")})


def promise(folder: Path, positive: Path) -> None:
    """A threshold that is set on the folds of a small sample, and applied by the head that learned from all of it."""
    import torch

    from imgtui.engine.dataset.folds import assign_folds
    from imgtui.engine.learn.folds import calibrate_on_folds
    from imgtui.engine.learn.ridge import fit_head
    from imgtui.engine.metrics.operating_point import threshold_for

    with fresh_home():
        run, device = engine.train(folder, model="dinov2").run, Device.named("cpu")
        data, _ = load_train_data(run)
        every_row = np.arange(len(data.manifest))
        features = unbiased_features(run, data, device, no_progress)[every_row]
        # Folds use features in a lower precision, and new pictures get float32, as validation does.
        exact = unbiased_features(run, replace(data, val_rows=every_row), device, no_progress)[every_row]
    labels, groups = data.labels, data.manifest.groups
    label, random = data.manifest.classes.index(str(positive)), np.random.default_rng(0)

    def logits(learns_from: np.ndarray, rows: np.ndarray, among: np.ndarray = features) -> torch.Tensor:
        head = fit_head(features, [features.shape[1]], replace(data, train_rows=learns_from), device, balance=False)
        return head.logits(among[rows])

    outcomes = []
    for _ in range(DRAWS):
        in_sample = (random.random(groups.max() + 1) < 0.3)[groups]
        sample, new = np.flatnonzero(in_sample), np.flatnonzero(~in_sample)
        fold_of = assign_folds(labels[sample], groups[sample], 5)
        pooled = torch.empty(len(sample), data.class_count)
        for fold in range(5):
            pooled[fold_of == fold] = logits(sample[fold_of != fold], sample[fold_of == fold])
        calibrator, predictions = calibrate_on_folds(
            pooled, torch.zeros(len(sample)), labels[sample], fold_of, torch.zeros(1, 1)
        )
        scores, new_scores = (
            predictions.probabilities[:, label],
            calibrator.answers(logits(sample, new, exact), torch.zeros(1)),
        )
        outcome = []
        for kind, rate in (("recall", 0.9), ("false_alarms", 0.05)):
            threshold, target = threshold_for(kind, rate, scores, labels[sample] == label, groups[sample])
            flagged = float(
                (new_scores[0][(labels[new] == label) == (kind == "recall"), label] > threshold).float().mean()
            )
            outcome.append(flagged >= target.assured_rate if kind == "recall" else flagged <= target.assured_rate)
        outcomes.append(outcome)
    print(f"Of {DRAWS} draws, the recall and the false alarms held in {np.sum(outcomes, axis=0).tolist()}")


if __name__ == "__main__":
    run_parts({"folds": folds, "noise": noise, "promise": promise})
