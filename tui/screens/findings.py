"""Suspect labels and predictions: pictures whose list can be saved."""

from pathlib import Path
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from imgtui.engine.runs import words
from imgtui.engine.runs.store import Run
from imgtui.engine.scoring.answers import Prediction, Suspect
from imgtui.engine.text import count
from imgtui.tui import sheets
from imgtui.tui.screens.pictures import Item, Pictures, answer_item
from imgtui.tui.screens.saving import save


class SuspectPictures(Pictures):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("e", "export", "export as CSV")]

    def __init__(self, run: Run, found: list[Suspect]) -> None:
        title, items = count(len(found), "suspect label"), [answer_item(each) for each in found]
        remark = "Most suspect first. The model may be the one that is wrong."
        headings = ("label", "likelier", "confidence")
        super().__init__(title, remark, headings, run.data_folder(), items, run.statistics.shape)
        self._run, self._found = run, found

    @work
    async def action_export(self) -> None:
        await save(self, self._run, "suspects.csv", sheets.suspects(self._found).save)


class PredictedPictures(Pictures):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("e", "export", "export as CSV")]

    def __init__(self, run: Run, folder: Path, found: list[Prediction]) -> None:
        title, items = f"{count(len(found), 'picture')} in {folder.name}", [_item(each, folder) for each in found]
        unsure, unanswered = sum(each.unsure for each in found if each.label), sum(not each.label for each in found)
        remark = f"{unsure:,} unsure." + f" {unanswered:,} sealed or unreadable, so without a label." * bool(unanswered)
        super().__init__(title, remark, ("label", "confidence", ""), folder, items, run.statistics.shape)
        self._run, self._found = run, found

    @work
    async def action_export(self) -> None:
        await save(self, self._run, "predictions.csv", sheets.predictions(self._found).save)


def _item(prediction: Prediction, folder: Path) -> Item:
    path = str(prediction.path).removeprefix(f"{folder}/")
    if prediction.label is None or prediction.confidence is None:
        return Item(path, ("–", "", prediction.note or ""), withheld="not shown")
    doubt = f"unsure: {prediction.note}" * prediction.unsure
    return Item(path, (prediction.label, words.percent(prediction.confidence), doubt))
