"""What the five panes share: the dataset, the settings in the form, and the run in view."""

from dataclasses import dataclass, field
from pathlib import Path

from textual.containers import Vertical
from textual.message import Message

from imgtui.engine.data.dataset import Dataset
from imgtui.engine.runs.history import Changes
from imgtui.engine.runs.pulse import Pacer
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run


@dataclass
class Session:
    folder: Path
    asked: Settings
    dataset: Dataset | None = None
    # Why there is no dataset, or else how far reading it has come.
    trouble: str | None = None
    reading: Pacer = field(default_factory=Pacer)
    changes: Changes | None = None
    has_gpu: bool = False
    state: RunState | None = None
    # Loaded in the background, so it may lag behind the state.
    report: Report | None = None
    # Whether the Train pane shows the form, and not the run.
    composing: bool = True

    @property
    def lineage(self) -> str | None:
        return self.dataset.lineage if self.dataset else self.state.run.record.lineage if self.state else None

    @property
    def expects_gpu(self) -> bool:
        """What the form assumes. The worker has the last word, since only it can ask torch."""
        return self.has_gpu if self.asked.device in (None, "all") else str(self.asked.device).startswith("cuda")

    @property
    def live(self) -> bool:
        return self.state is not None and self.state.live


class Pane(Vertical):
    @dataclass
    class Open(Message):
        """Show a pane and, if one is given, another run."""

        pane: str
        run: Run | None = None

    class Stale(Message):
        """The run in view has changed on disk."""

    def __init__(self, session: Session, id: str) -> None:
        super().__init__(id=id)
        self.session = session

    def show(self) -> None:
        """Draw the session as it is now. It is called whenever that may have changed."""
        raise NotImplementedError

    def enter(self) -> None:
        """The user has come to this pane."""
        self.show()
        self.take_focus()

    def take_focus(self) -> None:
        visible = [widget for widget in self.screen.focus_chain if self in widget.ancestors_with_self]
        self.screen.set_focus(visible[0] if visible else None)
