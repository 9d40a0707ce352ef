"""Pane 2: the settings form, and then the run as it trains."""

from pathlib import Path
from typing import ClassVar

from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from imgtui.engine.data.dataset import open_dataset
from imgtui.engine.data.images import TRAIN
from imgtui.engine.errors import ImgtuiError, InputError
from imgtui.engine.progress import Progress
from imgtui.engine.runs import catalog, control
from imgtui.engine.runs.plan import Plan, draft_plan
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.standby import Standby
from imgtui.engine.runs.state import FINISHED
from imgtui.engine.runs.store import Run
from imgtui.tui.background import in_thread
from imgtui.tui.screens.dialogs import Busy, ask
from imgtui.tui.session import Pane, Session
from imgtui.tui.widgets.form import Form
from imgtui.tui.widgets.monitor import Monitor
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import BAD, MUTED, Part, lines, tell

TUNING_COSTS = {
    None: "",
    "head": "Each image goes through the backbone once, and is cached. After that a run takes seconds.",
    "last": "Every epoch trains the backbone's last part: about one more pass over the images each.",
    "all": "Every epoch trains the whole backbone: about three passes over the images each. Best on a GPU.",
}


class TrainPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "start", "start"),
        Binding("escape", "back", "the run"),
        Binding("x", "stop", "stop"),
        Binding("r", "resume", "resume"),
        Binding("n", "new", "new run"),
    ]

    def __init__(self, session: Session, id: str) -> None:
        super().__init__(session, id)
        self._standby: Standby | None = None
        self._mode: object = None

    def compose(self) -> ComposeResult:
        with Horizontal(id="composer"):
            yield Form("Training", self.session.asked, self._change)
            yield Static(id="advice")
        yield Monitor()

    def on_unmount(self) -> None:
        if self._standby:
            self._standby.dismiss()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        session = self.session
        if session.composing or not (state := session.state):
            return action == "start" or (action == "back" and session.state is not None)
        resumable = not state.live and state.status != FINISHED and (state.trained or not state.run.look_files())
        return {"stop": state.live, "resume": resumable, "new": True}.get(action, False)

    def show(self) -> None:
        session, monitor = self.session, self.query_one(Monitor)
        composing = session.composing or not session.state
        if composing:
            self._advise()
        elif session.state:
            monitor.show(session.state)
        if self._mode != (mode := (composing, session.state and session.state.status)):
            self._mode = mode
            self.query_one("#composer").display, monitor.display = composing, not composing
            self.take_focus()
            self.refresh_bindings()

    @on(Table.Moved)
    @on(events.Resize)
    def _advise_again(self) -> None:
        if self.session.composing:
            self._advise()

    def _change(self, asked: Settings) -> None:
        self.session.asked = asked
        self._advise()

    def _plan(self) -> Plan:
        session = self.session
        if not (dataset := session.dataset):
            raise InputError(session.trouble or "The dataset is still being read.")
        return draft_plan(session.asked, dataset.statistics, dataset.images.counts(TRAIN), gpu=session.expects_gpu)

    def _advise(self) -> None:
        form, asked = self.query_one(Form), self.session.asked
        advice: list[Part] = [form.explanation(), ""]
        try:
            plan = self._plan()
        except InputError as error:
            form.show(asked, {})
            advice.append((f"✗ {error}", BAD))
        else:
            form.show(asked, plan.settings() | {"device": "cuda" if self.session.expects_gpu else "cpu"})
            if not (self._standby and self._standby.waiting):
                self._standby = Standby(pretrained=bool(plan.tune))  # It imports while the user reads the form.
            advice += [("Enter starts:", "bold"), f"{plan.summary()}.", ""]
            advice.append(
                (f"{Path(plan.model).name}: {catalog.describe(plan.model)}. {TUNING_COSTS[plan.tune]}", MUTED)
            )
            advice += ["", (f"Input: {plan.normalisation}.", MUTED)]
            if form.field == "model" and self.size.height > 30:
                advice += ["", *((f"{name:13} {catalog.describe(name)}", MUTED) for name in catalog.MODELS)]
        self.query_one("#advice", Static).update(lines(*advice))

    @work
    async def action_start(self) -> None:
        session = self.session
        if not self.screen.is_active:
            return
        try:
            self._plan()
        except InputError as error:
            tell(self, error)
            return
        standby, self._standby = self._standby if self._standby and self._standby.waiting else None, None

        def start(progress: Progress) -> Run:
            # The user may have added or relabelled files since the screen opened.
            session.dataset, session.changes = open_dataset(session.folder, progress=progress), None
            return control.start(session.dataset, session.asked, standby=standby)

        if run := await ask(self, Busy("Starting", start, cancellable=False)):
            session.composing = False
            self.post_message(self.Open("train", run))

    def action_stop(self) -> None:
        if state := self.session.state:
            control.ask_to_stop(state.run)
            tell(self, "Stopping, with a checkpoint.")

    @work
    async def action_resume(self) -> None:
        if state := self.session.state:
            try:
                await in_thread(lambda: control.resume(state.run))
            except (ImgtuiError, OSError) as error:
                tell(self, error)
            self.post_message(self.Stale())

    def action_new(self) -> None:
        self.session.composing = True
        self.show()

    def action_back(self) -> None:
        self.session.composing = False
        self.show()
