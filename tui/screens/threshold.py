"""Choosing an operating point, with both of its rates in view."""

from dataclasses import replace
from typing import ClassVar, Literal

import numpy as np
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import ImgtuiError, InputError
from imgtui.engine.api.figures import (
    OperatingPoint,
    figure_words,
    parse_share,
    point_for_target,
    set_operating_point,
    thresholds_between,
)
from imgtui.engine.api.runs import Result, Run
from imgtui.tui import graphs
from imgtui.tui.screens.base import HelpedScreen, ReplyScreen
from imgtui.tui.screens.dialogs import ChoiceDialog, TextDialog, ask
from imgtui.tui.screens.help import THRESHOLD_HELP
from imgtui.tui.widgets.chart import Plot
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import GOOD, MUTED, WARNING, Part, cell, key_hints, lines, notify, notify_error, text

# The arrow keys cross the whole range in at most so many presses.
MAX_STEPS = 100
FIRST_THRESHOLD = 0.5
QUESTIONS = {
    "recall": ("How much to catch?", "The percentage of the marked classes' pictures to flag, such as 98."),
    "false_alarms": ("How many false alarms?", "The percentage of the other pictures that may be flagged, such as 5."),
}
AFTER_THE_TEST = (
    "This run has been tested. A threshold that is changed now has no test figure, until there are new test images."
)


class Threshold(HelpedScreen[None], ReplyScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "keep", "keep", show=False),
        Binding("left,h", "move(1)", show=False),
        Binding("right,l", "move(-1)", "move by eye", key_display="←→"),
        Binding("space", "toggle_class", "mark a class", key_display="␣"),
        Binding("C", "aim('recall')", show=False, tooltip="Type the share of the positives to catch"),
        Binding("exclamation_mark", "aim('false_alarms')", show=False, tooltip="Type the false alarms to allow"),
        Binding("backspace,delete", "remove", "remove", key_display="⌫"),
    ]
    help_page = THRESHOLD_HELP

    def __init__(self, run: Run, held_out: Result) -> None:
        super().__init__()
        self._run = run
        self._result = held_out
        self._names = held_out.manifest.classes
        self._point = held_out.operating_point or OperatingPoint(_all_but_the_commonest(held_out), FIRST_THRESHOLD)

    def compose(self) -> ComposeResult:
        yield Static(id="rates", classes="lead")
        with Horizontal(id="middle"):
            yield Table("classes to catch")
            yield Plot()
        yield Static(id="next-step", classes="lead")
        yield KeyBar()

    def on_mount(self) -> None:
        self._draw()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "remove" or self._result.operating_point is not None

    def action_toggle_class(self) -> None:
        point, toggled = self._point, self._names[self.query_one(Table).cursor]
        positive = tuple(name for name in self._names if (name in point.positive) != (name == toggled))
        if len(positive) in (0, len(self._names)):  # There must be some of each, so the two sides swap.
            positive = tuple(name for name in self._names if name not in point.positive)
        self._point = OperatingPoint(positive, point.threshold)
        if point.target and self._result.ranking(positive):
            self._point = point_for_target(self._result, positive, point.target.kind, point.target.rate)
        self._draw()

    def action_move(self, step: int) -> None:
        """A step of 1 raises the threshold, which moves the marker to the left."""
        if not (ranking := self._result.ranking(self._point.positive)):
            return
        scores, current = ranking.scores, self._point.threshold
        thresholds = thresholds_between(scores)
        # The one that splits the images as the current one does.
        position = np.searchsorted(np.unique(scores), current, side="right")
        # Each press changes one of the two rates by about a point, or by one image.
        alarms, recall = (rates[::-1] for rates in ranking.roc())
        moved = np.maximum(np.abs(alarms - alarms[position]), np.abs(recall - recall[position]))
        ahead = np.arange(len(thresholds))[position::step]
        far_enough = ahead[moved[ahead] >= 1 / MAX_STEPS]
        threshold = float(thresholds[far_enough[0] if len(far_enough) else ahead[-1]])
        self._point = OperatingPoint(self._point.positive, threshold)
        self._draw()

    @work
    async def action_aim(self, kind: Literal["recall", "false_alarms"]) -> None:
        def point_for(typed: str) -> OperatingPoint:
            try:
                share = parse_share(kind, f"{typed.strip().removesuffix('%')}%")
            except InputError:
                raise InputError("Type a number above 0 and below 100.") from None
            return point_for_target(self._result, self._point.positive, kind, share)

        def aim_of(typed: str) -> str:
            target = point_for(typed).target
            assert target
            return f"aim for {figure_words.aim(target)}"

        title, hint = QUESTIONS[kind]
        if typed := await ask(self, TextDialog(title, hint, "", aim_of, shows_result=True)):
            self._point = point_for(typed)
            self._draw()

    def action_keep(self) -> None:
        self._save(self._point)

    def action_remove(self) -> None:
        self._save(None)

    @work
    async def _save(self, point: OperatingPoint | None) -> None:
        if self._run.look_files() and point and not point.flags_like(self._result.operating_point):
            question = ChoiceDialog("Change the threshold?", [AFTER_THE_TEST], {"y": "change it"})
            if not await ask(self, question):
                return
        try:
            set_operating_point(self._run, point)
        except (ImgtuiError, OSError) as error:
            notify_error(self, error)
            return
        notify(self, "Predictions and exports now apply this threshold." if point else "The threshold is removed.")
        self.action_back()

    def _draw(self) -> None:
        point = self._point
        result = replace(self._result, operating_point=point)
        rule, rates, margin = figure_words.on_held_out(result)
        is_assured = point.target is not None and point.target.is_shown
        is_kept = point == self._result.operating_point
        parts: list[Part] = [(rates, "bold"), rule]
        if is_kept or point.target or point.threshold != FIRST_THRESHOLD:
            parts.append((margin, MUTED if is_assured else WARNING))
        keys = {"C": "how much to catch", "!": "how many false alarms"} | ({} if is_kept else {"enter": "keep it"})
        state = text(("Kept.  ", GOOD) if is_kept else ("Not kept yet.  ", WARNING), key_hints(keys))
        self.query_one("#next-step", Static).update(state)
        self.query_one("#rates", Static).update(lines(*parts))
        self.query_one(Table).fill(len(self._names), self._class_line)
        ranking = result.ranking(point.positive)
        self.query_one(Plot).show(graphs.roc({"": ranking} if ranking else {}, result.rates))

    def _class_line(self, row: int, width: int) -> Content:
        score = self._result.score.per_class[row]
        box = "[x]" if score.name in self._point.positive else "[ ]"
        return text(f"{box} {cell(score.name, width - 12)}{score.n:>7,}")


def _all_but_the_commonest(result: Result) -> tuple[str, ...]:
    """In inspection and in screening, the commonest class is nearly always the one with nothing wrong."""
    commonest = max(result.score.per_class, key=lambda score: score.n)
    return tuple(name for name in result.manifest.classes if name != commonest.name)
