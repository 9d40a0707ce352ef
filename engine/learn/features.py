"""What a frozen network makes of each image: computed once, and cached by the image's content."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from imgtui.engine import storage
from imgtui.engine.arrays import Array, in_batches
from imgtui.engine.images.row_cache import RowCache, Rows, concatenate_rows, side_by_side
from imgtui.engine.learn.augment import DRAWS, augment
from imgtui.engine.learn.data import TrainData
from imgtui.engine.learn.devices import Device
from imgtui.engine.learn.inference import infer_batch, inference_batch_size
from imgtui.engine.learn.joined import Joined
from imgtui.engine.learn.loader import read_ahead
from imgtui.engine.learn.networks import Body, Classifier
from imgtui.engine.learn.process_group import ProcessGroup
from imgtui.engine.progress import Progress
from imgtui.engine.recipes.recipe import Augmentation, Recipe

# The precisions of rough features, by their names in the cache.
BFLOAT16, INT8 = "halved", "int8"


class View(NamedTuple):
    """One augmented version of each image. Its draw follows from the image, so that other runs can use it too."""

    augmentation: Augmentation
    number: int


@dataclass(frozen=True)
class Embedder:
    """`model` must not have been trained beyond its head. Pixels are decoded only if something is missing."""

    model: Classifier
    recipe: Recipe
    data: TrainData
    device: Device
    progress: Progress
    # The ranks that share the work. All of them must then make the same calls.
    group: ProcessGroup = field(default_factory=ProcessGroup)
    # Each body's rough form. It is slow to make, so copies of this embedder share it.
    _rough_bodies: dict[Body, Callable[[Tensor], Tensor]] = field(default_factory=dict, repr=False)

    @property
    def caches_early(self) -> bool:
        """Whether training can start from the cached outputs of the backbone's frozen part."""
        return self.recipe.tune == "last" and not self.recipe.augmentation and self.model.body.caches_early

    def early_outputs(self, positions: Array | None = None) -> Rows:
        positions = self._all_rows if positions is None else positions
        shape = self.recipe.shape
        example = self.device.put(torch.zeros(1, shape.height, shape.width, shape.channels, dtype=torch.uint8))
        (output,) = infer_batch(lambda pictures: [self.model.early(pictures)], example)
        return self._cached("early", "embedding", positions, self.model.early, row_shape=tuple(output.shape[1:]))

    def features(self, positions: Array | None = None) -> Rows:
        """For these images, or for all. They are in float32 for those that figures are measured on."""
        positions = self._all_rows if positions is None else positions
        if members := self._members:
            return side_by_side([member.features(positions) for member in members], np.float32)
        if self.caches_early:
            early = self.early_outputs(positions)
            return self._cached("features", "embedding", positions, self.model.body.late, source=early)
        if not self.rough_kind:
            return self._cached("features", "embedding", positions, self.model.features)
        is_measured = np.isin(positions, self.data.exact_rows)
        parts = [
            self.rough_features(positions[~is_measured], "embedding, part 1 of 2"),
            self._cached("features", "embedding, part 2 of 2", positions[is_measured], self.model.features),
        ]
        return concatenate_rows(parts, np.float32, order=np.argsort(np.argsort(is_measured, kind="stable")))

    def share_not_cached(self, positions: Array | None = None) -> float:
        """Of the work that `features` would do."""
        if members := self._members:
            return max(member.share_not_cached(positions) for member in members)
        cached = np.concatenate([self._cache(kind).keys() for kind in ("features", BFLOAT16, INT8)])
        file_hashes = self.data.manifest.file_hashes[self._all_rows if positions is None else positions]
        return float(1 - np.isin(file_hashes, cached).mean())

    def view_features(self, positions: Array, view: View) -> Rows:
        return self.rough_features(positions, "embedding augmented views", view)

    def rough_features(self, positions: Array, stage: str = "embedding", view: View | None = None) -> Rows:
        """In a lower precision where that is quicker. The run's own model is never measured on them."""
        if members := self._members:
            return side_by_side([member.rough_features(positions, stage, view) for member in members], np.float32)
        if self.rough_kind:
            return self._cached(self.rough_kind, stage, positions, self._rough_features_of, view=view)
        return self._cached("features", stage, positions, self.model.features, view=view)

    @cached_property
    def _members(self) -> list["Embedder"]:
        """Joined backbones are cached one by one, and so share their features with other runs."""
        if not isinstance(self.model.body, Joined):
            return []
        members = []
        for body, recipe in zip(self.model.body.members, self.recipe.members(), strict=True):
            with torch.random.fork_rng(devices=[]):
                alone = Classifier(body, recipe, classes=1).eval().to(self.device.torch_device)
            alone.channels_last = self.model.channels_last
            members.append(replace(self, model=alone, recipe=recipe))
        return members

    @property
    def _all_rows(self) -> Array:
        return np.arange(len(self.data.manifest))

    @property
    def rough_kind(self) -> str | None:
        if self.device.fast_dtype == torch.bfloat16:
            return BFLOAT16
        return INT8 if self.device.is_cpu and self.model.body.takes_int8 else None

    def _rough_features_of(self, pictures: Tensor) -> Tensor:
        body = self.model.body
        if body not in self._rough_bodies:
            self._rough_bodies[body] = body.in_int8() if self.rough_kind == INT8 else body.in_bfloat16()
        return self._rough_bodies[body](self.model.normalised(pictures))

    def _cached(
        self,
        kind: str,
        stage: str,
        positions: Array,
        function: Callable[[Tensor], Tensor],
        *,
        row_shape: tuple[int, ...] | None = None,
        source: Rows | None = None,
        view: View | None = None,
    ) -> Rows:
        """What `function` gives for the images at `positions`, from their pixels or from their rows in `source`."""
        recipe, device, file_hashes = self.recipe, self.device, self.data.manifest.file_hashes
        batch_size = inference_batch_size(recipe.shape, device)

        def compute(chosen: Array) -> Iterator[Array]:
            wanted = positions[chosen]
            batches = in_batches(wanted, batch_size)
            if source is None:
                inputs = self.data.stream_pixels(recipe.shape, wanted, batch_size, in_turns=device.is_cpu)
            else:
                inputs = (source[batch] for batch in in_batches(chosen, batch_size))
            for batch, loaded in zip(batches, read_ahead(inputs), strict=True):
                # Kernels round differently for other batch sizes, and a row must not depend on when it was made.
                padded = np.resize(np.arange(len(batch)), batch_size)
                rows = device.put(torch.from_numpy(loaded[padded]))
                if view:
                    rows = augment(rows, device.put(_draws(file_hashes[batch[padded]], view.number)), view.augmentation)
                (output,) = infer_batch(lambda pictures: [function(pictures)], rows)
                yield output[: len(batch)].cpu().numpy()

        def cached(chosen: Array) -> Rows:
            keys = file_hashes[positions[chosen]]
            return cache.rows(keys, lambda missing: compute(chosen[missing]), stage, self.progress)

        cache, everything = self._cache(kind, row_shape, view), np.arange(len(positions))
        if self.group.size > 1:
            with self.group.together():
                cached(everything[self.group.rank :: self.group.size])
        return cached(everything)

    def _cache(self, kind: str, row_shape: tuple[int, ...] | None = None, view: View | None = None) -> RowCache:
        recipe, device_type = self.recipe, self.device.torch_device.type
        name = storage.name_for(recipe.backbone_id, recipe.shape, recipe.mean, recipe.std, device_type, view)
        return RowCache(f"{kind}-{name}", row_shape or (self.model.body.features,), np.float32)


def _draws(file_hashes: Array, view_number: int) -> Tensor:
    draws = [np.random.default_rng([key, view_number]).uniform(-1, 1, DRAWS) for key in file_hashes.tolist()]
    return torch.from_numpy(np.array(draws, np.float32))
