"""Pane 3: the figure to decide by, suspect labels, and predictions for a folder."""

from pathlib import Path
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.runs import words
from imgtui.engine.runs.report import Report
from imgtui.engine.scoring.answers import Prediction
from imgtui.engine.scoring.result import Result
from imgtui.engine.text import count
from imgtui.tui.panes.scored import ScoredPane
from imgtui.tui.screens.dialogs import Busy, ask
from imgtui.tui.screens.picker import FolderPicker
from imgtui.tui.screens.pictures import Item, Pictures, answer_item
from imgtui.tui.widgets.text import MUTED, WARNING, lines, tell, text


class ValidationPane(ScoredPane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "suspects", "suspect labels"),
        Binding("p", "predict", "predict"),
    ]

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

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return super().check_action(action, parameters) and not (
            action in ("suspects", "predict") and self.session.live
        )

    @work
    async def action_suspects(self) -> None:
        assert self.session.state
        run = self.session.state.run
        found = await ask(
            self, Busy.in_helper("Looking for suspect labels", "imgtui.engine.learn.suspects:find_suspects", run)
        )
        if found:
            remark = (
                f"Most suspect first. The model may be the one that is wrong. To export: imgtui suspects {run.id} --csv"
            )
            items, headings = [answer_item(each) for each in found], ("label", "likelier", "confidence")
            self.app.push_screen(
                Pictures(
                    count(len(found), "suspect label"), remark, headings, run.data_folder(), items, run.statistics.shape
                )
            )
        elif found is not None:
            tell(self, "No label looks wrong.")

    @work
    async def action_predict(self) -> None:
        assert self.session.state
        run = self.session.state.run
        if not (folder := await ask(self, FolderPicker("Choose a folder of pictures to label."))):
            return
        if found := await ask(
            self, Busy.in_helper("Predicting", "imgtui.engine.learn.predict:predict_folder", run, folder)
        ):
            unsure = sum(each.unsure for each in found if each.label)
            remark = f"{unsure:,} unsure. To export: imgtui predict {run.id} FOLDER --csv"
            items, title = [_item(each, folder) for each in found], f"{count(len(found), 'picture')} in {folder.name}"
            self.app.push_screen(
                Pictures(title, remark, ("label", "confidence", ""), folder, items, run.statistics.shape)
            )


def _item(prediction: Prediction, folder: Path) -> Item:
    path = str(prediction.path).removeprefix(f"{folder}/")
    if prediction.label is None or prediction.confidence is None:
        return Item(path, ("–", "", prediction.note or ""), withheld="not shown")
    return Item(
        path, (prediction.label, words.percent(prediction.confidence), f"unsure: {prediction.note}" * prediction.unsure)
    )
