"""Small modal screens that return a typed answer."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Input, Static

from imgtui.engine.api.basics import InputError, Progress, ProgressTracker
from imgtui.tui.background import in_thread
from imgtui.tui.widgets.text import BAD, Part, key_hints, lines, notify_error, progress_lines, text

Reply = TypeVar("Reply")

SECONDS_BETWEEN_REDRAWS = 0.2


async def ask(asker: Widget, screen: Screen[Reply]) -> Reply | None:
    """Show a screen and wait for what it returns. Call it from a method that has `@work`."""
    # Keys that arrive in one burst, as over a slow link, must not each open a screen.
    if not asker.screen.is_active:
        return None
    return await asker.app.push_screen_wait(screen)


def _dialog_box(title: str, *, scrolls: bool = False) -> Widget:
    box = VerticalScroll(classes="dialog") if scrolls else Vertical(classes="dialog")
    box.border_title = text(title)
    return box


class ChoiceDialog(ModalScreen[str | None]):
    """Returns the key that was pressed. Enter cancels, so that habit confirms nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,n", "dismiss", show=False)]

    def __init__(
        self,
        title: str,
        sentences: list[str],
        choices: dict[str, str],
        *,
        dangerous: bool = False,
        one_per_line: bool = False,
    ) -> None:
        """`choices` has each key with its meaning."""
        super().__init__(classes="dangerous" if dangerous else None)
        self._title = title
        self._sentences = sentences
        self._choices = choices
        self._one_per_line = one_per_line

    def compose(self) -> ComposeResult:
        cancel = {"enter": "cancel"}
        parts: list[Part] = list(self._sentences)
        if self._one_per_line:
            parts += [key_hints({key: meaning}) for key, meaning in self._choices.items()]
            parts += ["", key_hints(cancel)]
        else:
            parts += ["", key_hints(self._choices | cancel)]
        with _dialog_box(self._title):
            yield Static(lines(*parts))

    def on_key(self, event: events.Key) -> None:
        if event.character in self._choices and self.is_active:
            event.stop()
            self.dismiss(event.character)


class TextDialog(ModalScreen[str | None]):
    """Returns text for which `check` does not raise. Its error shows while the user types."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(
        self, title: str, hint: str, initial: str, check: Callable[[str], object], *, shows_result: bool = False
    ) -> None:
        super().__init__()
        self._shows_result = shows_result
        self._title = title
        self._hint = hint
        self._initial = initial
        self._check = check

    def compose(self) -> ComposeResult:
        with _dialog_box(self._title):
            yield Static(text(self._hint))
            yield Input(text(self._initial).plain, compact=True)
            yield Static(key_hints({"esc": "cancel"}), id="feedback")

    def _check_and_show(self, typed: str) -> bool:
        feedback = self.query_one("#feedback", Static)
        try:
            result = self._check(typed)
        except (InputError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else str(error)
            feedback.update(text((f"✗ {reason}", BAD)))
            return False
        feedback.update(key_hints({"enter": str(result) if self._shows_result else "accept", "esc": "cancel"}))
        return True

    def on_input_changed(self, event: Input.Changed) -> None:
        self._check_and_show(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self.is_active and self._check_and_show(event.value):
            self.dismiss(event.value)


class Notice(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q,question_mark", "dismiss", show=False)]

    def __init__(self, title: str, *paragraphs: Part) -> None:
        super().__init__(classes="wide")
        self._title = title
        self._paragraphs = paragraphs

    def compose(self) -> ComposeResult:
        with _dialog_box(self._title, scrolls=True) as box:
            box.border_subtitle = "↑↓ scroll · esc close"
            yield Static(lines(*self._paragraphs))


class ProgressDialog(ModalScreen[Any]):
    """Does slow work in a thread, and returns its result: None if it failed or was cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]
    is_working = True

    def __init__(self, title: str, job: Callable[[Progress], Any], *, cancellable: bool = True) -> None:
        super().__init__()
        self._title = title
        self._job = job
        self._cancellable = cancellable
        self._tracker = ProgressTracker()
        self._job_result: Any = None
        self._ready_to_close = False

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._cancellable

    def compose(self) -> ComposeResult:
        with _dialog_box(self._title):
            yield Static()

    def on_mount(self) -> None:
        self.app.clear_notifications()  # An old error would outlive the attempt that mends it.
        self._draw()
        self.set_interval(SECONDS_BETWEEN_REDRAWS, self._draw)
        self._run_job()

    def on_screen_resume(self) -> None:
        self._close_if_ready()

    def _draw(self) -> None:
        keys = {"esc": "cancel"} if self._cancellable else {}
        self.query_one(Static).update(lines(progress_lines(self._tracker.state), key_hints(keys)))

    @work
    async def _run_job(self) -> None:
        try:
            self._job_result = await in_thread(lambda: self._job(self._tracker))
        except Exception as error:
            notify_error(self, error)
        self._ready_to_close = True
        self._close_if_ready()

    def _close_if_ready(self) -> None:
        # The quit dialog may lie on top, and only the top screen can be dismissed.
        if self._ready_to_close and self.is_active:
            self._ready_to_close = False
            self.dismiss(self._job_result)
