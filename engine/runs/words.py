"""Figures in plain words, the same in the dashboard, in print, on the page and on a model card."""

import time
from typing import Any

from imgtui.engine.holdout.looks import Look
from imgtui.engine.metrics.comparison import Comparison
from imgtui.engine.metrics.result import Result
from imgtui.engine.metrics.score import ClassScore, Headline, Score
from imgtui.engine.runs.report import Report
from imgtui.engine.text import count
from imgtui.engine.text import percent as percent
from imgtui.engine.text import span as span


def accuracy(score: Headline, *, counted: bool = False) -> str:
    """`93.5 % (90.6–95.5)`, or with its count of images `93.5 % (90.6–95.5, 400)`."""
    images = f", {score.n:,}" if counted else ""
    return f"{percent(score.accuracy)} ({span(score.interval)}{images})"


def figure(score: Score, kind: str) -> str:
    groups = f" in {count(score.groups, 'group')}" if score.groups < score.n else ""
    return f"{percent(score.accuracy)} ({span(score.interval)}, {count(score.n, f'{kind} image')}{groups})"


def baseline(score: Score) -> str:
    commonest = max(score.per_class, key=lambda each: each.n)
    return f"Always answering {commonest.name} would score {percent(commonest.n / score.n)}."


def held_out_figure(result: Result) -> str:
    return figure(result.score, "validation" if result.fold_of is None else "cross-validated")


def test_figure(look: Look) -> str:
    if look.number == 1:
        return figure(look.result.score, "new")
    return f"{figure(look.result.score, 'test')}, look {look.number} at this test set"


def when(moment: float) -> str:
    return time.strftime("%d %b %H:%M", time.localtime(moment)).lstrip("0")


def balanced(score: Score) -> str:
    return f"Balanced accuracy is {percent(score.balanced_accuracy)} ({span(score.balanced_interval)})."


def recall(score: ClassScore) -> str:
    if score.recall is None or not score.recall_interval:
        return "no images"
    return f"{score.recall:.2f} ({score.recall_interval[0]:.2f}–{score.recall_interval[1]:.2f})"


def precision(score: ClassScore) -> str:
    return "–" if score.precision is None else f"{score.precision:.2f}"


def mistakes(score: Score) -> str:
    wrong = score.n - score.right
    if not wrong:
        return "No mistakes."
    names = score.classes
    commonest = [f"{names[target]} called {names[predicted]} ({n:,})" for target, predicted, n in score.confusions[:2]]
    involved = [0] * len(names)
    for target, predicted, number in score.confusions:
        involved[target] += number
        involved[predicted] += number
    most = max(involved)
    lead = f"{count(wrong, 'mistake')}."
    if len(names) > 2 and wrong > 2 and 2 * most > wrong:
        share = "All" if most == wrong else f"{most:,} of the"
        lead = f"{share} {wrong:,} mistakes involve {names[involved.index(most)]}."
    return f"{lead} Commonest: {', '.join(commonest)}."


def confidence(result: Result) -> list[str]:
    if not result.is_calibrated:
        return []
    unsure = result.score.n - (result.answered.n if result.answered else 0)
    trade = "It is unsure of every image."
    if result.answered and unsure:
        trade = (
            f"It is unsure of {count(unsure, 'image')}, and right on {accuracy(result.answered.headline)} of the rest."
        )
    elif result.answered:
        trade = "It is unsure of no image."
    return [
        trade,
        f"On average, its confidence differs from its accuracy by {100 * result.calibration_error:.1f} points.",
    ]


def why_validation_is_optimistic(report: Report) -> list[str]:
    """Why validation is a figure to decide by, and not to quote."""
    record, runs = report.run.record, report.runs_compared
    compared = f" and has judged {runs:,} runs and trials" if runs > 1 else " (1 run so far)"
    sentences = [f"Do not quote validation. It is optimistic, because it chose the best epoch{compared}."]
    if report.cross_validation:
        sentences = [
            "Each image was scored by a model that had not seen it. The final model has learned from them all."
        ]
        if unscored := int((~report.run.manifest.may_be_scored).sum()):
            sentences.append(f"Not scored: {count(unscored, 'image')} that you labelled with a prediction in view.")
        if runs > max(1, len(report.state.standings.trials)):
            sentences.append(f"{runs:,} runs and trials have used these images, so the best of them is optimistic.")
    changed, kind = record.relabelled, "held-out" if record.settings.folds else "validation"
    if changed.total:
        sentences.append(
            f"You have changed {count(changed.total, f'{kind} label')} since a run first used them, "
            f"{changed.as_suggested:,} as imgtui suggested."
        )
    if changed.left_out:
        sentences.append(f"You have left out {count(changed.left_out, f'{kind} image')}.")
    if changed.total or changed.left_out:
        sentences.append("That makes the figure more optimistic.")
    if report.repeats:
        sentences.append(repeats(report.repeats))
    return sentences


def too_small_to_decide_by(report: Report) -> str:
    """Empty unless folds would help."""
    result = report.validation
    if not result or report.run.settings.folds or report.state.live or not result.score.is_too_small_to_decide_by:
        return ""
    low, high = result.score.balanced_interval
    return f"Validation is too small to decide by: balanced accuracy is known only to ± {50 * (high - low):.0f} points."


def repeats(spread: dict[str, Any]) -> str:
    low, high = min(spread["accuracies"]), max(spread["accuracies"])
    return (
        f"Over {len(spread['runs'])} seeds, validation accuracy is {percent(spread['mean'])} on average, with a "
        f"standard deviation of {100 * spread['std']:.1f} points (from {100 * low:.1f} to {100 * high:.1f})."
    )


def gap(report: Report, look: Look) -> str:
    if not report.held_out:
        return ""
    validation, test = report.held_out.score.headline, look.result.score.headline
    size = "is more than chance" if validation.differs_from(test) else "could be chance"
    return f"The gap of {100 * abs(validation.accuracy - test.accuracy):.1f} points to {report.held_out_name} {size}."


def verdict(look: Look) -> str:
    if not look.quotable:
        return "Do not quote this figure."
    return "Quote it with its caveats." if look.caveats else "You can quote it."


def caveats(look: Look) -> list[str]:
    return [caveat.message for caveat in look.caveats]


def earlier_looks(report: Report) -> list[str]:
    """Each look but the last, with its caveats."""
    return [
        " ".join([f"Earlier test, {when(look.time)}: {test_figure(look)}.", *caveats(look)])
        for look in report.looks[:-1]
    ]


def left_out(look: Look) -> list[str]:
    reasons = [f"{number:,} {why}" for why, number in look.left_out.items()]
    return [f"Test images that were left out: {'; '.join(reasons)}."] if reasons else []


def figure_with_caveats(report: Report) -> str:
    """What goes to the clipboard and onto a model card."""
    if look := report.test:
        once = f", looked at once, {when(look.time)}" if look.number == 1 else ""
        sentences = [f"Accuracy is {test_figure(look)}{once}.", balanced(look.result.score)]
        if not look.quotable:
            sentences.append(verdict(look))
        return " ".join(sentences + caveats(look))
    if result := report.held_out:
        lead = "Not tested, so there is no figure to quote. Validation, which is optimistic"
        if report.cross_validation:
            lead = "Not tested. Cross-validation"
        messages = [caveat.message for caveat in report.held_out_caveats]
        return " ".join([f"{lead}: {held_out_figure(result)}.", *messages])
    return "No figure yet: no epoch has finished."


def comparison(result: Comparison) -> list[str]:
    outcome = "no evidence of a difference"
    if result.p_value < 0.05:
        outcome = f"{'A' if result.groups_for_first > result.groups_for_second else 'B'} is better on these images"
    grouped = f", counted by their {count(result.groups, 'group')}" if result.groups < result.n else ""
    return [
        f"B gets {count(result.only_second_right, 'image')} right that A misses, and misses "
        f"{result.only_first_right:,} that A gets: {outcome} (p = {result.p_value:.2g}).",
        f"That is on the {count(result.n, 'held-out image')} that they share{grouped}, under today's labels: "
        f"A gets {result.first_right:,} right and B {result.second_right:,}.",
        "Each model was trained once, so the gap may be chance. --repeats shows how much the seed matters.",
    ]
