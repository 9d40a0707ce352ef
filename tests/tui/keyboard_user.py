"""A user at the dashboard's keyboard."""

import time
from contextlib import asynccontextmanager

from textual.events import Key

from imgtui.engine.recipes.settings import Settings
from imgtui.tui.app import Dashboard
from imgtui.tui.key_queue import SECONDS_OF_A_DOUBLED_KEY

SECONDS_TO_WAIT = 40


def screen_lines(app):
    """The one use of Textual's private compositor: its public screenshot is SVG, and never plain text."""
    # Without the stack, a dialog that is drawn here first would keep a blank background.
    drawn = app.screen._compositor.render_inline(app.size, screen_stack=app._background_screens)
    return [strip.text for strip in drawn.strips]


class User:
    def __init__(self, pilot):
        self.pilot = pilot
        self.app = pilot.app
        self._has_entered_a_dialog = False

    @property
    def screen(self):
        """The screen as one line, so that a sentence is found wherever it wraps."""
        lines = [line.strip(" │┃") for line in screen_lines(self.app)]
        return " ".join(" ".join(lines).split())

    async def waits_until(self, condition, what):
        deadline = time.monotonic() + SECONDS_TO_WAIT
        while not condition():
            assert time.monotonic() < deadline, f"Waited in vain for {what}. The screen shows: {self.screen}"
            await self.pilot.pause(0.05)

    async def sees(self, *texts):
        await self.waits_until(lambda: all(text in self.screen for text in texts), texts)

    async def types(self, keys, *expected):
        """Press the keys, whose names are separated by spaces, and wait for the expected texts."""
        for key in keys.split():
            if key == "enter" and self._has_entered_a_dialog:
                await self.pilot.pause(SECONDS_OF_A_DOUBLED_KEY)
            self._has_entered_a_dialog = key == "enter" and self.app.screen.is_modal
            await self.pilot.press(key)
        await self.sees(*expected)

    def sends_at_once(self, *keys):
        """As over a slow link: the dashboard gets no time between the keys."""
        for key in keys:
            character = key if len(key) == 1 else None
            self.app.post_message(Key(key, character))


@asynccontextmanager
async def dashboard(data=None, run=None, size=(80, 24), **settings):
    app = Dashboard(data, Settings.of(settings), run)
    async with app.run_test(size=size, notifications=True) as pilot:
        yield User(pilot)
