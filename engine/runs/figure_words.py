"""AUC, operating points, slices and the learning curve in plain words. `words` has the accuracy's."""

from imgtui.engine.holdout.looks import Look
from imgtui.engine.metrics.auc import Auc
from imgtui.engine.metrics.intervals import Rate
from imgtui.engine.metrics.learning_curve import LearningCurve
from imgtui.engine.metrics.operating_point import OperatingPoint, Rates, Target
from imgtui.engine.metrics.result import Result
from imgtui.engine.metrics.slices import Slice
from imgtui.engine.text import count, percent, some, span

NO_PROBABILITIES = "No probabilities are stored for these images, so there is no AUC and there are no curves."
UNTESTED_THRESHOLD = "The threshold was set after the test, so it has no test figure."


def auc(area: Auc | None) -> str:
    return f"{area.value:.3f} ({area.interval[0]:.3f}–{area.interval[1]:.3f})" if area else "–"


def rate(found: Rate | None) -> str:
    return f"{percent(found.share)} ({span(found.interval)})" if found else "–"


def mean_auc(result: Result) -> str:
    if result.predictions.probabilities is None:
        return NO_PROBABILITIES
    if not result.auc:
        return "There is no AUC, since all these images are of one class."
    how = "" if len(result.manifest.classes) == 2 else ", as the mean of each class against the rest"
    return f"AUC is {auc(result.auc)}{how}."


def folds(result: Result) -> str:
    accuracies = result.fold_accuracies
    if not accuracies:
        return ""
    return f"The {len(accuracies)} folds range from {percent(min(accuracies))} to {percent(max(accuracies))}."


def positives(point: OperatingPoint, classes: list[str]) -> str:
    """`crack or dent`, `anything but good`"""
    negative = [name for name in classes if name not in point.positive]
    if len(negative) < len(point.positive):
        return f"anything but {_either(negative)}"
    return _either(list(point.positive))


def _either(names: list[str]) -> str:
    return " or ".join(names) if len(names) <= 2 else some(names)


def threshold(point: OperatingPoint) -> str:
    """With as many digits as tell it from 0 or 1."""
    value = min(max(point.threshold, 0), 1)
    return f"{value:.3g}" if value < 0.99 else f"{value:.6g}"


def rule(point: OperatingPoint, classes: list[str]) -> str:
    return f"A picture is flagged if the probability of {positives(point, classes)} is over {threshold(point)}."


def rates(found: Rates, where: str) -> str:
    """`where` opens the sentence: `On the test`."""
    caught, alarms = "has no positive image to catch", "has no negative image to flag"
    if found.recall:
        caught = f"catches {rate(found.recall)} of {count(found.recall.n, 'positive')}"
    if found.false_alarms:
        alarms = f"gives a false alarm on {rate(found.false_alarms)} of {count(found.false_alarms.n, 'negative')}"
    return f"{where} it {caught}, and {alarms}."


def aim(target: Target) -> str:
    if target.kind == "recall":
        return f"a recall of at least {_typed_percent(target.rate)}"
    return f"at most {_typed_percent(target.rate)} false alarms"


def _typed_percent(share: float) -> str:
    return f"{100 * share:.6g} %"


def margin(point: OperatingPoint, *, on_folds: bool = False) -> str:
    """What the held-out images say of the target."""
    target = point.target
    if not target:
        return "The threshold was chosen by eye, with no margin, so new pictures may do worse."
    if target.is_shown and on_folds:
        return (
            f"It has a margin, so that the folds' models give {aim(target)}, with 95 % confidence. The final model "
            "differs a little, and only the test measures it."
        )
    if target.is_shown:
        return f"It is set with a margin, so that it gives {aim(target)} on new pictures, with 95 % confidence."
    side = "positive" if target.kind == "recall" else "negative"
    return (
        f"These images cannot show {aim(target)}: that takes {count(target.needed, f'unrelated {side}')}. Related "
        f"ones count as one, which leaves {target.unrelated:,}. The threshold is the safest that they allow, and "
        f"assures only {percent(target.assured_rate)}."
    )


def target_on_the_test(found: Rates) -> str:
    target = found.point.target
    measured = target and (found.recall if target.kind == "recall" else found.false_alarms)
    if not target or not measured:
        return ""
    low, high = measured.interval
    if low <= target.rate <= high:
        return f"The target was {aim(target)}. The test is too small to confirm it or to rule it out."
    is_met = (measured.share > target.rate) == (target.kind == "recall")
    return f"The target was {aim(target)}, and the test {'confirms it' if is_met else 'shows that it is missed'}."


def accuracy_with_threshold(result: Result) -> str:
    if not result.rates or percent(result.rates.accuracy) == percent(result.score.accuracy):
        return ""
    return (
        f"With the threshold, which predictions follow, accuracy is {percent(result.rates.accuracy)}. "
        f"Without it, it is {percent(result.score.accuracy)}."
    )


def on_held_out(result: Result) -> list[str]:
    if not result.rates:
        return []
    where = "On validation" if result.fold_of is None else "In cross-validation"
    point = result.rates.point
    return [
        rule(point, result.manifest.classes),
        rates(result.rates, where),
        margin(point, on_folds=result.fold_of is not None),
    ]


def on_the_test(held_out: Result | None, look: Look) -> list[str]:
    if tested := look.result.rates:
        sentences = [rule(tested.point, look.result.manifest.classes), rates(tested, "On the test")]
        sentences += [target_on_the_test(tested), accuracy_with_threshold(look.result)]
        if held_out and held_out.rates and held_out.rates.point.target != tested.point.target:
            sentences.append("The target has been changed since the test, and the threshold came out the same.")
        return [sentence for sentence in sentences if sentence]
    sentences = [UNTESTED_THRESHOLD] if held_out and held_out.rates else []
    if former := look.former_rates:
        earlier = f"{positives(former.point, look.result.manifest.classes)} over {threshold(former.point)}"
        sentences.append(rates(former, f"The test was of an earlier threshold ({earlier}), and there"))
    return sentences


def operating_point(held_out: Result | None, look: Look | None) -> list[str]:
    """The best that is known of a run's threshold. It is empty for a run that never had one."""
    before = on_held_out(held_out) if held_out and not (look and look.result.rates) else []
    return before + on_the_test(held_out, look) if look else before


def in_short(held_out: Result | None, look: Look | None = None) -> str:
    """What the threshold does, or nothing if the run has none."""
    if not held_out or not held_out.rates:
        return ""
    result = look.result if look else held_out
    if not (found := result.rates):
        return UNTESTED_THRESHOLD
    sentences = [rates(found, "With its threshold,")]
    if accuracy_with_threshold(result):
        sentences.append(f"Accuracy is then {percent(found.accuracy)}.")
    if not look and (target := found.point.target) and not target.is_shown:
        sentences.append(f"These images assure only {percent(target.assured_rate)}.")
    return " ".join(sentences)


def slices(found: list[Slice], way: str) -> str:
    if len(found) < 2:
        return f"These images do not differ in {way}."
    if worse := [each.name for each in found if each.differs == "worse"]:
        return f"By {way}, accuracy is lower than elsewhere on {some(worse)}, by more than chance."
    if better := [each.name for each in found if each.differs == "better"]:
        return f"By {way}, accuracy is higher than elsewhere on {some(better)}, by more than chance."
    return f"By {way}, the differences in accuracy could all be chance."


def learning_curve(curve: LearningCurve) -> str:
    change = "gained" if curve.last_gain >= 0 else "lost"
    doubling = (
        f"going from {curve.sizes[-2]:,} to {curve.sizes[-1]:,} training images {change} "
        f"{100 * abs(curve.last_gain):.1f} points"
    )
    if curve.trend == "rising":
        return f"More pictures would probably help: {doubling}."
    if curve.trend == "flat":
        return f"More pictures of the same kind would add little: {doubling}."
    return f"It is unclear whether more pictures would help: {doubling}, which could be chance."
