"""One dataset's five panes. It reads the dataset, follows the run in view, and tells the open pane."""

import pkgutil
from pathlib import Path
from typing import ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.screen import Screen
from textual.widgets import Footer, Static

from imgtui.engine.data.dataset import open_dataset
from imgtui.engine.errors import DamagedError, ImgtuiError, explain
from imgtui.engine.runs import control, store
from imgtui.engine.runs.gpus import has_gpu
from imgtui.engine.runs.history import changes_since_last_run
from imgtui.engine.runs.pulse import Pacer
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.engine.text import some
from imgtui.tui.background import in_thread
from imgtui.tui.screens.dialogs import Choose
from imgtui.tui.screens.help import help_for
from imgtui.tui.session import Pane, Session
from imgtui.tui.widgets.text import ACCENT, CURSOR, MUTED, Part, cell, tell, text, width_of

STYLESHEET = Path(__file__).parent.parent / "dashboard.tcss"
# Each is imported and built when it is first opened.
PANES = {
    "data": "DataPane",
    "train": "TrainPane",
    "validation": "ValidationPane",
    "report": "ReportPane",
    "runs": "RunsPane",
}
SECONDS_BETWEEN_LOOKS = 0.5


class Workspace(Screen[None]):
    CSS_PATH = STYLESHEET
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(str(number), f"open('{name}')", show=False) for number, name in enumerate(PANES, 1)),
        Binding("H", "home", "home"),
        Binding("question_mark", "help", "help"),
        Binding("q", "leave", "quit"),
    ]

    def __init__(self, folder: Path, asked: Settings, run: Run | None = None, *, must_open: bool = False) -> None:
        """If it `must_open`, an unusable folder ends the program with its error, as it would a headless run."""
        super().__init__()
        self.session, self._must_open, self._first_run = Session(folder.expanduser().resolve(), asked), must_open, run
        self._panes: dict[str, Pane] = {}
        self._current = "data"
        self._reported: object = None

    def compose(self) -> ComposeResult:
        yield Static(id="top")
        yield Container(id="panes")
        yield Footer(compact=True)

    async def on_mount(self) -> None:
        self.set_interval(SECONDS_BETWEEN_LOOKS, self._tick)
        if self._first_run:
            self._view(RunState(self._first_run))
        await self.action_open("train" if self._first_run else "data")
        self._read_dataset()

    def on_resize(self) -> None:
        self._draw_top()

    async def action_open(self, name: str) -> None:
        self._current = name
        if name not in self._panes:
            self._panes[name] = pkgutil.resolve_name(f"imgtui.tui.panes.{name}:{PANES[name]}")(self.session, name)
            await self.query_one("#panes").mount(self._panes[name])
        for other, pane in self._panes.items():
            pane.display = other == name
        self._draw_top()
        self._panes[name].enter()
        self.refresh_bindings()
        self._load_report()

    async def on_pane_open(self, message: Pane.Open) -> None:
        if message.run:
            self._view(RunState(message.run))
        await self.action_open(message.pane)

    def on_pane_stale(self) -> None:
        session, self._reported = self.session, None
        if session.state and session.state.run.folder.exists():
            session.state = RunState(Run(session.state.run.folder))
        elif session.state:
            others = _latest(session.state.run.record.lineage)
            session.state, session.report, session.composing = next(iter(others), None), None, True
        self._look()

    def _view(self, state: RunState) -> None:
        self.session.state, self.session.report, self.session.composing = state, None, False
        self._reported = None

    @work
    async def _read_dataset(self) -> None:
        session = self.session
        try:
            dataset = await in_thread(
                lambda: open_dataset(session.folder, session.asked.split_options(), session.reading)
            )
        except (ImgtuiError, OSError) as error:
            session.trouble = explain(error)
            if self._must_open:
                self.app.exit(error)
        else:
            # The split's settings are stored now, and may be changed from here.
            session.dataset, session.asked, self._must_open = dataset, session.asked.for_training(), False
            self._show()
            session.changes, session.has_gpu, states = await in_thread(
                lambda: (changes_since_last_run(dataset), has_gpu(), _latest(dataset.lineage))
            )
            if states and not session.state:
                self._view(states[0])
                session.composing = not states[0].live
                if states[0].live:
                    await self.action_open("train")
        self._look()

    def action_reread(self) -> None:
        session = self.session
        if session.dataset or session.trouble:
            session.dataset, session.trouble, session.changes, session.reading = None, None, None, Pacer()
            self._show()
            self._read_dataset()

    def _tick(self) -> None:
        session = self.session
        reading, was_live = not (session.dataset or session.trouble), session.live
        # An ended run is read too, since another terminal may resume it.
        if state := session.state:
            state.refresh()
            if was_live and state.ended and state.ended.next:
                self._view(RunState(control.latest_of_series(state.run)))
        if reading or was_live or session.live:
            self._look()

    def _look(self) -> None:
        self._show()
        self._load_report()

    def _show(self) -> None:
        self._draw_top()
        if (pane := self._panes.get(self._current)) and pane.is_mounted:
            pane.show()

    def _load_report(self) -> None:
        """Only for a pane that shows it: a large validation set takes a moment to score."""
        if (state := self.session.state) and self._current in ("validation", "report"):
            version = (state.run.id, state.best_epoch, state.status, state.trained)
            if version != self._reported:
                self._reported = version
                self._fetch_report(state)

    @work(exclusive=True, group="report")
    async def _fetch_report(self, state: RunState) -> None:
        report = Report(state)
        try:
            await in_thread(report.load)
        except DamagedError as error:
            tell(self, error)
            report.validation, report.looks = None, []
        if state is self.session.state:
            self.session.report = report
            self._show()

    def _draw_top(self) -> None:
        state, tabs = self.session.state, list[Part]()
        for number, name in enumerate(PANES, 1):
            remark = {
                "train": "●" * self.session.live,
                "report": " (locked)" * (not state or not state.run.look_files()),
            }
            label = f"{number} {name.capitalize()}{remark.get(name, '')}"
            tabs.append((f"[{label}]", CURSOR) if name == self._current else (f" {label} ", MUTED))
        name, room = self.session.folder.name, self.size.width - text(*tabs).cell_length - 9
        top = text((" imgtui ", f"bold {ACCENT}"), cell(name, width_of([name], 0, max(room, 0))), " ", *tabs)
        if (bar := self.query_one("#top", Static)).content != top:
            bar.update(top, layout=False)

    def action_help(self) -> None:
        self.app.push_screen(help_for(self._current))

    def action_home(self) -> None:
        from imgtui.tui.screens.home import Home

        if any(isinstance(screen, Home) for screen in self.app.screen_stack):
            self.app.pop_screen()
        else:
            self.app.switch_screen(Home(Settings()))

    @work
    async def action_leave(self) -> None:
        if any(screen.name == "quit" for screen in self.app.screen_stack):
            return
        if not (live := self._live_runs()):
            self.app.exit()
            return
        terms = [f"Still training: {some([run.label for run in live])}. A run can go on without this terminal."]
        choice = await self.app.push_screen_wait(
            Choose("Quit?", terms, {"k": "keep running", "s": "stop"}, name="quit")
        )
        # A run may have ended meanwhile, or gone on to its next seed.
        run = (live := self._live_runs() or live)[0]
        if choice == "k":
            self.app.exit(f"The run goes on. To come back: imgtui attach {run.id}")
        elif choice == "s":
            for each in live:
                control.ask_to_stop(each)
            self.app.exit(f"The run is stopping, with a checkpoint. To go on: imgtui resume {run.id}")

    def _live_runs(self) -> list[Run]:
        return _live(store.all_runs(self.session.lineage)) if self.session.lineage else []


def _live(runs: list[Run]) -> list[Run]:
    return [run for run in runs if RunState(run, epochs=False).live]


def _latest(lineage: str) -> list[RunState]:
    """A live run if there is one, or else the newest."""
    runs = store.all_runs(lineage)
    return [RunState(run) for run in (_live(runs) or runs)[:1]]
