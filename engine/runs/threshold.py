"""A run's operating point, from what the user asks for. It is set on validation or the folds, never on the test."""

from collections.abc import Sequence
from typing import Literal

from imgtui.engine.dataset.labels import ClassNames
from imgtui.engine.errors import InputError
from imgtui.engine.metrics.operating_point import OperatingPoint, threshold_for
from imgtui.engine.metrics.result import MAX_PROBABILITIES, Result
from imgtui.engine.recipes.setting import Setting
from imgtui.engine.runs.lock import still_training
from imgtui.engine.runs.run import Run
from imgtui.engine.runs.state import RunState
from imgtui.engine.text import flag, some

Names = str | Sequence[str]
SHARE = Setting(float, "", low=0, high=1)


def held_out_of_ended(run: Run) -> Result:
    """What a threshold or a learning curve is made from. While the run trains, that may still change."""
    if RunState(run, epochs=False).live:
        raise InputError(still_training(run))
    return run.existing_held_out()


def refuse_too_large(result: Result) -> None:
    if len(result.manifest) * len(result.manifest.classes) > MAX_PROBABILITIES:
        raise InputError(
            f"imgtui keeps at most {MAX_PROBABILITIES:,} probabilities (images times classes), and this run has more. "
            "Use --merge to make one class of several, or a smaller --val-fraction, and train again."
        )


def positive_classes(classes: list[str], positive: Names | None, negative: Names | None) -> tuple[str, ...]:
    if bool(positive) == bool(negative):
        raise InputError(
            f"Give either --positive, the classes to catch, or --negative, the rest. The classes: {some(classes, 20)}."
        )
    named = _find_classes(positive or negative or (), classes)
    chosen = tuple(name for name in classes if (name in named) == bool(positive))
    if len(chosen) in (0, len(classes)):
        raise InputError("A threshold needs some positive classes and some negative ones. Name fewer.")
    return chosen


def parse_share(name: str, value: float | str) -> float:
    """`0.98`, `98%` or `98 %`."""
    try:
        share: float = SHARE.parse(str(value).replace(",", "."))
    except ValueError:
        example = "0.98 or 98%" if name == "recall" else "0.05 or 5%"
        raise InputError(f"{flag(name)} cannot be `{value}`. Give a share from 0 to 1, such as {example}.") from None
    if name != "at" and not 1e-9 < share < 1 - 1e-9:
        raise InputError(f"No sample can show {flag(name)} {value}. Give a share between 0 and 100%, and not either.")
    return share


def point_for_target(
    result: Result, positive: tuple[str, ...], kind: Literal["recall", "false_alarms"], rate: float
) -> OperatingPoint:
    ranking = result.ranking(positive)
    if not ranking:
        raise InputError(
            "The held-out images are all positive or all negative, so no threshold can be set on them. "
            "Train with --folds 5, which holds out each image in turn."
        )
    threshold, target = threshold_for(kind, rate, ranking.scores, ranking.is_positive, result.manifest.groups)
    return OperatingPoint(positive, threshold, target)


def _find_classes(typed: Names, classes: list[str]) -> set[str]:
    known = ClassNames(classes)
    names = []
    for item in [typed] if isinstance(typed, str) else map(str, typed):
        # A class's own name may have a comma in it.
        names += [item] if known.find(item) else [name.strip() for name in item.split(",") if name.strip()]
    if unknown := [name for name in names if not known.find(name)]:
        raise InputError(f"This run has no class `{unknown[0]}`. Its classes are {some(classes, 20)}.")
    return {str(known.find(name)) for name in names}
