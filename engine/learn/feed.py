"""Getting examples to the device, and running a model over them to measure it."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import torch
from torch import Tensor

from imgtui.engine.data.decode import Shape
from imgtui.engine.data.images import Array
from imgtui.engine.data.rows import Rows
from imgtui.engine.errors import is_out_of_memory
from imgtui.engine.learn.devices import Machine, exactly
from imgtui.engine.learn.networks import to_float


class Feed:
    """Rows stay on the device if they fit. If not, they are read one step ahead of need."""

    def __init__(self, rows: Rows, machine: Machine, *, reused: bool = True) -> None:
        self.rows, self.machine, self._held = rows, machine, None
        if reused and rows.nbytes <= machine.room():
            for block in pieces(np.arange(rows.shape[0]), max(1, 2**24 // self.row_size)):
                values = torch.from_numpy(rows[block])
                if self._held is None:
                    self._held = values.new_empty(rows.shape, device=machine.device)
                self._held[block[0] : block[-1] + 1] = values

    @property
    def row_size(self) -> int:
        return math.prod(self.rows.shape[1:])

    def stream(self, blocks: Sequence[Array]) -> Iterator[Tensor]:
        if self._held is not None:
            yield from (self._held.index_select(0, self.machine.put(torch.from_numpy(block))) for block in blocks)
            return
        with ThreadPoolExecutor(1) as reader:
            reads = chain((reader.submit(self.rows.__getitem__, block) for block in blocks), [None])
            for read, _next_is_under_way in pairwise(reads):
                assert read
                yield self.machine.put(torch.from_numpy(read.result()))


@dataclass(frozen=True)
class Examples:
    """The training and validation images, in the form that a model starts from. There is no way to a test image."""

    feed: Feed
    # What the rows are: `pixels`, `early` outputs or `features`.
    start: str
    labels: Array
    train: Array
    val: Array
    # Cached augmented features follow the plain rows, one set of training images after another.
    views: int = 0

    def measuring_batch(self, shape: Shape) -> int:
        return 2048 if self.start == "features" else measuring_batch(shape, self.feed.machine)


def pieces(positions: Array, size: int) -> list[Array]:
    return [positions[start : start + size] for start in range(0, len(positions), size)]


def as_input(rows: Tensor) -> Tensor:
    return to_float(rows) if rows.dtype == torch.uint8 else rows


def measuring_batch(shape: Shape, machine: Machine) -> int:
    """On a CPU, a batch whose activations stay in its caches is the quickest."""
    pixels = shape.width * shape.height
    if machine.device.type == "cpu":
        return int(np.clip(2**17 // pixels, min(16, max(1, 2**19 // pixels)), 256))
    return int(np.clip(2**22 // pixels, 1, 2048))


def apply(function: Callable[[Tensor], Sequence[Tensor]], rows: Tensor) -> Sequence[Tensor]:
    """In float32, and in halves if the whole does not fit."""
    try:
        with exactly():
            return function(as_input(rows))
    except RuntimeError as error:
        if not is_out_of_memory(error) or len(rows) == 1:
            raise
    return [torch.cat(parts) for parts in zip(*(apply(function, half) for half in rows.chunk(2)), strict=True)]


def infer(
    function: Callable[[Tensor], Sequence[Tensor]],
    feed: Feed,
    positions: Array,
    batch: int,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Tensor]:
    """What `function` gives for each position, on the CPU. Every image is seen exactly once."""
    outputs: list[Tensor] = []
    for number, rows in enumerate(feed.stream(pieces(positions, batch))):
        progress(start := number * batch, len(positions))
        parts = apply(function, rows)
        # Small results kept between large activations would fragment the heap, which would then grow with each batch.
        outputs = outputs or [part.new_empty(len(positions), *part.shape[1:]) for part in parts]
        for output, part in zip(outputs, parts, strict=True):
            output[start : start + len(part)] = part
    return [output.cpu() for output in outputs]
