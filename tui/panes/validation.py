"""Pane 3: the figure to decide by, and suspect labels."""

from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from imgtui.engine.api import models
from imgtui.engine.api.runs import Report, words
from imgtui.tui.panes.scored import ScoredPane, View, caveat_lines
from imgtui.tui.screens.dialogs import ask
from imgtui.tui.screens.findings import SuspectPictures
from imgtui.tui.torch_job import TorchJob
from imgtui.tui.widgets.text import MUTED, Part, lines, notify, text


class ValidationPane(ScoredPane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "suspects", "suspects")]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "suspects" and self.session.live:
            return False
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
            self.app.push_screen(SuspectPictures(run, suspects))
        else:
            notify(self, "No label looks wrong.")

    def describe(self, report: Report) -> View:
        state = report.state
        result = report.validation
        if not result:
            if state.live:
                reason = "It appears after the first epoch."
            else:
                reason = "The run ended before its first epoch: 2 shows why."
            return View(None, lines("", (f"No validation result yet. {reason}", MUTED)))

        score = result.score
        so_far = " so far" if state.live else ""
        origin = f"  Run {report.run.label}, epoch {state.best_epoch}{so_far}."
        figure = words.figure(score, "validation")
        caveats = report.validation_caveats
        above = lines((figure, "bold"), text(words.balanced(score), (origin, MUTED)), *caveat_lines(caveats))

        below: list[Part] = [words.mistakes(score)]
        if confidence := words.confidence(result):
            below.append(" ".join(confidence))
        below.append((" ".join(words.why_validation_is_optimistic(report)), MUTED))
        return View(result, above, lines(*below), [caveat.message for caveat in caveats])
