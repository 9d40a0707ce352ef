"""Pane 2: the settings form, and then the run as it trains."""

from typing import ClassVar

import numpy as np
from textual import events, on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.widgets import Static

from imgtui.engine.api.basics import ImgtuiError, InputError, count
from imgtui.engine.api.datasets import TRAIN, Shape
from imgtui.engine.api.runs import FINISHED, RunState
from imgtui.engine.api.settings import MODELS, Group, Settings, describe_model, short_name
from imgtui.engine.api.training import Recipe, budget_seconds, control, draft_recipe, listed
from imgtui.tui import phrases
from imgtui.tui.background import in_thread
from imgtui.tui.panes.base import ANOTHER_KEY, STOP_KEY, Pane
from imgtui.tui.panes.starting import start_run
from imgtui.tui.session import Session
from imgtui.tui.widgets.form import Form
from imgtui.tui.widgets.gallery import Gallery, Tile
from imgtui.tui.widgets.monitor import Monitor
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import BAD, MUTED, Part, lines, notify, notify_error

TUNING_COSTS = {
    None: "",
    "head": "Each image goes through the backbone once, and is cached. After that a run takes seconds.",
    "last": "Every epoch trains the backbone's last part: about one more pass over the images each.",
    "all": "Every epoch trains the whole backbone: about three passes over the images each. Best on a GPU.",
}
MIN_HEIGHT_TO_LIST_MODELS = 32
FORM_HEIGHT, MIN_GALLERY_HEIGHT = 24, 10
MAX_INPUTS = 6


class TrainPane(Pane):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "start", "start", tooltip="Start a run with these settings"),
        Binding("escape", "back", "back"),
        STOP_KEY,
        Binding("G", "resume", "go on", tooltip="Go on with this run from its checkpoint"),
        ANOTHER_KEY,
    ]

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        # The focus and the footer's keys are renewed when either of these changes.
        self._drawn_form: bool | None = None
        self._drawn_status: str | None = None
        self._drawn_inputs: tuple[int, str] | None = None

    def compose(self) -> ComposeResult:
        yield Static(id="plan", classes="lead")
        with Horizontal(id="form-and-advice"):
            yield Form(Group.TRAINING, self.session.settings, on_change=self._change_settings)
            yield Static(id="advice")
        yield Gallery()
        yield Monitor()

    @on(Table.Moved)
    @on(events.Resize)
    def _redraw_form(self) -> None:
        if self.session.show_form:
            self._draw_form()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        state = self.session.state
        if state is None:
            return action == "start"
        if self.session.show_form:
            return action in ("start", "back")
        if action == "stop":
            return state.live
        if action == "resume":
            return _can_resume(state)
        return action == "another"

    @work
    async def action_start(self) -> None:
        session = self.session
        if not self.screen.is_active:
            return
        try:
            if not session.is_reading_dataset:
                self._draft_recipe()
        except InputError as error:
            notify_error(self, error)
            return
        await start_run(self, session.settings)

    def action_stop(self) -> None:
        if state := self.session.state:
            control.ask_to_stop(state.run)
            notify(self, phrases.stopping(state))

    @work
    async def action_resume(self) -> None:
        if state := self.session.state:
            try:
                await in_thread(lambda: control.resume(state.run, waits=self.session.settings.queue is not False))
            except (ImgtuiError, OSError) as error:
                notify_error(self, error)
            self.post_message(self.RunChanged())

    def action_another(self) -> None:
        self.session.show_form = True
        self.show()

    def action_back(self) -> None:
        self.session.show_form = False
        self.show()

    def show(self) -> None:
        state = self.session.state
        monitor = self.query_one(Monitor)
        show_form = self.session.show_form or state is None
        if show_form:
            self._draw_form()
        elif state:
            monitor.show(state)

        status = state.status if state else None
        if show_form != self._drawn_form or status != self._drawn_status:
            self._drawn_form = show_form
            self._drawn_status = status
            self.query_one("#plan").display = self.query_one("#form-and-advice").display = show_form
            self.query_one(Gallery).display &= show_form
            monitor.display = not show_form
            self.take_focus()
            self.refresh_bindings()

    def _change_settings(self, settings: Settings) -> None:
        self.session.settings = settings
        self._draw_form()

    def _draft_recipe(self) -> Recipe:
        session = self.session
        dataset = session.dataset
        if not dataset:
            raise InputError(
                session.dataset_error or "The folder is still being read. Press Enter to start once that is done."
            )
        if dataset.refusal:
            raise InputError(f"{dataset.refusal} Here, press 1, S and E.")
        return draft_recipe(
            session.settings, dataset.statistics, dataset.manifest.counts(TRAIN), gpu=session.expects_gpu
        )

    def _draw_form(self) -> None:
        form = self.query_one(Form)
        settings = self.session.settings
        advice: list[Part] = [form.explanation(), ""]
        shape = None
        try:
            recipe = self._draft_recipe()
        except InputError as error:
            form.show(settings, automatic={})
            lead = (str(error), "bold") if self.session.is_reading_dataset else (f"✗ {error}", BAD)
        else:
            shape = recipe.shape
            device = "cuda" if self.session.expects_gpu else "cpu"
            budget = budget_seconds(settings, gpu=self.session.expects_gpu)
            automatic = {"device": device, "queue": True, "budget": f"{budget / 60:g}m" if budget else "none"}
            form.show(settings, automatic=recipe.settings() | automatic)
            self.session.prepare_a_worker(with_timm=recipe.needs_timm)
            then = ", and then try others" if budget else ""
            lead = (f"Press Enter to train {short_name(recipe.model)}{then}. You need not change any setting.", "bold")
            advice += _describe_recipe(recipe, settings, gpu=self.session.expects_gpu)
            if self.size.height >= MIN_HEIGHT_TO_LIST_MODELS:
                advice += ["", ("The models:", "bold")]
                advice += [(f"{name:13} {describe_model(name)}", MUTED) for name in MODELS]
        self.query_one("#plan", Static).update(lines(lead))
        self._draw_inputs(shape)
        self.query_one("#advice", Static).update(lines(*advice))

    def _draw_inputs(self, shape: Shape | None) -> None:
        """Where there is room: training pictures with no more detail than the model will get."""
        gallery, dataset = self.query_one(Gallery), self.session.dataset
        gallery.display = shape is not None and self.size.height >= FORM_HEIGHT + MIN_GALLERY_HEIGHT
        self.query_one("#form-and-advice").styles.height = FORM_HEIGHT if gallery.display else "1fr"
        if not gallery.display or not dataset or not shape or self._drawn_inputs == (id(dataset), str(shape)):
            return
        self._drawn_inputs = (id(dataset), str(shape))
        manifest = dataset.manifest
        rows = np.flatnonzero(manifest.splits == TRAIN)
        images = manifest.take(rows[np.linspace(0, len(rows) - 1, min(len(rows), MAX_INPUTS), dtype=int)])
        names = [images.classes[label] for label in images.labels.tolist()]

        def load(positions: range, width: int, height: int) -> list[Tile]:
            pixels = images.pixels(dataset.root, shape)[np.array(positions, int)]
            return [Tile(picture, names[position]) for picture, position in zip(pixels, positions, strict=True)]

        gallery.show(f"as the model gets them: {shape}", len(images), load, shape.aspect)


def _describe_recipe(recipe: Recipe, settings: Settings, *, gpu: bool) -> list[Part]:
    model = f"{short_name(recipe.model)}: {describe_model(recipe.model)}. {TUNING_COSTS[recipe.tune]}"
    plan = f"{recipe.summary()}."
    if others := len(listed(settings)) - 1:
        plan += f" Then it tries {count(others, 'more candidate')}, and keeps the best."
    elif budget := budget_seconds(settings, gpu=gpu):
        plan += f" Then it tries other models for up to {phrases.duration(budget)} in all, and keeps the best."
    if settings.folds:
        plan += f" Last, it trains once for each of {settings.folds} folds, and once on all of them."
    return [
        ("Enter starts:", "bold"),
        plan,
        "",
        (model, MUTED),
        "",
        (f"Input: {recipe.normalisation}.", MUTED),
    ]


def _can_resume(state: RunState) -> bool:
    if state.live or state.status == FINISHED:
        return False
    # A tested run must not train further, but it may do what is left after its last epoch.
    return state.trained or not state.run.look_files()
