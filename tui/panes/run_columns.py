"""The columns of the Runs pane's table."""

from dataclasses import dataclass

from imgtui.engine.api.runs import FINISHED, RunState
from imgtui.engine.api.settings import SETTINGS
from imgtui.tui import phrases
from imgtui.tui.widgets.text import column_width

MAX_WIDTH = 28
MAX_NAME_WIDTH = 20


@dataclass(frozen=True)
class Column:
    heading: str
    # One for each run.
    cells: list[str]
    width: int


def figure_columns(states: list[RunState], sets: dict[str, int], *, short_of_room: bool) -> list[Column]:
    """If room is short, as it is beside a test figure, the state is left out where every run has finished."""
    rows = [phrases.run_cells(state) for state in states]
    columns = [_column("run", [row.name for row in rows], MAX_NAME_WIDTH)]
    is_tested = any(row.test for row in rows)
    if not (short_of_room or is_tested) or any(state.status != FINISHED for state in states):
        columns.append(_column("state", [row.status for row in rows]))
    if len(set(sets.values())) > 1:
        columns.append(_column("set", [str(sets.get(state.run.id, "–")) for state in states]))
    columns.append(_column("validation", [row.validation for row in rows]))
    columns.append(_column("balanced", [row.balanced for row in rows]))
    if is_tested:
        columns.append(_column("test", [row.test or "–" for row in rows]))
    columns.append(_column("time", [row.time for row in rows]))
    return columns


def setting_columns(states: list[RunState]) -> list[Column]:
    """A column for each setting in which the runs differ."""
    all_settings = [state.settings() for state in states]
    # A run that has no recipe yet would differ from the others in everything.
    settled = [settings for state, settings in zip(states, all_settings, strict=True) if state.recipe]
    columns = []
    for name in SETTINGS:
        values = {settings.get(name) for settings in settled}
        if name != "name" and len(values) > 1:
            cells = [phrases.setting_without_folders(name, settings.get(name)) for settings in all_settings]
            columns.append(_column(phrases.setting_label(name), cells))
    return columns


def _column(heading: str, cells: list[str], max_width: int = MAX_WIDTH) -> Column:
    return Column(heading, cells, column_width([heading, *cells], 0, max_width))
