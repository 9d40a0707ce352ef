"""What every pane is."""

from dataclasses import dataclass
from enum import StrEnum

from textual.binding import Binding
from textual.containers import Vertical
from textual.message import Message

from imgtui.engine.api.runs import Run
from imgtui.tui.session import Session

STOP_KEY = Binding("x", "stop", "stop", tooltip="Stop the run, or take it out of the queue")
ANOTHER_KEY = Binding("a", "another", "another run", tooltip="Open the settings, to start another run")
NEW_PICTURES_KEY = Binding("N", "label_new", "label new", tooltip="Label new pictures, with suggestions")
RETRAIN_KEY = Binding("R", "retrain", "retrain", tooltip="Train this run's model again, with today's labels")


class PaneId(StrEnum):
    """In the order of their number keys."""

    DATA = "data"
    TRAIN = "train"
    VALIDATION = "validation"
    REPORT = "report"
    RUNS = "runs"


class Pane(Vertical):
    """It draws the session, and posts these messages to the workspace."""

    @dataclass
    class Open(Message):
        """Show a pane and, if one is given, another run."""

        pane_id: PaneId
        run: Run | None = None

    class RunChanged(Message):
        """The run in view may have changed on disk, or gone."""

    class LabelsChanged(Message):
        """The dataset must be read again."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

    @property
    def is_loading(self) -> bool:
        """Whether what the pane's keys act on is still on its way."""
        return False

    def show(self) -> None:
        """Draw the session as it is now. It is called whenever that may have changed."""
        raise NotImplementedError

    def enter(self) -> None:
        """The user has come to this pane."""
        self.show()
        self.take_focus()

    def take_focus(self) -> None:
        focusable = [widget for widget in self.screen.focus_chain if self in widget.ancestors_with_self]
        self.screen.set_focus(focusable[0] if focusable else None)
