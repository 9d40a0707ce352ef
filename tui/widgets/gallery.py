"""Pictures in half blocks: two pixels to a character."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image
from rich.color import Color
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style
from textual import work
from textual.strip import Strip
from textual.widget import Widget

from imgtui.engine.data.images import Array
from imgtui.engine.errors import explain
from imgtui.tui.background import in_thread
from imgtui.tui.widgets.text import cell, tail, text

TILE_ROWS, LEAST_TILE_WIDTH = 14, 16


@dataclass(frozen=True)
class Tile:
    # None shows `caption` alone.
    pixels: Array | None
    caption: str = ""


# Given positions and the box to fit, makes their tiles. It runs in a thread.
Loader = Callable[[range, int, int], Sequence[Tile]]


class Gallery(Widget):
    """Shows the page of tiles that holds the cursor."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._length, self._cursor, self._aspect, self._captions, self._one = 0, -1, 1.0, True, False
        self._load: Loader = lambda positions, width, height: []
        self._page: tuple[range, int, int] | None = None
        self._tiles: list[tuple[list[list[Segment]], str]] = []
        self._message = ""

    def show(
        self, title: str, length: int, load: Loader, aspect: float, *, captions: bool = True, empty: str = ""
    ) -> None:
        self.border_title = text(title)
        self._length, self._load, self._aspect, self._captions = length, load, aspect, captions
        self._page, self._cursor, self._message = None, -1, self._message if length else empty
        self._arrange()

    @property
    def capacity(self) -> int:
        columns, rows, _, _ = self._grid()
        return columns * rows

    def say(self, message: str) -> None:
        self._tiles, self._message = [], message
        self.refresh()

    def point(self, cursor: int, *, alone: bool = False) -> None:
        self._cursor, self._one = cursor, alone
        self._arrange()

    def on_resize(self) -> None:
        self._arrange()

    def _grid(self) -> tuple[int, int, int, int]:
        """Columns and rows of tiles, and a picture's width and height in characters."""
        width, height = self.size
        if self._one:
            return 1, 1, width, max(1, height - self._captions)
        rows = max(1, (height + 1) // (TILE_ROWS + 1))
        tall = max(1, (height + 1 - self._captions) // rows - 1)
        wide = max(LEAST_TILE_WIDTH, round(2 * tall * self._aspect))
        columns = max(1 + (width > 2 * LEAST_TILE_WIDTH and self._aspect < 2), round((width + 1) / (wide + 1)))
        wide = max(1, (width + 1) // columns - 1)
        natural = int(np.ceil(wide / self._aspect / 2))
        rows = max(1, int((height + 1 - self._captions) / (natural + 1) + 0.3))
        return columns, rows, wide, max(1, min(natural, (height + 1 - self._captions) // rows - 1))

    def _arrange(self) -> None:
        if self.size.area:
            columns, rows, wide, tall = self._grid()
            first = max(self._cursor, 0) // (columns * rows) * columns * rows
            if (page := (range(first, min(self._length, first + columns * rows)), wide, tall)) != self._page:
                self._page = page
                self._fetch(*page)
            self.refresh()

    @work(exclusive=True)
    async def _fetch(self, positions: range, wide: int, tall: int) -> None:
        load, truecolor = self._load, self.app.console.color_system != "256"
        try:
            tiles = await in_thread(
                lambda: [
                    (_blocks(tile.pixels, wide, tall, truecolor), tile.caption)
                    for tile in load(positions, wide, 2 * tall)
                ]
            )
        except Exception as error:
            self.say(explain(error))
        else:
            self._tiles, self._message = tiles, "" if tiles else self._message
            self.refresh()

    def render_line(self, y: int) -> Strip:
        plain = self.rich_style
        if self._message or not self._page:
            wrapped = text(self._message).wrap(max(self.size.width, 1))
            return Strip(
                [Segment(wrapped[y].plain if y < len(wrapped) else "", plain + Style(dim=True))]
            ).adjust_cell_length(self.size.width, plain)
        columns, _, wide, tall = self._grid()
        row, line = divmod(y, tall + 1)
        segments = []
        for index, (blocks, caption) in list(enumerate(self._tiles))[row * columns : (row + 1) * columns]:
            if line == tall:
                chosen = self._page[0].start + index == self._cursor and not self._one
                words = cell(tail(caption, wide).rstrip(), wide) if self._captions else " " * wide
                segments.append(Segment(words, plain + Style(reverse=chosen, dim=not chosen and not self._one)))
            else:
                segments += Strip(blocks[line] if line < len(blocks) else []).adjust_cell_length(wide, plain)
            segments.append(Segment(" ", plain))
        return Strip(segments).adjust_cell_length(self.size.width, plain)


def _blocks(pixels: Array | None, wide: int, tall: int, truecolor: bool) -> list[list[Segment]]:
    if pixels is None:
        return []
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("RGB")
    scale = min(wide / image.width, 2 * tall / image.height)
    size = (max(1, round(image.width * scale)), max(2, round(image.height * scale / 2) * 2))
    image = image.resize(size, Image.Resampling.BICUBIC if scale < 2 else Image.Resampling.NEAREST)
    if truecolor:
        colours = [[Color.from_triplet(ColorTriplet(*pixel)) for pixel in row] for row in np.asarray(image).tolist()]
    else:
        # Rich's own way down to 256 colours turns a dark brown into red. The first 16 vary between terminals.
        palette = Image.new("P", (1, 1))
        palette.putpalette([level for number in range(16, 256) for level in Color.from_ansi(number).get_truecolor()])
        nearest = np.asarray(image.quantize(palette=palette, dither=Image.Dither.NONE)).tolist()
        colours = [[Color.from_ansi(16 + number) for number in row] for row in nearest]
    pairs = zip(colours[::2], colours[1::2], strict=True)
    return [
        [Segment("▀", Style.from_color(upper, lower)) for upper, lower in zip(*pair, strict=True)] for pair in pairs
    ]
