"""Pane 3: the figure to decide by, and suspect labels."""

from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.runs import words
from imgtui.engine.runs.report import Report
from imgtui.engine.scoring.result import Result
from imgtui.tui.panes.scored import ScoredPane
from imgtui.tui.screens.dialogs import TorchJob, ask
from imgtui.tui.screens.findings import SuspectPictures
from imgtui.tui.widgets.text import MUTED, WARNING, lines, tell, text


class ValidationPane(ScoredPane):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("s", "suspects", "suspects")]

    def describe(self, report: Report) -> tuple[Result | None, Content, Content]:
        state = report.state
        if not (result := report.validation):
            waiting = (
                "It appears after the first epoch."
                if state.live
                else "The run ended before its first epoch: 2 shows why."
            )
            return None, lines("", (f"No validation result yet. {waiting}", MUTED)), text()
        score, cautions = result.score, " ".join(words.cautions(result.score))
        origin = f"  Run {report.run.label}, epoch {state.best_epoch}{' so far' * state.live}."
        above = lines((words.figure(score, "validation"), "bold"), text(words.balanced(score), (origin, MUTED)))
        below = lines(
            words.mistakes(score),
            (cautions, WARNING) if cautions else None,
            " ".join(words.confidence(result)) or None,
            (" ".join(words.flattery(report)), MUTED),
        )
        return result, above, below

    @work
    async def action_suspects(self) -> None:
        assert self.session.state
        run = self.session.state.run
        with TorchJob("imgtui.engine.learn.suspects:find_suspects", run) as job:
            found = await ask(self, job.busy("Looking for suspect labels", run))
        if found:
            self.app.push_screen(SuspectPictures(run, found))
        elif found is not None:
            tell(self, "No label looks wrong.")
