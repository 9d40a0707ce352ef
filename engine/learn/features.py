"""What a frozen backbone makes of each image: computed once, and cached by the image's content."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from imgtui.engine import storage
from imgtui.engine.data.images import Array
from imgtui.engine.data.rows import LazyRows, RowCache, Rows
from imgtui.engine.learn.augment import DRAWS, augment
from imgtui.engine.learn.devices import Machine
from imgtui.engine.learn.feed import Feed, apply, measuring_batch, pieces
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.progress import Progress
from imgtui.engine.runs.plan import Augmentation, Plan


@dataclass(frozen=True)
class Embedder:
    """`model` must not have been trained beyond its head, and `pixels` is called only if something is missing."""

    model: Classifier
    plan: Plan
    machine: Machine
    keys: Array
    pixels: Callable[[], Rows]
    progress: Progress

    def early(self) -> Rows:
        example = torch.zeros(1, self.plan.shape.height, self.plan.shape.width, self.plan.shape.channels)
        shape = apply(lambda pictures: [self.model.early(pictures)], self.machine.put(example.byte()))[0].shape[1:]
        everything = np.arange(len(self.keys))
        return self._cached("early", tuple(shape), everything, self.pixels, self.model.early)

    def features(self, early: Rows | None = None) -> Rows:
        source, start = (self.pixels, "pixels") if early is None else (lambda: early, "early")
        shape, everything = (self.model.body.features,), np.arange(len(self.keys))
        return self._cached("features", shape, everything, source, lambda inputs: self.model.features(inputs, start))

    def view(self, positions: Array, how: Augmentation, number: int) -> Rows:
        """Features of one augmented view. The draw follows from the image, so that other runs can use it too."""
        shape = (self.model.body.features,)
        return self._cached("features", shape, positions, self.pixels, self.model.features, (how, number))

    def _cached(
        self,
        part: str,
        shape: tuple[int, ...],
        positions: Array,
        source: Callable[[], Rows],
        function: Callable[[Tensor], Tensor],
        view: tuple[Augmentation, int] | None = None,
    ) -> Rows:
        plan, machine = self.plan, self.machine
        batch = measuring_batch(plan.shape, machine)

        def make(missing: Array) -> Iterator[Array]:
            # Kernels round differently for other batch sizes, and a row must not depend on when it was made.
            blocks = pieces(positions[missing], batch)
            padded = [np.resize(block, batch) for block in blocks]
            for block, rows in zip(blocks, Feed(source(), machine, reused=False).stream(padded), strict=True):
                if view:
                    rows = augment(rows, machine.put(_draws(np.resize(self.keys[block], batch), view[1])), view[0])
                yield apply(lambda inputs: [function(inputs)], rows)[0][: len(block)].cpu().numpy()

        name = storage.name_for(plan.backbone, plan.shape, plan.mean, plan.std, machine.device.type, view)
        stage = "embedding augmented views" if view else "embedding"
        return RowCache(f"{part}-{name}", shape, np.float32).rows(self.keys[positions], make, stage, self.progress)


def _draws(keys: Array, view: int) -> Tensor:
    draws = [np.random.default_rng([key, view]).uniform(-1, 1, DRAWS) for key in keys.tolist()]
    return torch.from_numpy(np.array(draws, np.float32))


def joined(parts: list[Rows]) -> Rows:
    ends = np.cumsum([part.shape[0] for part in parts])

    def fetch(positions: Array) -> Array:
        rows, owners = (
            np.empty((len(positions), *parts[0].shape[1:]), np.float32),
            np.searchsorted(ends, positions, "right"),
        )
        for owner in np.unique(owners):
            rows[owners == owner] = parts[owner][positions[owners == owner] - ends[owner] + parts[owner].shape[0]]
        return rows

    return parts[0] if len(parts) == 1 else LazyRows((int(ends[-1]), *parts[0].shape[1:]), np.float32, fetch)
