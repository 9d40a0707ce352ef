"""Pane 5: the dataset's runs, side by side."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from imgtui.engine.api.basics import ImgtuiError
from imgtui.engine.api.runs import QUEUED, Comparison, Run, RunState, all_runs, compare, held_out_sets, queue, words
from imgtui.engine.api.settings import Settings
from imgtui.engine.api.training import control
from imgtui.tui import phrases
from imgtui.tui.background import in_thread
from imgtui.tui.panes.base import ANOTHER_KEY, STOP_KEY, Pane, PaneId
from imgtui.tui.panes.run_columns import figure_columns, setting_columns
from imgtui.tui.screens.dialogs import ChoiceDialog, Notice, ProgressDialog, TextDialog, ask
from imgtui.tui.session import Session
from imgtui.tui.widgets.chart import STYLES, Chart, Curve, Mark
from imgtui.tui.widgets.table import BORDER_HEIGHT, HEADING_HEIGHT, Table
from imgtui.tui.widgets.text import MUTED, WARNING, Part, cell, clamp, lines, notify, notify_error, text

# Each marked run gets a letter and a colour.
MARK_LETTERS = "ABCDE"
UNMARKED_STYLE, *MARK_STYLES = STYLES
SECONDS_BETWEEN_RELOADS = 2
MAX_COMPARED_CLASSES = 50
# A run without a score sorts as if it had this one, and so comes last.
NO_SCORE = -1.0


@dataclass(frozen=True)
class _SortOrder:
    label: str
    key: Callable[[RunState], Any]
    descending: bool = False


def _accuracy(state: RunState) -> float:
    return state.held_out.accuracy if state.held_out else NO_SCORE


def _balanced_accuracy(state: RunState) -> float:
    return state.held_out.balanced_accuracy if state.held_out else NO_SCORE


SORT_ORDERS = (
    _SortOrder("newest", lambda state: state.run.record.created, descending=True),
    _SortOrder("validation accuracy", _accuracy, descending=True),
    _SortOrder("balanced accuracy", _balanced_accuracy, descending=True),
    _SortOrder("time", lambda state: state.seconds),
    _SortOrder("name", lambda state: state.run.label),
)


@dataclass(frozen=True)
class _ListVersion:
    """The list is read again when any of these changes. The middle ones are of the run in view."""

    lineage: str
    run_id: str | None = None
    status: str | None = None
    best_epoch: int | None = None
    looks: int = 0
    # It counts up every few seconds while any run in the list is live.
    time_step: float = 0


class RunsPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "sideways(-1)", show=False),
        Binding("right,l", "sideways(1)", show=False),
        Binding("enter", "open", "open", tooltip="Open this run"),
        Binding("space", "mark", "mark", key_display="␣", tooltip="Mark this run, to draw its curve or to compare it"),
        Binding("equals_sign", "compare", "compare", tooltip="Compare the marked run with this one"),
        ANOTHER_KEY,
        Binding("O", "sort", "order", show=False, tooltip="Order the runs by age, accuracy, time or name"),
        Binding("f2", "rename", "rename", show=False, tooltip="Rename this run"),
        Binding("d", "delete", "delete", tooltip="Delete this run"),
        Binding("plus", "move_in_queue(-1)", "sooner", tooltip="Move this run forward in the queue"),
        Binding("minus", "move_in_queue(1)", "later", tooltip="Move this run back in the queue"),
        STOP_KEY,
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # In the table's order, and without their epochs.
        self._states: list[RunState] = []
        # By run id: which images its figure is on.
        self._sets: dict[str, int] = {}
        self._marked_ids: list[str] = []
        # By run id. Epochs are read only for the runs that are drawn.
        self._accuracy_curves: dict[str, list[float]] = {}
        self._sort_index = 0
        self._first_column = 0
        # The list that was last asked for, and the one in view. Both are None once that is known to be stale.
        self._list_version: _ListVersion | None = None
        self._loaded_version: _ListVersion | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="best", classes="lead")
        yield Table()
        yield Static(id="command", classes="lead")
        yield Chart(text("validation accuracy % by epoch"))

    def on_table_moved(self) -> None:
        self._draw_below_table()
        self.refresh_bindings()

    @property
    def is_loading(self) -> bool:
        return self._loaded_version is None and (self.session.lineage is not None or self.session.is_reading_dataset)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if not self._states or self.is_loading:
            return False
        if action == "move_in_queue":
            return self._selected.status == QUEUED
        if action in ("stop", "delete"):
            return self._selected.live == (action == "stop")
        return action not in ("compare", "mark") or self._selected.status != QUEUED

    @property
    def _selected(self) -> RunState:
        return self._states[self.query_one(Table).cursor]

    def action_sideways(self, step: int) -> None:
        self._first_column += step
        self._draw(self._selected.run.id)

    def action_open(self) -> None:
        state = self._selected
        pane_id = PaneId.TRAIN
        if state.validation is not None and not state.live:
            pane_id = PaneId.REPORT if state.run.look_files() else PaneId.VALIDATION
        self.post_message(self.Open(pane_id, state.run))

    def action_mark(self) -> None:
        run_id = self._selected.run.id
        if run_id in self._marked_ids:
            self._marked_ids.remove(run_id)
        else:
            self._marked_ids.append(run_id)
            if len(self._marked_ids) > len(MARK_LETTERS):
                del self._marked_ids[0]
        self._draw(run_id)

    def action_sort(self) -> None:
        self._sort_index = (self._sort_index + 1) % len(SORT_ORDERS)
        self._draw(self._selected.run.id)

    def action_move_in_queue(self, step: int) -> None:
        state = self._selected
        self._change_stored_run(lambda: queue.move(state.run, (state.place or 1) + step))

    def action_stop(self) -> None:
        notify(self, phrases.stopping(self._selected))
        control.ask_to_stop(self._selected.run)

    def action_another(self) -> None:
        self.session.settings = replace(self._selected.run.settings.for_training(), name=None)
        self.session.show_form = True
        self.post_message(self.Open(PaneId.TRAIN))

    @work
    async def action_compare(self) -> None:
        """The first two marked runs, or the one marked run and the run at the cursor."""
        run_ids = list(self._marked_ids)
        if self._selected.run.id not in run_ids:
            run_ids.append(self._selected.run.id)
        if len(run_ids) < 2:
            notify(self, "Mark one run with space, then move to another and press =.")
            return
        runs = {state.run.id: state.run for state in self._states}
        first = runs[run_ids[0]]
        second = runs[run_ids[1]]
        if comparison := await ask(self, ProgressDialog("Comparing", lambda _: compare(first, second))):
            self.app.push_screen(_comparison_notice(first, second, comparison))

    @work
    async def action_rename(self) -> None:
        run = self._selected.run
        hint = f"A name for run {run.id}."
        dialog = TextDialog("Rename", hint, run.record.name or "", check=lambda name: Settings.of({"name": name}))
        if name := await ask(self, dialog):
            self._change_stored_run(lambda: run.rename(name))

    @work
    async def action_delete(self) -> None:
        run = self._selected.run
        terms = [f"This deletes run {run.label}, with its model, for good. A test look that it took stays counted."]
        if await ask(self, ChoiceDialog("Delete?", terms, {"y": "delete"}, dangerous=True)):
            self._change_stored_run(lambda: control.delete(run))

    def _change_stored_run(self, change: Callable[[], None]) -> None:
        try:
            change()
        except (ImgtuiError, OSError) as error:
            notify_error(self, error)
        self._list_version = self._loaded_version = None
        self.post_message(self.RunChanged())

    def enter(self) -> None:
        self._list_version = self._loaded_version = None
        super().enter()

    def show(self) -> None:
        lineage = self.session.lineage
        if not lineage:
            return
        time_step = time.monotonic() // SECONDS_BETWEEN_RELOADS if any(state.live for state in self._states) else 0
        if state := self.session.state:
            version = _ListVersion(
                lineage, state.run.id, state.status, state.best_epoch, len(state.run.look_files()), time_step
            )
        else:
            version = _ListVersion(lineage, time_step=time_step)
        if version != self._list_version:
            self._list_version = version
            self._load(version)

    @work(exclusive=True)
    async def _load(self, version: _ListVersion) -> None:
        selected_id = self._selected.run.id if self._states else None
        states = await in_thread(lambda: [RunState(run, epochs=False) for run in all_runs(version.lineage)])
        self._states, self._sets = states, await in_thread(lambda: held_out_sets(states))
        existing_ids = {state.run.id for state in self._states}
        self._marked_ids = [run_id for run_id in self._marked_ids if run_id in existing_ids]
        self._accuracy_curves.clear()
        self._loaded_version = version
        self._draw(selected_id)
        self.refresh_bindings()

    def _draw(self, selected_id: str | None) -> None:
        order = SORT_ORDERS[self._sort_index]
        states = sorted(self._states, key=order.key, reverse=order.descending)
        if order.key in (_accuracy, _balanced_accuracy):  # Figures on different images are never ranked together.
            states.sort(key=lambda state: -self._sets.get(state.run.id, 0))
        self._states = states
        run_ids = [state.run.id for state in states]

        settings = setting_columns(states)
        names, *others = figure_columns(states, self._sets, short_of_room=bool(settings)) + settings
        self._first_column = clamp(self._first_column, 0, len(others) - 1)
        columns = [names, *others[self._first_column :]]
        heading = "  " + " ".join(cell(column.heading, column.width) for column in columns)

        def line(row: int, width: int) -> Content:
            cells = " ".join(cell(column.cells[row], column.width) for column in columns)
            if run_ids[row] not in self._marked_ids:
                return text(f"  {cells}")
            letter, style = self._letter_and_style(run_ids[row])
            return text((f"{letter} {cells}", style))

        self.query_one("#best", Static).update(lines((phrases.best_run(states, self._sets), "bold")))
        table = self.query_one(Table)
        table.border_title = text(f"by {order.label}: O changes the order")
        table.styles.height = len(states) + HEADING_HEIGHT + BORDER_HEIGHT
        cursor = run_ids.index(selected_id) if selected_id in run_ids else None
        table.fill(len(states), line, lambda width: heading, cursor)

        room = self.app.size.width - 3  # Less the border and the cursor.
        hides_columns = len(heading) > room or self._first_column > 0
        table.set_caption("←→ more columns" if hides_columns else "")
        self._draw_below_table()

    def _letter_and_style(self, marked_id: str) -> tuple[str, str]:
        position = self._marked_ids.index(marked_id)
        return MARK_LETTERS[position], MARK_STYLES[position]

    def _draw_below_table(self) -> None:
        """The curves of the marked runs and of the run at the cursor, and the command that repeats that run."""
        curves = []
        for state in self._states:
            if state.run.id in self._marked_ids:
                letter, style = self._letter_and_style(state.run.id)
                curves.append(self._curve(state.run, letter, style))
            elif state is self._selected:
                curves.append(self._curve(state.run, "▸", UNMARKED_STYLE))
        most_epochs = max((len(curve.values) for curve in curves), default=1)
        self.query_one(Chart).plot(curves, most_epochs)

        command = f"To repeat it: {self._selected.command()}" if self._states else ""
        parts: list[Part] = [(command, MUTED)]
        if self._states and (caveats := phrases.caveats_caption(self._selected)):
            parts.insert(0, (f"{caveats}. Enter opens the run.", WARNING))
        self.query_one("#command", Static).update(lines(*parts))

    def _curve(self, run: Run, character: str, style: str) -> Curve:
        if run.id not in self._accuracy_curves:
            self._accuracy_curves[run.id] = [100 * epoch.val_accuracy for epoch in RunState(run).epochs]
        accuracies = self._accuracy_curves[run.id]
        return Curve(accuracies, style, mark=Mark(character, epoch=len(accuracies)))


def _comparison_notice(first: Run, second: Run, comparison: Comparison) -> Notice:
    verdict, *caveats = words.comparison(comparison)
    table = []
    if rows := phrases.comparison_rows(comparison)[:MAX_COMPARED_CLASSES]:
        for name, *figures in [phrases.COMPARISON_HEADINGS, *rows]:
            table.append(cell(name, 20) + "".join(f"{figure:>9}" for figure in figures))
    return Notice(f"A: {first.label}   B: {second.label}", (verdict, "bold"), "", *caveats, "", *table)
