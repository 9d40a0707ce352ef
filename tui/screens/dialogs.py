"""Small modal screens that return a typed answer."""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen, Screen
from textual.widget import Widget
from textual.widgets import Input, Static

from imgtui.engine.errors import InputError
from imgtui.engine.helper import Helper
from imgtui.engine.progress import Progress
from imgtui.engine.runs.pulse import Pacer
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.tui.background import in_thread
from imgtui.tui.widgets.text import ACCENT, BAD, Part, lines, meter, tell, text

Answer = TypeVar("Answer")


async def ask(asker: Widget, screen: Screen[Answer]) -> Answer | None:
    """Keys that arrive in one burst, as over a slow link, must not each open a screen."""
    return await asker.app.push_screen_wait(screen) if asker.screen.is_active else None


def _box(title: str, box: Vertical | VerticalScroll) -> Vertical | VerticalScroll:
    box.border_title = text(title)
    box.add_class("dialog")
    return box


def _keys(choices: dict[str, str]) -> Content:
    return text(*(part for key, meaning in choices.items() for part in ((key, f"bold {ACCENT}"), f" {meaning}   ")))


class Choose(ModalScreen[str | None]):
    """Returns the key that was pressed. Enter cancels, so that habit confirms nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,n", "dismiss", show=False)]

    def __init__(
        self,
        title: str,
        sentences: list[str],
        choices: dict[str, str],
        *,
        stern: bool = False,
        listed: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name, classes="stern" * stern)
        self._title, self._sentences, self._choices, self._listed = title, sentences, choices, listed

    def compose(self) -> ComposeResult:
        with _box(self._title, Vertical()):
            listed = [_keys({key: meaning}) for key, meaning in self._choices.items() if self._listed]
            beside = {} if self._listed else self._choices
            yield Static(lines(*self._sentences, *listed, "", _keys(beside | {"enter": "cancel"})))

    def on_key(self, event: events.Key) -> None:
        if event.key in self._choices and self.is_active:
            event.stop()
            self.dismiss(event.key)


class Ask(ModalScreen[str | None]):
    """Returns text that `check` accepts. Its complaint shows while the user types."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, title: str, hint: str, value: str, check: Callable[[str], object]) -> None:
        super().__init__()
        self._title, self._hint, self._value, self._check = title, hint, value, check

    def compose(self) -> ComposeResult:
        with _box(self._title, Vertical()):
            yield Static(text(self._hint))
            yield Input(text(self._value).plain, compact=True)
            yield Static(id="complaint")

    def _accepts(self, typed: str) -> bool:
        try:
            self._check(typed)
        except (InputError, OSError) as error:
            self.query_one("#complaint", Static).update(text((f"✗ {getattr(error, 'strerror', error)}", BAD)))
            return False
        self.query_one("#complaint", Static).update(_keys({"enter": "accept", "esc": "cancel"}))
        return True

    def on_input_changed(self, event: Input.Changed) -> None:
        self._accepts(event.value)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if self.is_active and self._accepts(event.value):
            self.dismiss(event.value)


class Notice(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,enter,q,question_mark", "dismiss", show=False)]

    def __init__(self, title: str, *paragraphs: Part) -> None:
        super().__init__(classes="wide")
        self._title, self._paragraphs = title, paragraphs

    def compose(self) -> ComposeResult:
        with _box(self._title, VerticalScroll()) as box:
            box.border_subtitle = "↑↓ scroll · esc close"
            yield Static(lines(*self._paragraphs))


class Busy(ModalScreen[Any]):
    """Shows the progress of slow work, and returns its result: None if it failed or was cancelled."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, title: str, task: Callable[[Progress], Any], *, cancellable: bool = True) -> None:
        super().__init__()
        self._title, self._job, self._cancellable, self._pacer = title, task, cancellable, Pacer()
        self._outcome: list[Any] = []

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self._cancellable

    def compose(self) -> ComposeResult:
        with _box(self._title, Vertical()):
            yield Static()

    def on_mount(self) -> None:
        self.app.clear_notifications()  # An old complaint would outlive the attempt that mends it.
        self._draw()
        self.set_interval(0.2, self._draw)
        self._work()

    def _draw(self) -> None:
        self.query_one(Static).update(
            lines(meter(self._pacer.pulse), _keys({"esc": "cancel"} if self._cancellable else {}))
        )

    @work
    async def _work(self) -> None:
        try:
            self._outcome.append(await in_thread(lambda: self._job(self._pacer)))
        except Exception as error:
            tell(self, error)
            self._outcome.append(None)
        self.on_screen_resume()

    def on_screen_resume(self) -> None:
        # The quit dialog may lie on top, and only the top screen can be dismissed.
        if self._outcome and self.is_active:
            self.dismiss(self._outcome.pop())


class TorchJob:
    """Work that needs torch, in a helper. It starts importing at once, so make it before asking the user anything."""

    def __init__(self, function: str, run: Run) -> None:
        plan = RunState(run, epochs=False).plan
        modules = [function.partition(":")[0]] + ["imgtui.engine.learn.pretrained"] * bool(plan and plan.tune)
        self._function, self._helper = function, Helper(*modules)

    def __enter__(self) -> "TorchJob":
        return self

    def __exit__(self, *_: object) -> None:
        self._helper.close()

    def busy(self, title: str, *arguments: Any) -> Busy:
        return Busy(title, lambda progress: self._helper.call(self._function, *arguments, progress=progress))
