"""Sentences and table rows that the dashboard, the printed output and the page share."""

import shlex
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from imgtui.engine.api.basics import ProgressState, count
from imgtui.engine.api.datasets import TEST, VAL, Dataset, LabelledFiles
from imgtui.engine.api.figures import figure_words
from imgtui.engine.api.models import NO_TEST_SET, TestRequest
from imgtui.engine.api.runs import (
    QUEUED,
    STOPPED,
    Changes,
    Comparison,
    Epoch,
    Estimate,
    Headline,
    Report,
    RunState,
    Score,
    words,
)
from imgtui.engine.api.settings import short_name

EPOCH_HEADINGS = ("epoch", "train loss", "train acc", "val loss", "val acc", "gap", "time")
EPOCH_WIDTHS = (5, 10, 9, 8, 7, 5, 7)
COMPARISON_HEADINGS = ("class", "images", "A right", "B right", "change")
CLASS_HEADINGS = ("class", "right", "of", "recall (95 %)", "precision", "")
SMALL_VALIDATION = 200
NO_RUN = "There is no run yet. Press 2, then Enter, to train one."
# Settings whose value may be a path. Tables show only its last part.
PATH_SETTINGS = ("model", "test_dir", "labels")


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds:.2f} s"
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, seconds = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes}:{seconds:02}"
    hours, minutes = divmod(minutes, 60)
    return f"{hours}:{minutes:02}:{seconds:02}"


def pace(progress: ProgressState) -> str:
    """`0:42 left · 1,200 img/s`, or nothing while the speed is unknown."""
    seconds_left = progress.seconds_left
    if seconds_left is None:
        return ""
    time_left = duration(seconds_left) if seconds_left >= 60 else f"0:{seconds_left:02.0f}"
    if not progress.stage.counts_images:
        return f"{time_left} left"
    return f"{time_left} left · {progress.per_second:,.0f} img/s"


def setting_label(name: str) -> str:
    return name.replace("_", " ")


def setting_value(value: object) -> str:
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, tuple):
        return shlex.join(value)
    if isinstance(value, float):
        return f"{value:g}"
    return str(value)


def setting_without_folders(name: str, value: object) -> str:
    shown = setting_value(value)
    # A model may be several files.
    return ",".join(map(short_name, shown.split(","))) if name in PATH_SETTINGS else shown


def split_sizes(dataset: Dataset) -> dict[str, int]:
    return {split: sum(per_class.values()) for split, per_class in dataset.counts.items()}


def dataset_summary(dataset: Dataset) -> str:
    images = count(len(dataset.manifest), "image")
    classes = count(len(dataset.classes), "class")
    if (groups := len(np.unique(dataset.manifest.groups))) < len(dataset.manifest):
        images += f" in {count(groups, 'group')}"
    return f"{images} · {classes} · {dataset.statistics.shape}"


def files_per_class(listed: LabelledFiles) -> list[tuple[str, int]]:
    return sorted(Counter(listed.class_names).items())


def dataset_statistics(dataset: Dataset) -> str:
    statistics = dataset.statistics
    is_grey = len(statistics.mean) == 1
    decimals = 4 if is_grey else 3
    mean = " ".join(f"{value:.{decimals}f}" for value in statistics.mean)
    std = " ".join(f"{value:.{decimals}f}" for value in statistics.std)
    return f"The training images have mean {mean} and std {std}."


def dataset_notes(dataset: Dataset, changes: Changes | None) -> list[str]:
    notes, validation = list(dataset.remarks), dataset.manifest.counts(VAL).sum()
    if validation < SMALL_VALIDATION:
        notes.append(f"Validation is small: one image changes the accuracy by {100 / validation:.1f} points.")
    if not dataset.manifest.counts(TEST).any():
        notes.append("There is no test set, so there will be no figure to quote.")
    if changes and (changes.new or changes.relabelled or changes.gone):
        notes.append(
            f"Since the last run: {changes.new:,} new, {changes.relabelled:,} relabelled, {changes.gone:,} gone."
        )
    if not dataset.problems:
        notes.append("No problems found.")
    return notes


def epoch_line(cells: tuple[str, ...]) -> str:
    return "  ".join(cell.rjust(width) for cell, width in zip(cells, EPOCH_WIDTHS, strict=True))


def epoch_cells(epoch: Epoch) -> tuple[str, ...]:
    """In the order of `EPOCH_HEADINGS`."""
    gap = 100 * (epoch.train_accuracy - epoch.val_accuracy)
    return (
        str(epoch.epoch),
        _loss(epoch.train_loss),
        words.percent(epoch.train_accuracy),
        _loss(epoch.val_loss),
        words.percent(epoch.val_accuracy),
        _with_real_minus(f"{gap:+.1f}"),
        duration(epoch.seconds),
    )


def _loss(loss: float | None) -> str:
    if loss is None:
        return "NaN"
    return f"{loss:.3f}" if loss < 1000 else f"{loss:.1e}"


def _with_real_minus(number: str) -> str:
    return number.replace("-", "−")


def class_rows(score: Score, labels: Sequence[int]) -> list[tuple[str, ...]]:
    """A row under `CLASS_HEADINGS` for each of these classes."""
    rows: list[tuple[str, ...]] = []
    for label in labels:
        figures = score.per_class[label]
        remark = "too few to judge" if figures.too_few else ""
        right, total = f"{figures.right:,}", f"{figures.n:,}"
        rows.append((figures.name, right, total, words.recall(figures), words.precision(figures), remark))
    return rows


def model_line(state: RunState) -> str:
    if not state.recipe:
        return "" if state.awaits_turn else "preparing"
    line = f"{state.recipe.parameters:,} parameters"
    if state.hardware:
        line += f" · {state.hardware.device}"
    return line


def recipe_line(state: RunState) -> str:
    if not state.recipe:
        return ""
    return f"{state.recipe.summary()}. {model_line(state)} · {state.recipe.normalisation}."


def kept_epoch(state: RunState) -> str:
    if state.best_epoch is None or not state.epochs:
        return ""
    last = state.epochs[-1]
    if state.cross_validation:
        return "The epochs shown are those of the first model, before the folds."
    if last.epoch == state.best_epoch:
        return f"The last epoch, {last.epoch}, was the best, and is kept."
    kept = "The fitted head is kept" if state.best_epoch == 0 else f"Epoch {state.best_epoch} was the best, and is kept"
    return f"{kept}. The last, {last.epoch}, scored {words.percent(last.val_accuracy)}."


def how_it_ended(state: RunState) -> str:
    if state.error:
        return f"{state.status.capitalize()}: {state.error}"
    if state.status == QUEUED:
        return waiting(state)
    if state.status == STOPPED and state.awaits_turn:
        return "Taken out of the queue."
    if state.status == STOPPED and state.standings.kept and state.run.settings.folds and not state.cross_validation:
        return "Stopped before the folds were done. The first model is kept."
    if state.status == STOPPED and state.standings.kept:
        return f"Stopped after {count(len(state.standings.trials), 'trial')}. The best so far is kept."
    if state.status == STOPPED and state.learned_partway:
        return f"Stopped after learning from {state.learned_partway:,} of {state.run.record.counts['train']:,} images."
    if state.status == STOPPED:
        return f"Stopped after {count(len(state.epochs), 'epoch')}, with a checkpoint."
    if state.live:
        return "Running."
    return f"Finished in {duration(state.seconds)}."


def waiting(state: RunState) -> str:
    place = state.place or 1
    turn = "It is next" if place == 1 else f"It is number {place} in the queue"
    return f"Waiting for another of your runs to free the device. {turn}."


def provisional(estimate: Estimate) -> str:
    figure = words.accuracy(estimate.headline, counted=True)
    return f"Provisional accuracy is {figure}, after {count(estimate.learned, 'training image')}."


def stopping(state: RunState) -> str:
    if state.status == QUEUED:
        return "Taking it out of the queue."
    if state.estimates and not state.epochs:
        return "Stopping, once the model so far has been measured on all of validation."
    return "Stopping, and keeping the best so far." if state.standings.kept else "Stopping, with a checkpoint."


def status(state: RunState) -> str:
    return f"queued {state.place or ''}".strip() if state.status == QUEUED else state.status


def left_out_of_run(report: Report) -> list[str]:
    return [problem["message"] for problem in report.run.record.left_out]


def locked(report: Report) -> str:
    """The state of the test set, for a run that has not been tested."""
    total, spent = report.test_images.total, report.test_images.spent
    if total == 0:
        return NO_TEST_SET
    if spent == total:
        return (
            f"The test set is spent: other runs have been scored on all {count(total, 'image')}. A figure to quote "
            "needs new pictures."
        )
    sentence = f"The test set is locked: {count(total - spent, 'image')}."
    if validation := report.state.held_out:
        sentence += f" They will give the accuracy to about ± {100 * validation.margin_at(total - spent):.1f} points."
    return f"{sentence} Another {spent:,} are spent." if spent else sentence


def terms_of_test(request: TestRequest, *, reuse: bool) -> list[str]:
    """What the user is asked to confirm."""
    images = request.total if reuse else request.new
    terms = [
        f"Run {request.run.label} will be scored on {count(images, 'test image')}: "
        f"expect about ± {100 * request.expected_margin(images):.1f} points."
    ]
    if request.used:
        fate = "scored again" if reuse else "left out"
        terms.append(f"{request.new:,} new; {request.used:,} used before, {fate}.")
    for reason, number in request.left_out.items():
        terms.append(f"Left out: {number:,} {reason}.")
    if point := request.run.validation.operating_point:
        terms.append(f"{figure_words.rule(point, request.candidates.classes)} Only this threshold gets a test figure.")
    terms += [f"Caveat: {caveat.message}" for caveat in request.foreseen_caveats(reuse=reuse)]
    if reuse and request.used:
        terms.append(
            f"The result may be too high, and will always say “look {request.looks.max() + 1} at this test set”."
        )
    else:
        terms.append("Later results on these images will be marked as reused. This run cannot train further.")
    return terms


def exported(folder: Path, images_checked: int) -> list[str]:
    return [
        f"Exported to {folder}. It was checked against the run on {count(images_checked, 'validation image')}.",
        "Its README.md says how to use it.",
    ]


def comparison_rows(comparison: Comparison) -> list[tuple[str, ...]]:
    """The classes in which something changed, largest change first."""
    changes = {name: second - first for name, (_, first, second) in comparison.per_class.items() if first != second}
    rows: list[tuple[str, ...]] = []
    for name in sorted(changes, key=lambda name: -abs(changes[name])):
        images, first_right, second_right = comparison.per_class[name]
        change = _with_real_minus(f"{changes[name]:+,}")
        rows.append((name, f"{images:,}", f"{first_right:,}", f"{second_right:,}", change))
    return rows


@dataclass(frozen=True)
class RunCells:
    """A run in a list of runs."""

    name: str
    status: str
    validation: str
    balanced: str
    # Empty until the run has been tested.
    test: str
    # The kinds of caveat on the test figure or, before there is one, on validation.
    caveats: str
    time: str


def run_cells(state: RunState) -> RunCells:
    score, look = state.held_out, state.latest_look()
    doubts = state.validation_doubts()
    kinds = [caveat.kind for caveat in look.caveats] if look else doubts
    test = ""
    if look:
        kinds = [f"{kind} (look {look.number})" if kind == "reused" else kind for kind in kinds]
        test = _listed_figure(look.headline, has_caveats=bool(look.caveats))
    return RunCells(
        name=state.run.label,
        status="tested" if look else status(state),
        validation=_listed_figure(score, has_caveats=bool(doubts)) if score else "–",
        balanced=words.percent(score.balanced_accuracy) if score else "–",
        test=test,
        caveats=", ".join(kind.replace("_", " ") for kind in dict.fromkeys(kinds)) if score else "",
        time=duration(state.seconds),
    )


def _listed_figure(score: Headline, *, has_caveats: bool) -> str:
    figure = words.accuracy(score, counted=True)
    return f"{figure} !" if has_caveats else figure


def best_run(states: list[RunState], sets: dict[str, int]) -> str:
    """`sets` says which runs have figures on the same images. Only the newest set's are ranked."""
    if not states:
        return NO_RUN
    newest = max(sets.values(), default=0)
    scored = [(state.held_out, state.run.label) for state in states if state.held_out and sets[state.run.id] == newest]
    if not scored:
        return "No run has a figure yet."
    if newest > 1:
        return "These runs were validated on different sets of images. Only = can compare runs of two sets."
    if len(scored) == 1:
        return "There is one figure so far. Press a to try other settings."
    best, name = max(scored, key=lambda pair: pair[0].accuracy)
    return f"{name} leads, with {words.percent(best.accuracy)}. A small lead may be chance, and = tests that."


def caveats_caption(state: RunState) -> str:
    """What the ! beside a run's figure stands for."""
    caveats = run_cells(state).caveats
    return f"! caveats: {caveats}" if caveats else ""
