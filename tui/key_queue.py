"""Keys act in the order in which they were typed, on the screen that they were meant for.

Textual sends each key to the widget that has the focus when it arrives, and a key with a binding takes a longer way
than a letter. Over a slow link keys arrive together, so they would overtake each other, and miss the dialog that an
earlier one opens.
"""

import asyncio
import math
import time
from collections.abc import Callable
from typing import Any

from textual.app import App
from textual.events import Event, Key

# However busy the dashboard is, the next key waits no longer.
MAX_SECONDS_PER_KEY = 2.0
# A key waits so long for slow work, which may end in the question that the key answers.
MAX_SECONDS_FOR_WORK = 5.0
# An Enter that follows a dialog's Enter sooner than this is a slip of the finger.
SECONDS_OF_A_DOUBLED_KEY = 0.5
SECONDS_BETWEEN_CHECKS = 0.02
KEYS_THAT_CANCEL = ("escape", "ctrl+c")


class KeyQueue:
    """It holds keys until it is started.

    While the screen's `is_working` is true, a key that means nothing there yet waits until it does.
    """

    def __init__(self, app: App[Any], deliver: Callable[[Event], object]) -> None:
        self._app = app
        self._deliver = deliver
        self._cancelled_at = 0.0
        self._dialog_entered_at = -math.inf
        # Each with the time at which it came.
        self._waiting: asyncio.Queue[tuple[Event, float]] = asyncio.Queue()
        self._task: asyncio.Task[None] | None = None

    def put(self, event: Event) -> None:
        now = time.monotonic()
        if _key_of(event) in KEYS_THAT_CANCEL:
            self._cancelled_at = now
        self._waiting.put_nowait((event, now))

    def start(self) -> None:
        self._task = asyncio.create_task(self._deliver_in_turn())

    def stop(self) -> None:
        if self._task:
            self._task.cancel()

    async def _deliver_in_turn(self) -> None:
        while True:
            event, came_at = await self._waiting.get()
            key = _key_of(event)
            if key == "enter" and came_at - self._dialog_entered_at < SECONDS_OF_A_DOUBLED_KEY:
                self._dialog_entered_at = came_at  # The key may be held down.
                continue
            await _until_idle()
            while self._app.screen_stack and self._waits_for_work(key, came_at):
                await asyncio.sleep(SECONDS_BETWEEN_CHECKS)
                await _until_idle()
            if not self._app.screen_stack:  # An earlier key has quit.
                return
            self._dialog_entered_at = came_at if key == "enter" and self._app.screen.is_modal else -math.inf
            self._deliver(event)

    def _waits_for_work(self, key: str | None, came_at: float) -> bool:
        """A key that cancels never does, and nor do those before it."""
        if came_at <= self._cancelled_at or time.monotonic() - came_at >= MAX_SECONDS_FOR_WORK:
            return False
        screen = self._app.screen
        return getattr(screen, "is_working", False) and key not in screen.active_bindings


def _key_of(event: Event) -> str | None:
    """Pasted text has none."""
    return event.key if isinstance(event, Key) else None


async def _until_idle() -> None:
    """Until every other task waits for a timer, a thread or the user. asyncio has no public way to tell."""
    runnable = asyncio.get_running_loop()._ready  # type: ignore[attr-defined]
    deadline = time.monotonic() + MAX_SECONDS_PER_KEY
    while runnable and time.monotonic() < deadline:
        await asyncio.sleep(0)
