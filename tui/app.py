"""The dashboard. It draws its first frame before it imports anything that it can do without."""

import os
import signal
import threading
import time
from pathlib import Path
from typing import ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from imgtui.engine.runs.settings import Settings


class Dashboard(App[str | Exception]):
    """It ends with parting words for the shell, or with the error that ended it."""

    TITLE = "imgtui"
    ENABLE_COMMAND_PALETTE = False
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "roomy")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("T", "toggle_dark", "light or dark", show=False),
        # With priority, it reaches past a dialog.
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, data: Path | None = None, asked: Settings | None = None, run: str | None = None) -> None:
        super().__init__()
        self._data, self._run_id, self.asked = data, run, asked or Settings()
        # Every animation frame is bytes over SSH.
        self.animation_level = "none"

    def compose(self) -> ComposeResult:
        yield Static(" imgtui  opening…", markup=False)

    def on_mount(self) -> None:
        if not self.is_headless:
            threading.Thread(target=_leave_with_the_terminal, daemon=True).start()

    def on_ready(self) -> None:
        from imgtui.engine.runs.store import find_run
        from imgtui.tui.screens.home import Home
        from imgtui.tui.screens.workspace import Workspace

        if self._run_id:
            run = find_run(self._run_id)
            self.push_screen(Workspace(run.data_folder(), self.asked, run))
        elif self._data:
            self.push_screen(Workspace(self._data, self.asked, must_open=True))
        else:
            self.push_screen(Home(self.asked))

    async def action_quit(self) -> None:
        workspace = next((screen for screen in self.screen_stack if hasattr(screen, "action_leave")), None)
        if workspace:
            workspace.action_leave()
        else:
            self.exit()


def _leave_with_the_terminal() -> None:
    """Where SIGHUP is ignored, Textual spins on a dead terminal, and its orderly exit blocks on writing to it."""
    while os.isatty(0):
        time.sleep(0.5)
    os._exit(128 + signal.SIGHUP)
