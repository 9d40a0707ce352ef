"""A grid of pictures, one page at a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from rich.segment import Segment
from rich.style import Style
from textual import work
from textual.strip import Strip
from textual.widget import Widget

from imgtui.engine.api.basics import explain
from imgtui.engine.api.datasets import Array
from imgtui.tui.background import in_thread
from imgtui.tui.widgets.half_blocks import PIXELS_PER_ROW, half_blocks
from imgtui.tui.widgets.text import cell, clamp, path_cell, text

# In characters.
PREFERRED_TILE_HEIGHT = 14
MIN_TILE_WIDTH = 16
# Between tiles. The gap below a tile holds its caption.
GAP = 1
# One more row is squeezed in if no more than this share of it is missing.
ROW_SQUEEZE = 0.3


@dataclass(frozen=True)
class Tile:
    # None shows `caption` alone.
    pixels: Array | None
    caption: str = ""


# Given positions, and the width and height to fit in pixels, makes their tiles. It runs in a thread.
TileLoader = Callable[[range, int, int], Sequence[Tile]]


@dataclass(frozen=True)
class _Grid:
    columns: int
    rows: int
    # In characters.
    tile_width: int
    tile_height: int


@dataclass(frozen=True)
class _Page:
    positions: range
    tile_width: int
    tile_height: int


@dataclass(frozen=True)
class _DrawnTile:
    rows: list[list[Segment]]
    caption: str


class Gallery(Widget):
    """Shows the page of tiles that holds the cursor."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._length = 0
        self._load_tiles: TileLoader = lambda positions, width, height: []
        self._aspect = 1.0
        self._has_captions = True
        self._cursor: int | None = None
        self._enlarged = False
        self._page: _Page | None = None
        self._tiles: list[_DrawnTile] = []
        # Shown in place of the tiles.
        self._message = ""

    def show(
        self, title: str, length: int, load: TileLoader, aspect: float, *, captions: bool = True, empty: str = ""
    ) -> None:
        """`aspect` is a typical picture's width over its height, and `empty` is shown if there are no pictures."""
        self.border_title = text(title)
        self._length = length
        self._load_tiles = load
        self._aspect = aspect
        self._has_captions = captions
        self._page = None
        self._cursor = None
        if length == 0:
            self._message = empty
        self._update_page()

    @property
    def tiles_per_page(self) -> int:
        grid = self._grid()
        return grid.columns * grid.rows

    def show_message(self, message: str) -> None:
        """It stays until the next tiles have loaded."""
        self._tiles = []
        self._message = message
        self.refresh()

    def move_cursor(self, cursor: int, *, enlarged: bool = False) -> None:
        self._cursor = cursor
        self._enlarged = enlarged
        self._update_page()

    def on_resize(self) -> None:
        self._update_page()

    def _grid(self) -> _Grid:
        width, height = self.size
        caption_height = 1 if self._has_captions else 0
        if self._enlarged:
            return _Grid(columns=1, rows=1, tile_width=width, tile_height=max(1, height - caption_height))

        # Each tile is counted with a gap after it. The last needs none, except for its caption.
        full_width = width + GAP
        full_height = height + GAP - caption_height

        # Tiles of about the preferred height settle the number of columns.
        rough_rows = max(1, (height + GAP) // (PREFERRED_TILE_HEIGHT + GAP))
        rough_height = max(1, full_height // rough_rows - GAP)
        rough_width = max(MIN_TILE_WIDTH, round(PIXELS_PER_ROW * rough_height * self._aspect))
        two_fit = width > 2 * MIN_TILE_WIDTH and self._aspect < 2
        columns = max(2 if two_fit else 1, round(full_width / (rough_width + GAP)))

        # The columns then fill the width, and the height follows from the pictures' shape.
        tile_width = max(1, full_width // columns - GAP)
        natural_height = math.ceil(tile_width / self._aspect / PIXELS_PER_ROW)
        rows = max(1, int(full_height / (natural_height + GAP) + ROW_SQUEEZE))
        tile_height = clamp(natural_height, 1, full_height // rows - GAP)
        return _Grid(columns, rows, tile_width, tile_height)

    def _update_page(self) -> None:
        if not self.size.area:
            return
        grid = self._grid()
        per_page = grid.columns * grid.rows
        page_number = (self._cursor or 0) // per_page
        first = page_number * per_page
        page = _Page(range(first, min(self._length, first + per_page)), grid.tile_width, grid.tile_height)
        if page != self._page:
            self._page = page
            self._load_page(page)
        self.refresh()

    @work(exclusive=True)
    async def _load_page(self, page: _Page) -> None:
        load = self._load_tiles
        truecolor = self.app.console.color_system != "256"
        try:
            tiles = await in_thread(lambda: _draw_tiles(load, page, truecolor=truecolor))
        except Exception as error:
            self.show_message(explain(error))
            return
        self._tiles = tiles
        if tiles:
            self._message = ""
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._message or not self._page:
            return self._full_width([self._message_line(y)])
        return self._full_width(self._tiles_line(y, self._page))

    def _full_width(self, segments: list[Segment]) -> Strip:
        return Strip(segments).adjust_cell_length(self.size.width, self.rich_style)

    def _message_line(self, y: int) -> Segment:
        wrapped = text(self._message).wrap(max(self.size.width, 1))
        line = wrapped[y].plain if y < len(wrapped) else ""
        return Segment(line, self.rich_style + Style(dim=True))

    def _tiles_line(self, y: int, page: _Page) -> list[Segment]:
        grid = self._grid()
        plain = self.rich_style
        row, y_in_tile = divmod(y, grid.tile_height + GAP)
        first = row * grid.columns
        segments = []
        for index, tile in enumerate(self._tiles[first : first + grid.columns], first):
            if y_in_tile == grid.tile_height:
                segments.append(self._caption(tile, page.positions.start + index, grid.tile_width))
            else:
                blocks = tile.rows[y_in_tile] if y_in_tile < len(tile.rows) else []
                segments.extend(Strip(blocks).adjust_cell_length(grid.tile_width, plain))
            segments.append(Segment(" " * GAP, plain))
        return segments

    def _caption(self, tile: _DrawnTile, position: int, width: int) -> Segment:
        caption = path_cell(tile.caption, width).rstrip() if self._has_captions else ""
        if self._enlarged:
            style = Style(reverse=False, dim=False)
        else:
            at_cursor = position == self._cursor
            style = Style(reverse=at_cursor, dim=not at_cursor)
        return Segment(cell(caption, width), self.rich_style + style)


def _draw_tiles(load: TileLoader, page: _Page, *, truecolor: bool) -> list[_DrawnTile]:
    drawn = []
    for tile in load(page.positions, page.tile_width, PIXELS_PER_ROW * page.tile_height):
        rows = []
        if tile.pixels is not None:
            rows = half_blocks(tile.pixels, page.tile_width, page.tile_height, truecolor=truecolor)
        drawn.append(_DrawnTile(rows, tile.caption))
    return drawn
