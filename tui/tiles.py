"""From files to the tiles of a gallery."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from imgtui.engine.api.datasets import Shape, load_for_display
from imgtui.engine.api.explanations import with_heat
from imgtui.engine.api.runs import Answer, words
from imgtui.tui.session import Session
from imgtui.tui.widgets.gallery import Tile, TileLoader


@dataclass(frozen=True)
class Item:
    path: str
    # Its row in a list.
    cells: tuple[str, ...] = ()
    # If it is given, a file with other content is not shown.
    file_hash: int | None = None
    # A sealed or unreadable file is listed without its picture.
    hidden: bool = False
    # Below its picture. By default, that is its path.
    caption: str | None = None
    # The class that a model gives it.
    suggested: str | None = None

    @property
    def caption_or_path(self) -> str:
        return self.path if self.caption is None else self.caption


def answer_item(answer: Answer) -> Item:
    confidence = words.percent(answer.confidence)
    caption = f"{answer.truth} → {answer.prediction}" if answer.truth != answer.prediction else answer.truth
    cells = (answer.truth, answer.prediction, confidence)
    return Item(answer.path, cells, answer.file_hash, caption=caption, suggested=answer.prediction)


def tile_loader(
    root: Path,
    items: Sequence[Item],
    typical: Shape,
    session: Session | None = None,
    caption_of: Callable[[Item], str] = lambda item: item.caption_or_path,
) -> TileLoader:
    """With a `session`, the pictures have heat maps whenever it has those turned on."""

    def load_one(item: Item, width: int, height: int) -> Tile:
        if item.hidden:
            return Tile(None, "(not shown)")
        pixels = load_for_display(root / item.path, width, height, typical, item.file_hash)
        if pixels is None:
            return Tile(None, "(changed or gone)")
        return Tile(pixels, caption_of(item))

    def load(positions: range, width: int, height: int) -> list[Tile]:
        tiles = [load_one(items[position], width, height) for position in positions]
        if not session or not session.shows_heat or not (run := session.run_with_a_model):
            return tiles
        shown = [number for number, tile in enumerate(tiles) if tile.pixels is not None]
        found = session.explainer.insights(run, [root / items[positions[number]].path for number in shown])
        for number, insight in zip(shown, found, strict=True):
            pixels = tiles[number].pixels
            if insight and pixels is not None:
                tiles[number] = Tile(with_heat(pixels, insight.heat), f"why {insight.label}")
        return tiles

    return load
