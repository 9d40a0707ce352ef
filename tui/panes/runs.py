"""Pane 5: the dataset's runs, side by side."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.errors import ImgtuiError
from imgtui.engine.runs import control, history, store, words
from imgtui.engine.runs.settings import SETTINGS, Settings
from imgtui.engine.runs.state import FINISHED, RunState
from imgtui.tui import phrases
from imgtui.tui.background import in_thread
from imgtui.tui.screens.dialogs import Ask, Busy, Choose, Notice, ask
from imgtui.tui.session import Pane, Session
from imgtui.tui.widgets.chart import STYLES, Chart, Curve
from imgtui.tui.widgets.form import in_words
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import MUTED, cell, tell, text, width_of

LETTERS = "ABCDE"
SECONDS_BETWEEN_LISTS = 4
HEADINGS = ("run", "state", "validation", "balanced", "time")
ORDERS: dict[str, Callable[[RunState], Any]] = {
    "newest": lambda state: -state.run.record.created,
    "validation accuracy": lambda state: -state.validation.accuracy if state.validation else 1,
    "balanced accuracy": lambda state: -state.validation.balanced_accuracy if state.validation else 1,
    "time": lambda state: state.seconds,
    "name": lambda state: state.run.label,
}


class RunsPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "sideways(-1)", show=False),
        Binding("right,l", "sideways(1)", show=False),
        Binding("enter", "open", "open"),
        Binding("space", "mark", "mark", key_display="␣"),
        Binding("c", "compare", "compare"),
        Binding("s", "sort", "sort"),
        Binding("a", "again", "again"),
        Binding("r", "rename", "rename"),
        Binding("d", "delete", "delete"),
    ]

    def __init__(self, session: Session, id: str) -> None:
        super().__init__(session, id)
        self._states: list[RunState] = []
        self._marked: list[str] = []
        self._curves: dict[str, RunState] = {}
        self._order, self._first_setting, self._listed = 0, 0, object()

    def compose(self) -> ComposeResult:
        yield Table(empty="No runs yet. Press 2, then Enter, to train one.")
        yield Static(id="command", classes="lead")
        yield Chart(text("validation accuracy % by epoch"))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return bool(self._states)

    def enter(self) -> None:
        self._listed = None
        super().enter()

    def show(self) -> None:
        lineage, state = self.session.lineage, self.session.state
        listed = (
            lineage,
            state and (state.run.id, state.status, state.best_epoch, state.seconds // SECONDS_BETWEEN_LISTS),
        )
        if lineage and self._listed != listed:
            self._listed = listed
            self._load(lineage)

    @work(exclusive=True)
    async def _load(self, lineage: str) -> None:
        chosen = self._chosen.run.id if self._states else None
        self._states = await in_thread(lambda: [RunState(run, epochs=False) for run in store.all_runs(lineage)])
        self._marked = [run for run in self._marked if any(state.run.id == run for state in self._states)]
        self._curves.clear()
        self._draw(chosen)
        self.refresh_bindings()

    @property
    def _chosen(self) -> RunState:
        return self._states[self.query_one(Table).cursor]

    def _draw(self, chosen: str | None) -> None:
        order = list(ORDERS)[self._order]
        self._states = states = sorted(self._states, key=ORDERS[order])
        rows = [phrases.run_cells(state) for state in states]
        settings = _differing_settings(states)
        self._first_setting = max(0, min(self._first_setting, len(settings) - 1))
        columns = {heading: [row[number] for row in rows] for number, heading in enumerate(HEADINGS)}
        if set(columns["state"]) == {FINISHED} and settings:
            del columns["state"]
        columns |= list(settings.items())[self._first_setting :]
        widths = {heading: width_of([heading, *cells], 0, 28) for heading, cells in columns.items()}
        widths["run"] = min(widths["run"], 20)
        heading = "  " + " ".join(cell(name, room) for name, room in widths.items())

        def line(row: int, width: int) -> Content:
            run = states[row].run.id
            mark = LETTERS[self._marked.index(run)] if run in self._marked else ""
            cells = " ".join(cell(columns[name][row], room) for name, room in widths.items())
            return text((f"{mark:2}{cells}", STYLES[1 + LETTERS.index(mark)] if mark else ""))

        table = self.query_one(Table)
        table.border_title, table.styles.height = text(f"by {order}"), len(states) + 3
        cursor = next((row for row, state in enumerate(states) if state.run.id == chosen), None)
        table.fill(len(states), line, lambda width: heading, cursor)
        table.caption("←→ more settings" * (len(heading) > self.app.size.width - 3 or bool(self._first_setting)))
        self.on_table_moved()

    def action_sideways(self, step: int) -> None:
        self._first_setting += step
        self._draw(self._chosen.run.id)

    def on_table_moved(self) -> None:
        curves = []
        for state in self._states:
            run, marked = state.run, state.run.id in self._marked
            if marked or state is self._chosen:
                epochs = (self._curves.get(run.id) or self._curves.setdefault(run.id, RunState(run))).epochs
                number = self._marked.index(run.id) if marked else -1
                mark = (LETTERS[number] if marked else "▸", len(epochs))
                curves.append(Curve([100 * epoch.val_accuracy for epoch in epochs], STYLES[1 + number], mark=mark))
        self.query_one(Chart).plot(curves, max((len(curve.values) for curve in curves), default=1))
        self.query_one("#command", Static).update(
            text((f"To repeat it: {self._chosen.run.command()}" if self._states else "", MUTED))
        )

    def action_open(self) -> None:
        self.post_message(
            self.Open("validation" if self._chosen.validation and not self._chosen.live else "train", self._chosen.run)
        )

    def action_mark(self) -> None:
        run = self._chosen.run.id
        self._marked = (
            [other for other in self._marked if other != run]
            if run in self._marked
            else [*self._marked, run][-len(LETTERS) :]
        )
        self._draw(run)

    def action_sort(self) -> None:
        self._order = (self._order + 1) % len(ORDERS)
        self._draw(self._chosen.run.id)

    def action_again(self) -> None:
        self.session.asked, self.session.composing = replace(self._chosen.run.asked.for_training(), name=None), True
        self.post_message(self.Open("train"))

    @work
    async def action_compare(self) -> None:
        ids = list(dict.fromkeys([*self._marked, self._chosen.run.id]))[:2]
        if len(ids) < 2:
            tell(self, "Mark one run with space, then move to another and press c.")
            return
        first, second = (next(state.run for state in self._states if state.run.id == run) for run in ids)
        if result := await ask(self, Busy("Comparing", lambda _: history.compare(first, second))):
            verdict, *caveats = words.comparison(result)
            rows = [phrases.COMPARISON_HEADINGS, *phrases.comparison_rows(result)[:50]]
            table = [cell(name, 20) + "".join(f"{figure:>9}" for figure in figures) for name, *figures in rows] * (
                len(rows) > 1
            )
            self.app.push_screen(
                Notice(f"A: {first.label}   B: {second.label}", (verdict, "bold"), "", *caveats, "", *table)
            )

    @work
    async def action_rename(self) -> None:
        run = self._chosen.run
        dialog = Ask(
            "Rename", f"A name for run {run.id}.", run.record.name or "", lambda name: Settings.of({"name": name})
        )
        if name := await ask(self, dialog):
            self._change(lambda: run.rename(name))

    @work
    async def action_delete(self) -> None:
        run = self._chosen.run
        terms = [f"This deletes run {run.label}, with its model, for good. A test look that it took stays counted."]
        if await ask(self, Choose("Delete?", terms, {"y": "delete"}, stern=True)):
            self._change(lambda: control.delete(run))

    def _change(self, change: Callable[[], None]) -> None:
        try:
            change()
        except (ImgtuiError, OSError) as error:
            tell(self, error)
        self._listed = None
        self.post_message(self.Stale())


def _differing_settings(states: list[RunState]) -> dict[str, list[str]]:
    """A column for each setting in which the planned runs differ."""
    settings = [state.settings() for state in states]
    planned = [each for state, each in zip(states, settings, strict=True) if state.plan]
    differing = [name for name in SETTINGS if name != "name" and len({each.get(name) for each in planned}) > 1]
    return {name.replace("_", " "): [_setting(name, each.get(name)) for each in settings] for name in differing}


def _setting(name: str, value: object) -> str:
    return Path(in_words(value)).name if name in ("model", "test_dir") else in_words(value)
