"""What every pane is."""

from dataclasses import dataclass
from enum import StrEnum

from textual.containers import Vertical
from textual.message import Message

from imgtui.engine.api.runs import Run
from imgtui.tui.session import Session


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

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session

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
