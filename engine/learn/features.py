"""What a frozen network makes of each image: computed once, and cached by the image's content."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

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
        return self._cached("early", "embedding", np.arange(len(self.keys)), self.model.early, shape=tuple(shape))

    def features_from(self, early: Rows) -> Rows:
        everything = np.arange(len(self.keys))
        return self._cached("features", "embedding", everything, self.model.body.late, source=early)

    def features(self, measured: Array) -> Rows:
        """In float32 for the images that figures are `measured` on. The others are only learned from."""
        everything = np.arange(len(self.keys))
        if not self._halves:
            return self._cached("features", "embedding", everything, self.model.features)
        others = np.setdiff1d(everything, measured)
        parts = [
            self.rough(others, "embedding, part 1 of 2"),
            self._cached("features", "embedding, part 2 of 2", measured, self.model.features),
        ]
        return joined(parts, np.argsort(np.concatenate([others, measured])))

    def view(self, positions: Array, how: Augmentation, number: int) -> Rows:
        """Features of one augmented view. The draw follows from the image, so that other runs can use it too."""
        return self.rough(positions, "embedding augmented views", (how, number))

    def rough(self, positions: Array, stage: str = "embedding", view: tuple[Augmentation, int] | None = None) -> Rows:
        """Features in bfloat16 where that is quicker. No figure may be measured on them."""
        part, function = ("halved", self._quickly) if self._halves else ("features", self.model.features)
        return self._cached(part, stage, positions, function, view=view)

    @property
    def _halves(self) -> bool:
        return self.machine.quick_dtype == torch.bfloat16

    @cached_property
    def _halved(self) -> Callable[[Tensor], Tensor]:
        return self.model.body.in_bfloat16()

    def _quickly(self, pictures: Tensor) -> Tensor:
        return self._halved(self.model.normalised(pictures))

    def _cached(
        self,
        part: str,
        stage: str,
        positions: Array,
        function: Callable[[Tensor], Tensor],
        *,
        shape: tuple[int, ...] | None = None,
        source: Rows | None = None,
        view: tuple[Augmentation, int] | None = None,
    ) -> Rows:
        plan, machine = self.plan, self.machine
        batch = measuring_batch(plan.shape, machine)

        def make(missing: Array) -> Iterator[Array]:
            # Kernels round differently for other batch sizes, and a row must not depend on when it was made.
            blocks = pieces(positions[missing], batch)
            feed = Feed(self.pixels() if source is None else source, machine, reused=False)
            for block, rows in zip(blocks, feed.stream([np.resize(block, batch) for block in blocks]), strict=True):
                if view:
                    rows = augment(rows, machine.put(_draws(np.resize(self.keys[block], batch), view[1])), view[0])
                yield apply(lambda inputs: [function(inputs)], rows)[0][: len(block)].cpu().numpy()

        name = storage.name_for(plan.backbone, plan.shape, plan.mean, plan.std, machine.device.type, view)
        cache = RowCache(f"{part}-{name}", shape or (self.model.body.features,), np.float32)
        return cache.rows(self.keys[positions], make, stage, self.progress)


def _draws(keys: Array, view: int) -> Tensor:
    draws = [np.random.default_rng([key, view]).uniform(-1, 1, DRAWS) for key in keys.tolist()]
    return torch.from_numpy(np.array(draws, np.float32))


def joined(parts: list[Rows], order: Array | None = None) -> Rows:
    """One part's rows after another's, or those rows in this `order`."""
    starts = np.cumsum([0, *(part.shape[0] for part in parts)])

    def fetch(positions: Array) -> Array:
        positions = positions if order is None else order[positions]
        rows = np.empty((len(positions), *parts[0].shape[1:]), np.float32)
        owners = np.searchsorted(starts, positions, "right") - 1
        for owner in np.unique(owners):
            rows[owners == owner] = parts[owner][positions[owners == owner] - starts[owner]]
        return rows

    return parts[0] if len(parts) == 1 else LazyRows((int(starts[-1]), *parts[0].shape[1:]), np.float32, fetch)
