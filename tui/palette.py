"""The command palette lists every action of the screen in view, with its key."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from textual.app import App, SystemCommand
from textual.screen import Screen


def commands_of(app: App[Any], screen: Screen[Any]) -> Iterator[SystemCommand]:
    """An action is listed if its binding has a tooltip."""
    listed: set[str] = set()
    for node, binding, is_enabled, _ in screen.active_bindings.values():
        if is_enabled and binding.tooltip and binding.action not in listed:
            listed.add(binding.action)
            run = partial(app.run_action, binding.action, node)
            yield SystemCommand(binding.tooltip, f"key: {app.get_key_display(binding)}", run)
