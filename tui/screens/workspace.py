"""One dataset's five panes. It reads the dataset, follows the run in view, and has the open pane draw them."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Static

from imgtui.engine.api.basics import DamagedError, ImgtuiError, ProgressTracker, explain
from imgtui.engine.api.datasets import (
    Dataset,
    LabelledFiles,
    Reading,
    UndecidedLabels,
    list_readings,
    open_for_training,
)
from imgtui.engine.api.runs import Report, Run, RunState, all_runs, changes_since_last_run
from imgtui.engine.api.settings import Settings
from imgtui.engine.api.training import control, has_gpu
from imgtui.tui.background import in_thread
from imgtui.tui.panes.base import Pane, PaneId
from imgtui.tui.screens.base import DatasetScreen, HelpedScreen
from imgtui.tui.screens.dialogs import ProgressDialog, ask
from imgtui.tui.screens.help import PANE_HELP
from imgtui.tui.screens.quitting import ask_and_quit
from imgtui.tui.session import Session
from imgtui.tui.widgets.key_bar import KeyBar
from imgtui.tui.widgets.text import BOLD_ACCENT, CURSOR, MUTED, Part, cell, column_width, notify_error, text

STYLESHEET = Path(__file__).parent.parent / "dashboard.tcss"
SECONDS_BETWEEN_POLLS = 0.5
PANES_WITH_A_REPORT = (PaneId.VALIDATION, PaneId.REPORT)


@dataclass(frozen=True)
class _ReportVersion:
    """The report is loaded again when any of these changes."""

    run_id: str
    best_epoch: int | None
    status: str
    trained: bool
    # Another terminal may test it.
    looks: int
    # The test images are counted in it.
    dataset_id: int


class Workspace(DatasetScreen[None], HelpedScreen[None]):
    CSS_PATH = STYLESHEET
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"open('{pane_id}')", show=False) for number, pane_id in enumerate(PaneId, 1)),
        Binding("H", "home", "home", show=False, tooltip="Go to the home screen, with all datasets and runs"),
        Binding("q", "leave", "quit", tooltip="Quit. A run can go on without you"),
    ]

    def __init__(
        self, folder: Path, settings: Settings, run: Run | None = None, *, exit_if_unusable: bool = False
    ) -> None:
        """With `exit_if_unusable`, a bad folder ends the program with its error, as it would a headless run."""
        super().__init__(Session(folder.expanduser().resolve(), settings))
        self._first_run = run
        self._exit_if_unusable = exit_if_unusable
        self._panes: dict[PaneId, Pane] = {}
        self._current = PaneId.DATA
        self._looks = 0
        self._report_version: _ReportVersion | None = None

    @property
    def is_working(self) -> bool:
        pane = self._panes.get(self._current)
        return pane is None or not pane.is_mounted or pane.is_loading

    def compose(self) -> ComposeResult:
        yield Static(id="top")
        yield Container(id="panes")
        yield KeyBar()

    async def on_mount(self) -> None:
        self.set_interval(SECONDS_BETWEEN_POLLS, self._poll)
        if self._first_run:
            self._view_run(RunState(self._first_run))
            await self._open_pane(PaneId.TRAIN)
        else:
            await self._open_pane(PaneId.DATA)
        self._read_dataset()

    def on_unmount(self) -> None:
        self.session.close()

    def on_pane_labels_changed(self) -> None:
        self.action_reread()

    def on_resize(self) -> None:
        self._draw_top_bar()

    async def on_pane_open(self, message: Pane.Open) -> None:
        if message.run:
            self._view_run(RunState(message.run))
        await self._open_pane(message.pane_id)

    def on_pane_run_changed(self) -> None:
        session = self.session
        self._report_version = None
        if session.state:
            run = session.state.run
            if run.folder.exists():
                session.state = RunState(Run(run.folder))  # A new Run, since the old one has cached its record.
            else:
                session.state = _run_to_view(run.record.lineage)
                session.report = None
                session.show_form = True
        self._draw_and_load_report()

    async def action_open(self, pane_id: str) -> None:
        await self._open_pane(PaneId(pane_id))

    def action_reread(self) -> None:
        session = self.session
        if session.is_reading_dataset:
            return
        session.dataset = None
        session.dataset_is_stale = False
        session.dataset_error = None
        session.listed = None
        session.dataset_progress = ProgressTracker()
        session.changes = None
        self._draw()
        self._read_dataset()

    @work
    async def action_labels(self) -> None:
        dataset = self.session.dataset
        if not dataset:
            return
        looking = ProgressDialog(
            "Looking for labels", lambda progress: list_readings(dataset.root, dataset.options, progress)
        )
        if readings := await ask(self, looking):
            await self._choose_reading("Where are the labels?", readings)

    async def _choose_reading(self, cause: str, readings: list[Reading]) -> bool:
        """If the user chooses one, the folder is read again by it."""
        from imgtui.tui.screens.readings import ReadingPicker

        reading = await self.app.push_screen_wait(ReadingPicker(cause, readings))
        if reading:
            unchosen = dict.fromkeys(("labels", "label_column", "label_pattern", "class_depth"))
            self.session.settings = replace(self.session.settings, **(unchosen | reading.options))
            self.action_reread()
        return reading is not None

    def action_home(self) -> None:
        from imgtui.tui.screens.home import Home  # It imports this module.

        if any(isinstance(screen, Home) for screen in self.app.screen_stack):
            self.app.pop_screen()
        else:
            self.app.switch_screen(Home(Settings()))

    @work
    async def action_leave(self) -> None:
        await ask_and_quit(self.app, self.session)

    async def _open_pane(self, pane_id: PaneId) -> None:
        self._current = pane_id
        self.help_page = PANE_HELP[pane_id]
        if pane_id not in self._panes:
            self._panes[pane_id] = _build_pane(pane_id, self.session)
            await self.query_one("#panes").mount(self._panes[pane_id])
        for other_id, pane in self._panes.items():
            pane.display = other_id is pane_id
        self._draw_top_bar()
        self._panes[pane_id].enter()
        self.refresh_bindings()
        self._load_report_if_needed()

    def _view_run(self, state: RunState) -> None:
        self.session.state = state
        self._looks = len(state.run.look_files())
        self.session.report = None
        self.session.show_form = False
        self.session.sliced_by = None
        self._report_version = None

    @work
    async def _read_dataset(self) -> None:
        session = self.session

        def show_files(listed: LabelledFiles) -> None:
            session.listed = listed

        settings = session.settings
        try:
            dataset = await in_thread(
                lambda: open_for_training(session.folder, settings, session.dataset_progress, show_files)
            )
        except UndecidedLabels as error:
            session.dataset_error = error.cause
            if await self._choose_reading(error.cause, error.readings):
                return
            if self._exit_if_unusable:
                self.app.exit(error)
        except (ImgtuiError, OSError) as error:
            session.dataset_error = explain(error)
            if self._exit_if_unusable:
                self.app.exit(error)
        else:
            session.dataset = dataset
            # The split's settings are stored now, and may be changed from here.
            session.settings = session.settings.for_training()
            self._exit_if_unusable = False
            self._draw()
            await self._read_history(dataset)
        self._draw_and_load_report()

    async def _read_history(self, dataset: Dataset) -> None:
        """What can wait until the dataset is on the screen."""
        session = self.session
        session.changes, session.has_gpu, state = await in_thread(
            lambda: (changes_since_last_run(dataset), has_gpu(), _run_to_view(dataset.lineage))
        )
        session.has_read_history = True
        if state and not session.state:
            self._view_run(state)
            if state.live:
                await self._open_pane(PaneId.TRAIN)
            else:
                session.show_form = True

    def _poll(self) -> None:
        session = self.session
        was_live, looks_before = session.live, self._looks
        # An ended run is read too, since another terminal may resume it.
        if state := session.state:
            state.refresh()
            self._looks = len(state.run.look_files())
            if was_live and state.ended and state.ended.next_run:
                self._view_run(RunState(control.latest_of_series(state.run)))
        lists_other_runs = self._current is PaneId.RUNS
        if session.is_reading_dataset or was_live or session.live or self._looks != looks_before or lists_other_runs:
            self._draw_and_load_report()

    def _draw_and_load_report(self) -> None:
        self._draw()
        self._load_report_if_needed()

    def _draw(self) -> None:
        self._draw_top_bar()
        pane = self._panes.get(self._current)
        if pane is not None and pane.is_mounted:
            pane.show()

    def _load_report_if_needed(self) -> None:
        """Only for a pane that shows it: a large validation set takes a moment to score."""
        state = self.session.state
        if not state or self._current not in PANES_WITH_A_REPORT:
            return
        version = _ReportVersion(
            state.run.id, state.best_epoch, state.status, state.trained, self._looks, id(self.session.dataset)
        )
        if version != self._report_version:
            self._report_version = version
            self.session.is_loading_report = True
            self._load_report(state)

    @work(exclusive=True, group="report")
    async def _load_report(self, state: RunState) -> None:
        report = Report(state)
        try:
            await in_thread(report.load)
        except DamagedError as error:
            notify_error(self, error)
            report.validation = report.cross_validation = None
            report.looks = []
        self.session.is_loading_report = False
        still_in_view = state is self.session.state
        if still_in_view:
            self.session.report = report
            self._draw()

    def _draw_top_bar(self) -> None:
        program = " imgtui "
        tabs = text(*(self._tab(number, pane_id) for number, pane_id in enumerate(PaneId, 1)))
        name = self.session.folder.name
        room = self.size.width - len(program) - 1 - tabs.cell_length
        name_cell = cell(name, column_width([name], 0, room))
        content = text((program, BOLD_ACCENT), name_cell, " ", tabs)
        top_bar = self.query_one("#top", Static)
        if top_bar.content != content:
            top_bar.update(content, layout=False)

    def _tab(self, number: int, pane_id: PaneId) -> Part:
        state = self.session.state
        label = f"{number} {pane_id.capitalize()}"
        if pane_id is PaneId.TRAIN and self.session.live:
            label += "●"
        if pane_id is PaneId.REPORT and (not state or not state.run.look_files()):
            label += " (locked)"
        if pane_id is self._current:
            return f"[{label}]", CURSOR
        return f" {label} ", MUTED


def _build_pane(pane_id: PaneId, session: Session) -> Pane:
    """Each is imported when it is first opened, so that the first one appears sooner."""
    match pane_id:
        case PaneId.DATA:
            from imgtui.tui.panes.data import DataPane

            return DataPane(session)
        case PaneId.TRAIN:
            from imgtui.tui.panes.train import TrainPane

            return TrainPane(session)
        case PaneId.VALIDATION:
            from imgtui.tui.panes.validation import ValidationPane

            return ValidationPane(session)
        case PaneId.REPORT:
            from imgtui.tui.panes.report import ReportPane

            return ReportPane(session)
        case PaneId.RUNS:
            from imgtui.tui.panes.runs import RunsPane

            return RunsPane(session)


def _run_to_view(lineage: str) -> RunState | None:
    """A run that trains, or else one that waits, or else the newest."""
    states = [RunState(run, epochs=False) for run in all_runs(lineage)]
    states.sort(key=lambda state: (not state.live, state.awaits_turn and state.live))
    return RunState(states[0].run) if states else None
