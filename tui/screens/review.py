"""Pictures whose labels can be mended, at one key each."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType

from imgtui.engine.api.basics import ImgtuiError, InputError, some
from imgtui.engine.api.labels import Labeller
from imgtui.tui.label_phrases import decision
from imgtui.tui.panes.base import RETRAIN_KEY
from imgtui.tui.screens.dialogs import TextDialog, ask
from imgtui.tui.screens.pictures import Pictures
from imgtui.tui.session import Session
from imgtui.tui.tiles import Item
from imgtui.tui.widgets.gallery import Gallery
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import GOOD, Part, key_hints, notify, notify_error, text

CLASSES_OFFERED = 8


class Review(Pictures):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "accept", "accept", show=False, tooltip="Give the picture the suggested class"),
        Binding("n", "keep", "keep", show=False, tooltip="Keep the picture's label"),
        Binding("c", "choose", "class…", show=False, tooltip="Choose the picture's class by typing"),
        Binding("X", "leave_out", "leave out", show=False, tooltip="Leave the picture out of the dataset"),
        Binding("u", "undo", "undo", tooltip="Take back your last decision"),
        RETRAIN_KEY,
    ]

    def __init__(
        self, session: Session, lead: str, headings: tuple[str, ...], items: Sequence[Item], root: Path | None = None
    ) -> None:
        """The session must have its dataset."""
        assert session.dataset
        self.labeller = Labeller(session.dataset)
        root, typical = root or session.dataset.root, session.dataset.statistics.shape
        super().__init__(session, lead, (*headings, "decision"), root, items, typical)

    def cells_of(self, item: Item) -> tuple[str, ...]:
        return *item.cells, self.decision_on(item)

    def caption_of(self, item: Item) -> str:
        decided = self.decision_on(item)
        return f"✓ {decided}" if decided else super().caption_of(item)

    def decision_on(self, item: Item) -> str:
        """In words, or empty."""
        return decision(self.labeller.decision(item.file_hash or 0))

    def about(self, item: Item) -> Part:
        decided = self.decision_on(item)
        return text((f"✓ {decided}   " if decided else "", GOOD), key_hints(self.choices_for(item)))

    def choices_for(self, item: Item) -> dict[str, str]:
        """Each key with its meaning."""
        label = self.labeller.label_of(item.file_hash or 0)
        choices = {"y": f"it is {item.suggested}"} if item.suggested and item.suggested != label else {}
        if label:
            choices["n"] = f"keep {label}"
        return choices | {"c": "another class", "X": "leave it out"}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "undo":
            return self.labeller.can_undo
        if action == "retrain":
            return self.labeller.can_undo and self.session.state is not None
        return super().check_action(action, parameters)

    def action_accept(self) -> None:
        item = self.items[self.cursor]
        if item.suggested:
            self.decide([(item, item.suggested)])

    def action_keep(self) -> None:
        item = self.items[self.cursor]
        if label := self.labeller.label_of(item.file_hash or 0):
            self.decide([(item, label)])

    def action_leave_out(self) -> None:
        self.decide([(self.items[self.cursor], None)])

    @work
    async def action_choose(self) -> None:
        item, classes = self.items[self.cursor], self.labeller.dataset.classes

        def chosen(typed: str) -> str:
            return _only_match(typed, classes)

        hint = f"Type enough of its name: {some(classes, CLASSES_OFFERED)}."
        dialog = TextDialog("Which class?", hint, "", chosen, shows_result=True)
        dialog.add_class("above-the-pictures")
        if typed := await ask(self, dialog):
            self.decide([(item, chosen(typed))])

    def decide(self, decisions: Sequence[tuple[Item, str | None]]) -> None:
        """As one step. None leaves a picture out."""
        labeller = self.labeller
        try:
            corrections = [
                replace(
                    labeller.picture(str(self.root / item.path), item.file_hash),
                    label=label and labeller.class_named(label),
                    suggested=item.suggested,
                )
                for item, label in decisions
            ]
            labeller.record(corrections)
        except (ImgtuiError, OSError) as error:
            notify_error(self, error)
            return
        self.session.note_changed_labels()
        self.labels_changed()
        self.go_on()

    def labels_changed(self) -> None:
        self.measure_columns()
        self.query_one("#pictures", Gallery).reload()
        self.refresh_bindings()

    def go_on(self) -> None:
        if self.cursor == len(self.items) - 1 and self.session.state:
            notify(self, "That was the last. R trains again with these labels.")
        self.action_step(1)

    def action_undo(self) -> None:
        try:
            step = self.labeller.undo()
        except (ImgtuiError, OSError) as error:
            notify_error(self, error)
            return
        if step:
            self.session.note_changed_labels()
            self.labels_changed()
            self.go_back_to(step.corrections[0].hashes[0])

    def go_back_to(self, file_hash: int) -> None:
        rows = (row for row, item in enumerate(self.items) if item.file_hash == file_hash)
        self.query_one(Table).go_to(next(rows, self.cursor))

    def action_retrain(self) -> None:
        self.reply(True)


def _only_match(typed: str, classes: list[str]) -> str:
    """The class of just that name, or else the only one that begins with it, or else the only one that holds it."""
    wanted = typed.strip().casefold()
    matches = (
        [name for name in classes if name == typed]
        or [name for name in classes if name.casefold() == wanted]
        or [name for name in classes if name.casefold().startswith(wanted)]
        or [name for name in classes if wanted in name.casefold()]
    )
    if not matches:
        raise InputError(f"No class has that in its name. There are {some(classes, CLASSES_OFFERED)}.")
    if len(matches) > 1:
        raise InputError(f"It could be {some(matches, CLASSES_OFFERED)}.")
    return matches[0]
