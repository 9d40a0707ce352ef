"""The one training loop: every model, on any device, in one process or many.

Steps run in chunks whose inputs are loaded and augmented together. All chance in a chunk follows from the seed, the
epoch and the step, so training resumes without stored generators.
"""

import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine.arrays import Array, in_batches
from imgtui.engine.errors import InputError, is_out_of_memory
from imgtui.engine.learn.augment import augment, random_draws
from imgtui.engine.learn.checkpoint import TrainerState
from imgtui.engine.learn.examples import Examples
from imgtui.engine.learn.inference import infer
from imgtui.engine.learn.loader import epoch_order
from imgtui.engine.learn.networks import Classifier, as_input
from imgtui.engine.learn.optimiser import MovingAverage, Optimiser, ParameterGroup, one_cycle
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.metrics.result import Predictions
from imgtui.engine.recipes.recipe import Recipe

MAX_STEPS_PER_CHUNK = 32
# Weights are averaged over about this share of a run's steps.
AVERAGED_SHARE = 0.1
# With layer decay, the backbone is cut into this many parts, and the last learns at this share of the head's rate.
DEPTHS, TOP_LR_SCALE = 6, 0.3


@dataclass(frozen=True)
class Measurement:
    loss: float
    predictions: Predictions


class Trainer:
    def __init__(self, model: Classifier, recipe: Recipe, examples: Examples, note: Callable[[str], None]) -> None:
        self.model = model
        self.epochs = recipe.epochs
        self._recipe = recipe
        self._examples = examples
        self._note = note
        self._device = examples.loader.device
        self.group = self._device.group

        images, ranks = len(examples.train_rows), self.group.size
        self._batch_size = min(recipe.batch_size, images)
        if self._batch_size < ranks:
            raise InputError(f"{ranks} devices need at least as many images a step. Raise --batch-size.")
        self.steps_per_epoch, rest = divmod(images, self._batch_size)
        # A last batch of a few images would take a full step on next to no evidence.
        if rest >= max(self._batch_size / 2, ranks):
            self.steps_per_epoch += 1
        self.images_per_epoch = min(self.steps_per_epoch * self._batch_size, images)

        # Half precision does nothing for a head, and the reference network is too small to gain on a CPU.
        keeps_float32 = recipe.tune == "head" or (recipe.is_reference and not self._device.is_cuda)
        self._dtype = torch.float32 if keeps_float32 else self._device.fast_dtype
        self._scaler = torch.GradScaler(self._device.torch_device.type) if self._dtype == torch.float16 else None
        muon_dtype = torch.bfloat16 if self._dtype == torch.bfloat16 else torch.float32
        self._optimiser = Optimiser(_parameter_groups(model, recipe), muon_dtype)
        trained: list[Tensor] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        averaged_steps = AVERAGED_SHARE * recipe.epochs * self.steps_per_epoch
        self._average = MovingAverage(trained if recipe.averages_weights else [], averaged_steps)
        # A batch that does not fit in memory goes through in parts, whose gradients add up.
        self._micro_batches = 1
        self._wrapped: nn.Module = model
        if ranks > 1:
            self._find_what_fits()
            self._wrapped = self.group.wrap(model)

    def train_epoch(self, epoch: int, first_step: int = 0) -> Iterator[int]:
        """Yields the steps done, wherever it is safe to pause."""
        recipe, examples, device, group = self._recipe, self._examples, self._device, self.group
        rows, labels = self._epoch_rows(epoch)
        batches = in_batches(np.arange(len(rows)), self._batch_size)
        own_batches = [batch[group.rank :: group.size] for batch in batches]
        chunks = in_batches(np.arange(first_step, self.steps_per_epoch), self._steps_per_chunk())
        chunk_positions = [np.concatenate([own_batches[step] for step in steps]) for steps in chunks]

        self.model.train()
        stream = examples.loader.stream([rows[positions] for positions in chunk_positions])
        for steps, positions, loaded in zip(chunks, chunk_positions, stream, strict=True):
            device.seed(int(np.random.SeedSequence([recipe.seed, epoch, steps[0], group.rank]).generate_state(1)[0]))
            if recipe.augmentation and examples.kind == "pixels":
                loaded = augment(loaded, random_draws(len(loaded), device.torch_device), recipe.augmentation)
            sizes = [len(own_batches[step]) for step in steps]
            all_inputs = as_input(loaded).split(sizes)
            all_targets = device.put(torch.from_numpy(labels[positions])).split(sizes)
            for step, inputs, targets in zip(steps.tolist(), all_inputs, all_targets, strict=True):
                # The ranks' gradients are averaged, so this weight gives the mean over the whole batch.
                self._step(inputs, targets, group.size / len(batches[step]), self._learning_rate(epoch, step))
            yield int(steps[-1]) + 1

    def measure(self, positions: Array) -> Measurement:
        """In eval mode and float32, on plain images. Each rank takes its own, with no padding."""
        examples, group = self._examples, self.group
        self.model.eval()
        group.sync_batch_norm(self.model)
        own = np.array_split(positions, group.size)[group.rank]
        targets = self._device.put(torch.from_numpy(examples.labels[own].astype(np.int64)))
        done = 0

        def measure_batch(inputs: Tensor) -> list[Tensor]:
            nonlocal done
            log_probabilities = self.model(inputs, examples.kind).log_softmax(dim=1)
            losses = -log_probabilities.gather(1, targets[done : done + len(inputs), None])[:, 0]
            highest, predicted = log_probabilities.max(dim=1)
            done += len(inputs)
            return [losses, highest, predicted]

        with self._average.in_place():
            columns = infer(measure_batch, examples.loader, own, examples.inference_batch_size(self._recipe.shape))
        by_rank = [part for part in group.gather([column.numpy() for column in columns]) if part]
        losses, highest, predicted = (np.concatenate(parts) for parts in zip(*by_rank, strict=True))
        predictions = Predictions(predicted.astype(np.int32), np.exp(highest))
        return Measurement(float(losses.mean(dtype=np.float64)), predictions)

    def weights_to_keep(self) -> Tensors:
        """Those that `measure` uses."""
        with self._average.in_place():
            return {name: tensor.clone() for name, tensor in self.model.own_state().items()}

    def state(self) -> TrainerState:
        scaler = self._scaler.state_dict() if self._scaler else None
        return TrainerState(
            self.model.own_state(), self._optimiser.state() | self._average.state(), scaler, self._micro_batches
        )

    def restore(self, state: TrainerState) -> None:
        self.model.load_own_state(state.model)
        for name, tensor in (self._optimiser.state() | self._average.state()).items():
            tensor.copy_(state.optimiser[name])
        self._micro_batches = max(self._micro_batches, state.micro_batches)
        if self._scaler and state.scaler:
            self._scaler.load_state_dict(state.scaler)

    def _epoch_rows(self, epoch: int) -> tuple[Array, Array]:
        """The loader's rows in this epoch's order, and their labels."""
        examples = self._examples
        random = np.random.default_rng([self._recipe.seed, epoch])
        order = epoch_order(examples.labels[examples.train_rows], random, balance=self._recipe.balance)
        order = order[: self.images_per_epoch]
        rows = examples.train_rows[order]
        labels = examples.labels[rows].astype(np.int64)
        if examples.views:
            view = random.integers(-1, examples.views, len(order))  # -1 is the plain image.
            rows = np.where(view < 0, rows, len(examples.labels) + view * len(examples.train_rows) + order)
        return rows, labels

    def _steps_per_chunk(self) -> int:
        values = 2**24 if self._device.is_cuda else 2**20
        return int(np.clip(values // (self._batch_size * self._examples.loader.row_size), 1, MAX_STEPS_PER_CHUNK))

    def _learning_rate(self, epoch: int, step: int) -> float:
        recipe, steps = self._recipe, self.steps_per_epoch
        if recipe.schedule == "constant":
            return recipe.lr
        return recipe.lr * one_cycle((epoch - 1) * steps + step, recipe.epochs * steps)

    def _step(self, inputs: Tensor, targets: Tensor, weight: float, lr: float) -> None:
        self._accumulate_gradients(inputs, targets, weight)
        if self._recipe.l2 and self._recipe.tune == "head":  # Only a resumed run of format 1 has both.
            head = self.model.linear.weight
            assert head.grad is not None
            head.grad.add_(head.data, alpha=self._recipe.l2)
        if self._scaler:
            self._scaler.step(self._optimiser, lr)  # type: ignore[arg-type]
            self._scaler.update()
        else:
            self._optimiser.step(lr)
        self._average.update()

    def _accumulate_gradients(self, inputs: Tensor, targets: Tensor, weight: float) -> None:
        """When memory runs out, it tries again with twice as many micro-batches."""
        is_distributed = self._wrapped is not self.model
        while True:
            self._optimiser.zero_grad()
            try:
                parts = zip(inputs.chunk(self._micro_batches), targets.chunk(self._micro_batches), strict=True)
                *earlier, last = parts
                for part_inputs, part_targets in earlier:
                    with self._wrapped.no_sync() if is_distributed else contextlib.nullcontext():  # type: ignore[operator]
                        self._backward(part_inputs, part_targets, weight)
                self._backward(*last, weight)
                return
            except RuntimeError as error:
                # A rank cannot start a step again once the others are waiting for its gradients.
                if not is_out_of_memory(error) or self._micro_batches >= len(inputs) or is_distributed:
                    raise
            self._micro_batches *= 2
            self._note(
                f"Out of memory: each batch of {self._batch_size} now goes through in {self._micro_batches} parts."
            )

    def _backward(self, inputs: Tensor, targets: Tensor, weight: float) -> None:
        is_mixed = self._dtype != torch.float32
        with torch.autocast(self._device.torch_device.type, self._dtype) if is_mixed else contextlib.nullcontext():
            logits = self._wrapped(inputs, self._examples.kind)
        smoothing = self._recipe.label_smoothing
        loss = nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing) * weight
        if self._scaler:
            loss = self._scaler.scale(loss)
        loss.backward()

    def _find_what_fits(self) -> None:
        """Settle the number of micro-batches before the ranks depend on each other."""
        before = copy.deepcopy(self.model.own_state())
        rows = self._examples.train_rows[: math.ceil(self._batch_size / self.group.size)]
        inputs = as_input(self._examples.loader.load(rows))
        # As much as DistributedDataParallel's buckets and the augmentation will take.
        trained = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        _reserved = [torch.empty_like(tensor) for tensor in (*trained, inputs, inputs, inputs)]
        self.model.train()
        self._accumulate_gradients(inputs, torch.zeros(len(rows), dtype=torch.long, device=inputs.device), weight=0)
        self._micro_batches = max(self.group.gather(self._micro_batches))
        self.model.load_own_state(before)


def _parameter_groups(model: Classifier, recipe: Recipe) -> list[ParameterGroup]:
    head: list[Tensor] = list(model.linear.parameters())
    body: list[Tensor] = [parameter for parameter in model.body.parameters() if parameter.requires_grad]
    if recipe.optimiser == "muon":
        filters = [parameter for parameter in body if parameter.ndim > 1]
        biases = [parameter for parameter in body if parameter.ndim <= 1]
        return [
            ParameterGroup(head, beta2=0.99),
            ParameterGroup(biases, lr_scale=7, beta2=0.99),
            ParameterGroup(filters, lr_scale=50, muon=True),
        ]
    if recipe.layer_decay < 1:
        return [ParameterGroup(head), *_groups_by_depth(model, recipe)]
    if recipe.is_pretrained:  # A frozen backbone, or a resumed run of format 1.
        return [ParameterGroup(head), ParameterGroup(body, model.body.lr_scale)]
    return [ParameterGroup(body + head)]


def _groups_by_depth(model: Classifier, recipe: Recipe) -> list[ParameterGroup]:
    """Early layers know edges and textures, which any pictures need, so they learn most slowly."""
    parameters = list(model.body.parameters())
    groups = []
    for depth, numbers in enumerate(np.array_split(np.arange(len(parameters)), DEPTHS)):
        trained: list[Tensor] = [parameters[number] for number in numbers if parameters[number].requires_grad]
        lr_scale = TOP_LR_SCALE * recipe.layer_decay ** (DEPTHS - 1 - depth)
        matrices = [parameter for parameter in trained if parameter.ndim > 1]
        groups.append(ParameterGroup(matrices, lr_scale, weight_decay=recipe.weight_decay))
        groups.append(ParameterGroup([parameter for parameter in trained if parameter.ndim <= 1], lr_scale))
    return groups
