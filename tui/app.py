"""The dashboard. It draws its first frame before it imports anything that it can do without."""

import os
import signal
import threading
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rich.console import RenderableType
from textual import events
from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Static

from imgtui.engine.api.settings import Settings
from imgtui.tui.key_queue import KeyQueue
from imgtui.tui.palette import commands_of
from imgtui.tui.terminal.app import PictureApp

STDIN = 0
SECONDS_BETWEEN_TERMINAL_CHECKS = 0.5


class Dashboard(PictureApp[str | Exception]):
    """It returns a last message for the shell, or the error that ended it."""

    TITLE = "imgtui"
    HORIZONTAL_BREAKPOINTS = [(0, "narrow"), (100, "roomy")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("T", "toggle_dark", "light or dark", show=False, tooltip="Switch between light and dark"),
        Binding("P", "next_picture_method", "pictures", show=False, tooltip="Switch how pictures are drawn"),
        Binding("ctrl+p", "command_palette", "all keys", show=False, priority=True),
        # With priority, it reaches past a dialog.
        Binding("ctrl+c", "quit", show=False, priority=True),
    ]

    def __init__(self, data: Path | None = None, settings: Settings | None = None, run: str | None = None) -> None:
        super().__init__()
        self._data = data
        self._settings = settings or Settings()
        self._run_id = run
        # Every animation frame is bytes over SSH.
        self.animation_level = "none"
        self._keys = KeyQueue(self, partial(self.call_later, super().on_event))

    def compose(self) -> ComposeResult:
        yield Static(" imgtui  opening…", markup=False)

    def on_mount(self) -> None:
        if not self.is_headless:
            threading.Thread(target=_exit_when_the_terminal_dies, daemon=True).start()

    def on_ready(self) -> None:
        from imgtui.engine.api.runs import find_run
        from imgtui.tui.screens.home import Home
        from imgtui.tui.screens.workspace import Workspace

        if self._run_id:
            run = find_run(self._run_id)
            self.push_screen(Workspace(run.data_folder(), self._settings, run))
        elif self._data:
            self.push_screen(Workspace(self._data, self._settings, exit_if_unusable=True))
        else:
            self.push_screen(Home(self._settings))
        self._keys.start()

    def get_system_commands(self, screen: Screen[Any]) -> Iterator[SystemCommand]:
        return commands_of(self, screen)

    def on_unmount(self) -> None:
        self._keys.stop()

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.Paste) and not event.is_forwarded:
            self._keys.put(event)
        else:
            await super().on_event(event)

    def panic(self, *renderables: RenderableType) -> None:
        """Textual sets no exit status when the thread that reads the keys crashes."""
        super().panic(*renderables)
        self.exit(return_code=1)

    async def action_quit(self) -> None:
        from imgtui.tui.screens.workspace import Workspace

        for screen in self.screen_stack:
            if isinstance(screen, Workspace):
                screen.action_leave()  # It asks what to do with live runs.
                return
        self.exit()


def _exit_when_the_terminal_dies() -> None:
    """Where SIGHUP is ignored, Textual spins on a dead terminal, and its orderly exit blocks on writing to it."""
    while os.isatty(STDIN):
        time.sleep(SECONDS_BETWEEN_TERMINAL_CHECKS)
    os._exit(128 + signal.SIGHUP)
