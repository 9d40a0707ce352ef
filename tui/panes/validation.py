"""Pane 3: the figure to decide by, and suspect labels."""

from dataclasses import replace
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from imgtui.engine.api import models
from imgtui.engine.api.figures import figure_words
from imgtui.engine.api.runs import Report, words
from imgtui.tui.panes.base import NEW_PICTURES_KEY, RETRAIN_KEY
from imgtui.tui.panes.labelling import label_new_pictures, review
from imgtui.tui.panes.scored import ScoredPane, View, caveat_lines, confidence_aside
from imgtui.tui.panes.starting import retrain
from imgtui.tui.screens.dialogs import ask
from imgtui.tui.screens.findings import SuspectPictures
from imgtui.tui.torch_job import TorchJob
from imgtui.tui.widgets.text import ACCENT, BOLD_ACCENT, MUTED, Part, lines, notify, text


class ValidationPane(ScoredPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "suspects", "suspects", tooltip="Go through the labels that look wrong, and mend them"),
        replace(NEW_PICTURES_KEY, show=False),
        RETRAIN_KEY,
    ]
    mends_labels = True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("suspects", "label_new") and self.session.live:
            return False
        if action == "retrain":
            return self.session.has_new_labels and self.session.state is not None
        return super().check_action(action, parameters)

    @work
    async def action_suspects(self) -> None:
        assert self.session.state
        run = self.session.state.run
        with TorchJob(run) as job:
            suspects = await ask(self, job.dialog("Looking for suspect labels", models.suspects, run))
        if suspects is None:  # The job failed, or was cancelled.
            return
        if suspects:
            await review(self, lambda: SuspectPictures(self.session, run, suspects))
        else:
            notify(self, "No label looks wrong.")

    @work
    async def action_label_new(self) -> None:
        await label_new_pictures(self)

    @work
    async def action_retrain(self) -> None:
        await retrain(self)

    def describe(self, report: Report) -> View:
        state = report.state
        result = report.held_out
        if not result:
            if state.live:
                reason = "It appears after the first epoch."
            else:
                reason = "The run ended before its first epoch. Press 2 to see why."
            return View(None, lines("", (f"There is no validation result yet. {reason}", MUTED)))

        score = result.score
        so_far = " so far" if state.live else ""
        epoch = f", epoch {state.best_epoch}" if state.best_epoch else ""
        origin = figure_words.folds(result) or f"Run {report.run.label}{epoch}{so_far}."
        caveats = report.held_out_caveats
        # The test can be used only once, so it is not suggested for a figure that could not be quoted.
        is_worth_testing = not (state.live or report.test or any(caveat.serious for caveat in caveats))
        next_step = " Press 4 to test." if is_worth_testing else ""
        above: list[Part] = [
            text((f"Accuracy is {words.held_out_figure(result)}.", "bold"), next_step),
            text(words.balanced(score), (f"  {origin}", MUTED)),
        ]
        verdict = [caveat.message for caveat in caveats]
        if threshold := figure_words.in_short(result):
            above.append((threshold, ACCENT))
            verdict.append(" ".join(figure_words.on_held_out(result)))
        above += caveat_lines(caveats)

        below: list[Part] = [f"{words.mistakes(score)} {words.baseline(score)}"]
        below.append((" ".join(words.why_validation_is_optimistic(report)), MUTED))
        if too_small := words.too_small_to_decide_by(report):
            below.append(text(f"{too_small} ", ("F", BOLD_ACCENT), " cross-validates."))
        return View(result, lines(*above), lines(*below), verdict, report.held_out_name, confidence_aside(result))
