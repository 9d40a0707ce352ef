"""Building what is drawn. Every string passes through here, so none is read as markup or acts on the terminal."""

from rich.cells import cell_len, set_cell_size
from textual.content import Content
from textual.widget import Widget

from imgtui.engine.api.basics import ProgressState, explain, printable
from imgtui.tui.phrases import pace

MUTED = "$foreground 65%"
GOOD = "$text-success"
WARNING = "$text-warning"
BAD = "$text-error"
ACCENT = "$text-primary"
BOLD_ACCENT = f"bold {ACCENT}"
CURSOR = "bold reverse"

PROGRESS_BAR_WIDTH = 20
SECONDS_TO_SHOW_AN_ERROR = 20

# A string, a string with its style, or something that is built already.
Part = str | tuple[str, str] | Content


def text(*parts: Part) -> Content:
    """The parts side by side."""
    return Content.assemble(*map(_printable, parts))


def _printable(part: Part) -> Part:
    if isinstance(part, str):
        return printable(part)
    if isinstance(part, tuple):
        string, style = part
        return printable(string), style
    return part


def lines(*parts: Part) -> Content:
    """The parts one below another."""
    return Content("\n").join(text(part) for part in parts)


def key_hints(meanings: dict[str, str]) -> Content:
    parts: list[Part] = []
    for key, meaning in meanings.items():
        parts += [(key, BOLD_ACCENT), f" {meaning}   "]
    return text(*parts)


def height_of(content: Content, width: int) -> int:
    """The rows that it takes once it is wrapped."""
    return sum(len(paragraph.wrap(max(width, 1))) for paragraph in content.split("\n", allow_blank=True))


def cell(content: object, width: int, align: str = "<") -> str:
    """Exactly `width` columns: padded, or cut at its end."""
    plain = printable(content)
    spare = width - cell_len(plain)
    if spare >= 0:
        before = {"<": 0, "^": spare // 2, ">": spare}[align]
        return " " * before + plain + " " * (spare - before)
    if width <= 0:
        return ""
    return set_cell_size(plain, width - 1) + "…"


def path_cell(path: object, width: int) -> str:
    """Like `cell`, but cut at its start, since a path's end says most."""
    plain = printable(path)
    if cell_len(plain) > width:
        # Rich can only cut the end off, so the text is reversed for it.
        reversed_end = set_cell_size(plain[::-1], max(width - 1, 0))
        plain = "…" + reversed_end[::-1]
    return cell(plain, width)


def column_width(cells: list[str], minimum: int, maximum: int) -> int:
    widest = max((cell_len(printable(content)) for content in cells), default=0)
    return clamp(widest, minimum, maximum)


def clamp(value: int, minimum: int, maximum: int) -> int:
    """Where the limits cross, as in a tiny terminal or an empty list, the minimum wins."""
    return max(minimum, min(value, maximum))


def first_in_view(first: int, cursor: int, *, in_view: int, length: int) -> int:
    """Scroll a list as little as keeps its cursor in view, and leave no gap after its end."""
    earliest = max(0, cursor - in_view + 1)
    latest = min(cursor, length - in_view)
    return clamp(first, earliest, latest)


def bar(done: float, total: float, width: int) -> Content:
    filled = round(width * min(done / total, 1)) if total else 0
    return text(("━" * filled, ACCENT), ("─" * (width - filled), MUTED))


def interval_bar(share: float, interval: tuple[float, float], scale: tuple[float, float], width: int) -> str:
    """`├──●──┤`. `scale` has the shares at the left and the right edge."""
    left, right = scale
    start, middle, end = (
        round(max(width - 1, 0) * (each - left) / (right - left)) for each in (interval[0], share, interval[1])
    )
    drawing = list(" " * start + "├" + "─" * (end - start - 1) + "┤")
    drawing[middle] = "●"
    return "".join(drawing)


def progress_lines(progress: ProgressState) -> Content:
    """The stage and, if its size is known, a bar below it."""
    stage = f"{progress.stage}…"
    if not progress.total:
        return lines(stage, "")
    figures = f" {progress.done:,} of {progress.total:,}"
    if speed := pace(progress):
        figures += f" · {speed}"
    return lines(stage, text(bar(progress.done, progress.total, PROGRESS_BAR_WIDTH), (figures, MUTED)))


def notify(widget: Widget, message: str) -> None:
    widget.notify(printable(message), markup=False)


def notify_error(widget: Widget, error: Exception) -> None:
    widget.notify(printable(explain(error)), severity="error", timeout=SECONDS_TO_SHOW_AN_ERROR, markup=False)
