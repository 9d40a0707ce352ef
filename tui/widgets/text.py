"""Building what is drawn. Every string passes through here, so none is read as markup or acts on the terminal."""

from rich.cells import cell_len, set_cell_size
from textual.content import Content
from textual.widget import Widget

from imgtui.engine.errors import explain
from imgtui.engine.runs.pulse import Pulse
from imgtui.engine.text import printable
from imgtui.tui.phrases import pace

MUTED, GOOD, WARNING, BAD, ACCENT = "$foreground 65%", "$text-success", "$text-warning", "$text-error", "$text-primary"
CURSOR = "bold reverse"

Part = str | tuple[str, str] | Content


def text(*parts: Part) -> Content:
    """From strings, and from pairs of a string and its style."""
    return Content.assemble(*map(_printable, parts))


def _printable(part: Part) -> Part:
    if isinstance(part, tuple):
        return printable(part[0]), part[1]
    return printable(part) if isinstance(part, str) else part


def lines(*parts: Part | None) -> Content:
    return Content("\n").join(text(part) for part in parts if part is not None)


def cell(content: object, width: int, side: str = "<") -> str:
    """Exactly `width` columns."""
    plain = printable(content)
    if (room := width - cell_len(plain)) < 0:
        return set_cell_size(plain, max(width - 1, 0)) + "…" * (width > 0)
    return plain + " " * room if side == "<" else " " * room + plain


def tail(path: object, width: int) -> str:
    """A path keeps its end."""
    plain = printable(path)
    if cell_len(plain) > width:
        plain = "…" + set_cell_size(plain[::-1], max(width - 1, 0))[::-1]
    return cell(plain, width)


def width_of(names: list[str], least: int, most: int) -> int:
    return max(least, min(most, max((cell_len(printable(name)) for name in names), default=0)))


def bar(done: float, total: float, width: int) -> Content:
    filled = round(width * min(done / total, 1)) if total else 0
    return text(("━" * filled, ACCENT), ("─" * (width - filled), MUTED))


def meter(pulse: Pulse) -> Content:
    figures = (f" {pulse.done:,} of {pulse.total:,} · {pace(pulse)}".removesuffix(" · "), MUTED)
    return lines(f"{pulse.stage}…", text(bar(pulse.done, pulse.total, 20), figures) if pulse.total else "")


def tell(widget: Widget, message: str | Exception) -> None:
    if isinstance(message, Exception):
        widget.notify(printable(explain(message)), severity="error", timeout=20, markup=False)
    else:
        widget.notify(printable(message), markup=False)
