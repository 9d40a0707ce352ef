"""Figures to decide by, beyond an accuracy: AUC, an operating point, slices, the learning curve, the methods."""

from dataclasses import replace

from imgtui.engine.api.runs import RunLike, as_run
from imgtui.engine.errors import InputError
from imgtui.engine.metrics.auc import Ranking
from imgtui.engine.metrics.learning_curve import LearningCurve
from imgtui.engine.metrics.operating_point import OperatingPoint, Rates, thresholds_between
from imgtui.engine.metrics.result import Result
from imgtui.engine.metrics.slices import Slice, ways_or_refuse
from imgtui.engine.progress import Progress, no_progress
from imgtui.engine.runs import figure_words
from imgtui.engine.runs.methods import methods_paragraph
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.threshold import (
    Names,
    held_out_of_ended,
    parse_share,
    point_for_target,
    positive_classes,
    refuse_too_large,
)

__all__ = [
    "LearningCurve",
    "OperatingPoint",
    "Ranking",
    "Rates",
    "Slice",
    "figure_words",
    "held_out_with_probabilities",
    "learning_curve",
    "methods",
    "methods_paragraph",
    "parse_share",
    "point_for_target",
    "refuse_learning_curve",
    "set_operating_point",
    "threshold",
    "thresholds_between",
    "ways_or_refuse",
]


def threshold(
    run: RunLike,
    *,
    positive: Names | None = None,
    negative: Names | None = None,
    recall: float | str | None = None,
    false_alarms: float | str | None = None,
    at: float | str | None = None,
    progress: Progress = no_progress,
) -> Rates:
    """Set the run's operating point for a target, or `at` a threshold. Returns its rates on the held-out images."""
    run = as_run(run)
    classes = positive_classes(run.record.classes, positive, negative)
    given = {"recall": recall, "false_alarms": false_alarms, "at": at}
    shares = {name: parse_share(name, value) for name, value in given.items() if value is not None}
    if len(shares) != 1:
        raise InputError(
            "Give one of --recall, --false-alarms and --at. A threshold can be set for one rate, and the other follows."
        )
    result = held_out_with_probabilities(run, progress)
    if "at" in shares:
        point = OperatingPoint(classes, shares["at"])
    else:
        point = point_for_target(result, classes, "recall" if "recall" in shares else "false_alarms", *shares.values())
    set_operating_point(run, point)
    rates = replace(result, operating_point=point).rates
    assert rates
    return rates


def set_operating_point(run: RunLike, point: OperatingPoint | None) -> None:
    """None removes it."""
    run = as_run(run)
    if point:
        held_out_of_ended(run)  # It raises if the run has been resumed meanwhile.
    run.save_operating_point(point)


def held_out_with_probabilities(run: RunLike, progress: Progress = no_progress) -> Result:
    """A run that was stopped, or stored in format 1, has none until its model is loaded to give them."""
    run = as_run(run)
    result = held_out_of_ended(run)
    if result.predictions.probabilities is not None:
        return result
    refuse_too_large(result)
    from imgtui.engine.jobs.stored_model import add_probabilities

    add_probabilities(run, progress)
    return held_out_of_ended(run)


def refuse_learning_curve(run: RunLike) -> None:
    run = as_run(run)
    held_out_of_ended(run)
    recipe = RunState(run, epochs=False).recipe
    if not recipe or recipe.tune != "head":
        raise InputError(
            f"The curve needs a frozen backbone, which can be refitted in seconds, and run {run.label} has none. "
            "Train a run with --tune head, and ask again."
        )


def learning_curve(run: RunLike, progress: Progress = no_progress) -> LearningCurve:
    """Held-out accuracy against the number of training images. It is measured once, and stored with the run."""
    run = as_run(run)
    refuse_learning_curve(run)
    if stored := run.learning_curve():
        return stored
    from imgtui.engine.jobs.learning_curve import measure_learning_curve

    curve = measure_learning_curve(run, progress)
    run.save_learning_curve(curve)
    return curve


def methods(run: RunLike) -> str:
    """A paragraph for a paper, from the run's own record."""
    return methods_paragraph(Report(RunState(as_run(run))))
