"""Suspect labels and predictions: pictures whose list can be saved."""

from collections import Counter
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from imgtui.engine.api.basics import count, some
from imgtui.engine.api.models import Prediction, Suspect
from imgtui.engine.api.runs import Run, words
from imgtui.tui import sheets
from imgtui.tui.screens.pictures import Pictures
from imgtui.tui.screens.review import Review
from imgtui.tui.screens.saving import save
from imgtui.tui.session import Session
from imgtui.tui.tiles import Item, answer_item

EXPORT_KEY = Binding("e", "export", "export", tooltip="Save this list as CSV")


class SuspectPictures(Review):
    BINDINGS: ClassVar[list[BindingType]] = [EXPORT_KEY]

    def __init__(self, session: Session, run: Run, suspects: list[Suspect]) -> None:
        lead = f"{count(len(suspects), 'label')} may be wrong, the likeliest first. The model can be wrong too."
        super().__init__(session, lead, ("label", "likelier", "confidence"), [], run.data_folder())
        # What the user has judged already comes last.
        unjudged_first = sorted(suspects, key=lambda suspect: self.labeller.decision(suspect.file_hash) is not None)
        self.items = [answer_item(suspect) for suspect in unjudged_first]
        self._run = run
        self._suspects = suspects

    @work
    async def action_export(self) -> None:
        await save(self, self._run, "suspects.csv", sheets.suspects(self._suspects).save)


class PredictedPictures(Pictures):
    BINDINGS: ClassVar[list[BindingType]] = [EXPORT_KEY]

    def __init__(self, session: Session, run: Run, folder: Path, predictions: list[Prediction]) -> None:
        super().__init__(
            session,
            lead=f"{count(len(predictions), 'picture')} in {folder.name}: {_summary(predictions)}",
            headings=("label", "confidence", ""),
            root=folder,
            items=[_prediction_item(prediction, folder) for prediction in predictions],
            typical=run.statistics.shape,
        )
        self._run = run
        self._predictions = predictions

    @work
    async def action_export(self) -> None:
        with_threshold = any(prediction.positive is not None for prediction in self._predictions)
        sheet = sheets.predictions(self._predictions, with_threshold=with_threshold)
        await save(self, self._run, "predictions.csv", sheet.save)


def _summary(predictions: list[Prediction]) -> str:
    labelled = [prediction for prediction in predictions if prediction.label]
    unsure = sum(prediction.unsure for prediction in labelled)
    unlabelled = len(predictions) - len(labelled)
    commonest_first = Counter(prediction.label for prediction in labelled).most_common()
    sentences = [f"{some([f'{number:,} {label}' for label, number in commonest_first])}."] if labelled else []
    if any(prediction.positive is not None for prediction in labelled):
        sentences.append(f"{sum(bool(prediction.positive) for prediction in labelled):,} flagged by the threshold.")
    sentences.append(f"{unsure:,} unsure (?)." if unsure else "None is unsure.")
    if unlabelled:
        sentences.append(f"{unlabelled:,} sealed or unreadable, so without a label.")
    return " ".join(sentences)


def _prediction_item(prediction: Prediction, folder: Path) -> Item:
    path = str(prediction.path).removeprefix(f"{folder}/")
    if prediction.label is None or prediction.confidence is None:
        return Item(path, ("–", "", prediction.note or ""), hidden=True)
    doubt = f"unsure: {prediction.note}" if prediction.unsure else ""
    caption = f"{prediction.label}?" if prediction.unsure else prediction.label
    return Item(path, (prediction.label, words.percent(prediction.confidence), doubt), caption=caption)
