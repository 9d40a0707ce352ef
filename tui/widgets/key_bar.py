"""The keys at the foot of a screen."""

from textual.app import ComposeResult
from textual.widgets import Footer

# These stand last on every screen, in this order.
LAST_ACTIONS = ("help", "back", "leave", "app.quit")


class KeyBar(Footer):
    def __init__(self) -> None:
        super().__init__(compact=True)

    def compose(self) -> ComposeResult:
        places = {action: place for place, action in enumerate(LAST_ACTIONS, 1)}
        yield from sorted(super().compose(), key=lambda key: places.get(getattr(key, "action", ""), 0))
