"""Sentences and table rows that the dashboard, the printed output and the page share."""

from pathlib import Path

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.data.images import TEST, VAL
from imgtui.engine.runs import words
from imgtui.engine.runs.events import Epoch
from imgtui.engine.runs.history import Changes
from imgtui.engine.runs.pulse import Pulse
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.state import STOPPED, RunState
from imgtui.engine.runs.testing import NO_TEST_SET, Offer
from imgtui.engine.scoring.intervals import wilson
from imgtui.engine.scoring.score import Comparison, Score
from imgtui.engine.text import count

EPOCH_HEADINGS = ("epoch", "train loss", "train acc", "val loss", "val acc", "gap", "time")
EPOCH_WIDTHS = (5, 10, 9, 8, 7, 5, 7)
COMPARISON_HEADINGS = ("class", "images", "A right", "B right", "change")
CLASS_HEADINGS = ("class", "right", "of", "recall (95 %)", "precision", "")


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.{1 + (seconds < 1)}f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}" if minutes < 60 else f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def pace(pulse: Pulse) -> str:
    if (left := pulse.seconds_left) is None:
        return ""
    rate = "" if pulse.stage.startswith(("downloading", "trying")) else f" · {pulse.per_second:,.0f} img/s"
    return f"{duration(left) if left >= 60 else f'0:{left:02.0f}'} left{rate}"


def dataset_summary(dataset: Dataset) -> str:
    return (
        f"{count(len(dataset.images), 'image')} · {count(len(dataset.classes), 'class')} · {dataset.statistics.shape}"
    )


def dataset_statistics(dataset: Dataset) -> str:
    mean, std = dataset.statistics.mean, dataset.statistics.std
    mean_text, std_text = (
        " ".join(f"{value:.{4 if len(mean) == 1 else 3}f}" for value in each) for each in (mean, std)
    )
    return f"mean {mean_text}  std {std_text}  (training images only)"


def dataset_notes(dataset: Dataset, changes: Changes | None) -> list[str]:
    notes = [f"One validation image is {words.points(1 / dataset.images.counts(VAL).sum())}."]
    if not dataset.images.counts(TEST).any():
        notes.append("There is no test set, so there will be no figure to quote.")
    if changes and any(vars(changes).values()):
        notes.append(
            f"Since the last run: {changes.new:,} new, {changes.relabelled:,} relabelled, {changes.gone:,} gone."
        )
    return notes + ([] if dataset.problems else ["No problems found."])


def epoch_line(cells: tuple[str, ...]) -> str:
    return "  ".join(cell.rjust(width) for cell, width in zip(cells, EPOCH_WIDTHS, strict=True))


def epoch_cells(epoch: Epoch) -> tuple[str, ...]:
    train_loss, val_loss = (
        "NaN" if loss is None else f"{loss:.3f}" if loss < 1000 else f"{loss:.1e}"
        for loss in (epoch.train_loss, epoch.val_loss)
    )
    gap = f"{100 * (epoch.train_accuracy - epoch.val_accuracy):+.1f}".replace("-", "−")
    train, val = words.percent(epoch.train_accuracy), words.percent(epoch.val_accuracy)
    return str(epoch.epoch), train_loss, train, val_loss, val, gap, duration(epoch.seconds)


def class_rows(score: Score, order: list[int]) -> list[tuple[str, ...]]:
    return [
        (
            each.name,
            f"{each.right:,}",
            f"{each.n:,}",
            words.recall(each),
            words.precision(each),
            "too few to judge" * each.too_few,
        )
        for each in (score.per_class[label] for label in order)
    ]


def model_line(state: RunState) -> str:
    if not (plan := state.plan):
        return "preparing"
    device = f" · {state.placed.device}" if state.placed else ""
    return f"{plan.parameters:,} parameters{device}"


def plan_line(state: RunState) -> str:
    return f"{state.plan.summary()}. {model_line(state)} · {state.plan.normalisation}." if state.plan else ""


def kept_epoch(state: RunState) -> str:
    if state.best_epoch is None or not state.epochs:
        return ""
    last = state.epochs[-1]
    if last.epoch == state.best_epoch:
        return f"Epoch {last.epoch} is kept: the best, and the last."
    kept = f"Epoch {state.best_epoch} is kept, as the best" if state.best_epoch else "The fitted head is kept"
    return f"{kept}; the last, {last.epoch}, scored {words.percent(last.val_accuracy)}."


def how_it_ended(state: RunState) -> str:
    if state.error:
        return f"{state.status.capitalize()}: {state.error}"
    if state.status == STOPPED:
        return f"Stopped after {count(len(state.epochs), 'epoch')}, with a checkpoint."
    return "Running." if state.live else f"Finished in {duration(state.seconds)}."


def left_out_of_run(report: Report) -> list[str]:
    return [problem["message"] for problem in report.run.record.left_out]


def locked(report: Report, today: Dataset | None = None) -> str:
    images = int(today.images.counts(TEST).sum()) if today else report.run.record.counts["test"]
    if not images:
        return NO_TEST_SET
    low, high = wilson(report.state.validation.accuracy if report.state.validation else 0.9, images)
    precision = f"about ± {50 * (high - low):.1f} points if all are new"
    size = count(images, "image") + ("" if today else " when the run began")
    return f"The test set is locked: {size}, enough for {precision}."


def offer_terms(offer: Offer, *, reuse: bool) -> list[str]:
    """What the user is asked to confirm."""
    images = len(offer.images) if reuse else offer.new
    terms = [
        f"Run {offer.run.label} will be scored on {count(images, 'test image')}: "
        f"expect about ± {100 * offer.precision(images):.1f} points."
    ]
    if offer.used:
        terms.append(f"{offer.new:,} new; {offer.used:,} used before, {'scored again' if reuse else 'left out'}.")
    terms += [f"Left out: {number:,} {why}." for why, number in offer.left_out.items()]
    if reuse and offer.used:
        return [
            *terms,
            f"The result may flatter, and will always say “look {offer.looks.max() + 1} at this test set”.",
        ]
    return [
        *terms,
        "This spends them: no later run gets a first look at them, and this run cannot train further.",
    ]


def exported(folder: Path, checked: int) -> list[str]:
    return [
        f"Exported to {folder}. It gives the run's answers on all {count(checked, 'validation image')}.",
        "Its README.md says how to use it.",
    ]


def comparison_rows(result: Comparison) -> list[tuple[str, ...]]:
    """The classes in which something changed, largest change first."""
    changed = sorted(
        ((name, *row) for name, row in result.per_class.items() if row[1] != row[2]),
        key=lambda row: -abs(row[3] - row[2]),
    )
    return [
        (name, f"{n:,}", f"{one:,}", f"{other:,}", f"{other - one:+,}".replace("-", "−"))
        for name, n, one, other in changed
    ]


def run_cells(state: RunState) -> tuple[str, str, str, str, str]:
    """Name, state, validation accuracy with its count, balanced accuracy and time."""
    score = state.validation
    status = "tested" if state.run.look_files() else state.status
    figures = (
        (f"{words.accuracy(score)} ({score.n:,})", words.percent(score.balanced_accuracy)) if score else ("–", "–")
    )
    return state.run.label, status, *figures, duration(state.seconds)
