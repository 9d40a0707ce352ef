"""A group of settings: the arrow keys step through good values, and `e` types any."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar

from textual.binding import Binding, BindingType
from textual.content import Content

from imgtui.engine.runs.catalog import MODELS
from imgtui.engine.runs.settings import SETTINGS, Settings
from imgtui.tui.screens.dialogs import Ask
from imgtui.tui.widgets.table import Table
from imgtui.tui.widgets.text import ACCENT, MUTED, cell, tail, text

STEPS: dict[str, tuple[Any, ...]] = {
    "model": MODELS[1:],
    "size": (32, 64, 112, 168, 224, 336, 448),
    "epochs": (1, 3, 5, 10, 20, 30, 50, 100, 200),
    "batch_size": (8, 16, 32, 64, 128, 256, 512),
    "lr": (1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
    "dropout": (0.0, 0.1, 0.2, 0.3, 0.5),
    "seed": (1, 2, 3, 4, 5),
    "repeats": (2, 3, 5, 10),
    "device": ("cpu", "cuda", "all"),
    "val_fraction": (0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4),
    "test_fraction": (0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4),
}


def in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    return f"{value:g}" if isinstance(value, float) else "–" if value is None else str(value)


class Form(Table):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "step(-1)", show=False),
        Binding("right,l", "step(1)", "change", key_display="←→"),
        Binding("e,space", "edit", "type"),
        Binding("backspace,delete", "reset", "default", key_display="⌫"),
    ]

    def __init__(self, group: str, asked: Settings, changed: Callable[[Settings], None]) -> None:
        super().__init__("settings")
        self.asked, self._changed = asked, changed
        self._fields = [name for name, setting in SETTINGS.items() if setting.group == group]
        self._automatic: dict[str, Any] = {}

    @property
    def field(self) -> str:
        return self._fields[self.cursor]

    def explanation(self) -> Content:
        return text((f"{self.field.replace('_', ' ')}  ", f"bold {ACCENT}"), SETTINGS[self.field].help)

    def show(self, asked: Settings, automatic: dict[str, Any]) -> None:
        self.asked, self._automatic = asked, automatic
        self.fill(len(self._fields), self._line)

    def _line(self, row: int, width: int) -> Content:
        name = self._fields[row]
        label = cell(name.replace("_", " "), 1 + max(map(len, self._fields)))
        value, default = getattr(self.asked, name), SETTINGS[name].default
        if value is not None:
            return text(label, (tail(in_words(value), width - len(label)), "bold"))
        chosen = self._automatic.get(name)
        return text(
            label, (f"auto ({in_words(chosen)})" if default == "auto" and chosen is not None else default, MUTED)
        )

    def action_step(self, step: int) -> None:
        setting, value = SETTINGS[self.field], getattr(self.asked, self.field)
        values = [None, *(STEPS.get(self.field) or setting.choices or (True, False) * (setting.kind is bool))]
        usual = setting.parse(setting.default) if setting.default[0].isdigit() else self._automatic.get(self.field)
        start = usual if value is None else value
        if setting.kind in (int, float) and start is not None:
            onward = [each for each in values[1:][::step] if (each - start) * step > 0]
            self._set(onward[0] if onward else value)
        else:
            self._set(values[((values.index(value) if value in values else 0) + step) % len(values)])

    def action_reset(self) -> None:
        self._set(None)

    def action_edit(self) -> None:
        name, setting, value = self.field, SETTINGS[self.field], getattr(self.asked, self.field)

        def parse(typed: str) -> Any:
            return getattr(Settings.of({name: typed.strip() or None}), name)

        hint = f"{setting.help} Leave it empty for {setting.default}."
        dialog = Ask(name.replace("_", " "), hint, "" if value is None else in_words(value), parse)
        self.app.push_screen(dialog, lambda typed: None if typed is None else self._set(parse(typed)))

    def _set(self, value: Any) -> None:
        self._changed(replace(self.asked, **{self.field: value}))
