"""A group of settings: the arrow keys step through good values, and Space types any."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.api.basics import InputError
from imgtui.engine.api.settings import MODELS, SETTINGS, Group, Settings
from imgtui.tui.phrases import setting_label, setting_value
from imgtui.tui.screens.dialogs import TextDialog
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import BOLD_ACCENT, MUTED, cell, path_cell, text

# What the arrow keys step through, for a setting that has no fixed choices. Numbers are in rising order.
SUGGESTED_VALUES: dict[str, tuple[Any, ...]] = {
    "budget": ("2m", "5m", "10m", "30m", "1h", "none"),
    "model": MODELS[1:],  # Without `auto`, which is the same as not set.
    "size": (32, 64, 112, 168, 224, 336, 448),
    "epochs": (1, 3, 5, 10, 20, 30, 50, 100, 200),
    "batch_size": (8, 16, 32, 64, 128, 256, 512),
    "lr": (1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
    "dropout": (0.0, 0.1, 0.2, 0.3, 0.5),
    "seed": (1, 2, 3, 4, 5),
    "repeats": (2, 3, 5, 10),
    "folds": (3, 5, 10),
    "device": ("cpu", "cuda", "all"),
    "class_depth": ("2", "3", "leaf"),
    "labels": ("folders", "names"),
    "val_fraction": (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4),
    "test_fraction": (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4),
}


class Form(Table):
    """It reports an edit to `on_change`, and its owner then calls `show` with the settings to draw."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", "change", key_display="←→"),
        Binding("space", "edit", "type", key_display="␣", tooltip="Type any value for this setting"),
        Binding("backspace,delete", "reset", "default", key_display="⌫", tooltip="Let imgtui choose this setting"),
    ]

    def __init__(
        self,
        group: Group,
        settings: Settings,
        on_change: Callable[[Settings], None],
        suggested: Mapping[str, tuple[Any, ...]] | None = None,
    ) -> None:
        """`suggested` has values for the arrow keys that only the owner knows."""
        super().__init__("settings")
        self.settings = settings
        self._report_change = on_change
        self._fields = [name for name, setting in SETTINGS.items() if setting.group == group]
        self._automatic: dict[str, Any] = {}
        self._suggested = {**SUGGESTED_VALUES, **(suggested or {})}

    @property
    def field(self) -> str:
        """The name of the setting at the cursor."""
        return self._fields[self.cursor]

    @property
    def _field_value(self) -> Any:
        return getattr(self.settings, self.field)

    def explanation(self) -> Content:
        return text((f"{setting_label(self.field)}  ", BOLD_ACCENT), SETTINGS[self.field].help)

    def show(self, settings: Settings, automatic: dict[str, Any]) -> None:
        """`automatic` has what imgtui would choose for the settings that are not set."""
        self.settings = settings
        self._automatic = automatic
        self.fill(len(self._fields), self._line)

    def _line(self, row: int, width: int) -> Content:
        name = self._fields[row]
        label_width = max(map(len, self._fields)) + 1
        label = cell(setting_label(name), label_width)
        value = getattr(self.settings, name)
        if value is not None:
            return text(label, (path_cell(setting_value(value), width - label_width), "bold"))

        setting = SETTINGS[name]
        automatic = self._automatic.get(name)
        if setting.automatic and automatic is not None:
            return text(label, (f"auto ({setting_value(automatic)})", MUTED))
        return text(label, (setting.default_in_words, MUTED))

    def action_step(self, step: int) -> None:
        """`step` is 1 or -1."""
        value = self._field_value
        setting = SETTINGS[self.field]
        suggested = self._suggested.get(self.field, (True, False) if setting.kind is bool else setting.choices)
        in_effect = self._default_value() if value is None else value
        if setting.kind in (int, float) and isinstance(in_effect, int | float):
            # A number moves to the nearest suggestion in that direction, and stays put at the end.
            if step > 0:
                self._set(min((number for number in suggested if number > in_effect), default=value))
            else:
                self._set(max((number for number in suggested if number < in_effect), default=value))
        else:
            cycle = [None, *suggested]
            position = cycle.index(value) if value in cycle else 0
            self._set(cycle[(position + step) % len(cycle)])

    def _default_value(self) -> Any:
        setting = SETTINGS[self.field]
        return self._automatic.get(self.field) if setting.automatic else setting.default

    def action_reset(self) -> None:
        self._set(None)

    def action_edit(self) -> None:
        name = self.field
        setting = SETTINGS[name]

        def parse(typed: str) -> Any:
            try:
                value = shlex.split(typed) if setting.repeatable else typed.strip()
            except ValueError:
                raise InputError("A quote is not closed. Put quotes around a name that has spaces.") from None
            parsed = Settings.of({name: value or None})
            return getattr(parsed, name)

        def apply(typed: str | None) -> None:
            if typed is not None:
                self._set(parse(typed))

        hint = f"{setting.help} Leave it empty for {setting.default_in_words}."
        initial = "" if self._field_value is None else setting_value(self._field_value)
        self.app.push_screen(TextDialog(setting_label(name), hint, initial, parse), apply)

    def _set(self, value: Any) -> None:
        self._report_change(replace(self.settings, **{self.field: value}))
