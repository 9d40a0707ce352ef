"""The one training loop: every model, on any device, in one process or many.

All chance in a stretch of steps follows from the seed, the epoch and the step, so a run resumes without stored
generators.
"""

import contextlib
import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from imgtui.engine.data.images import Array
from imgtui.engine.errors import InputError, is_out_of_memory
from imgtui.engine.learn import tensors
from imgtui.engine.learn.augment import augment, draw
from imgtui.engine.learn.feed import Examples, as_input, infer, pieces
from imgtui.engine.learn.networks import Classifier
from imgtui.engine.learn.optimiser import Group, Optimiser, one_cycle
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.runs.plan import Plan

SMOOTHING = 0.1
MOST_STEPS_AT_ONCE = 32


@dataclass(frozen=True)
class Measurement:
    loss: float
    called: Array
    confidence: Array


def epoch_order(labels: Array, random: np.random.Generator, *, balance: bool) -> Array:
    """Positions in `labels`. With `balance`, each class fills an equal share, repeating images no more than it must."""
    order = random.permutation(len(labels))
    if not balance:
        return order
    order = order[np.argsort(labels[order], kind="stable")]
    ends = np.cumsum(1 / np.bincount(labels)[labels[order]])
    marks = (np.arange(len(labels)) + random.random()) * ends[-1] / len(labels)
    return random.permutation(order[np.searchsorted(ends, marks).clip(max=len(order) - 1)])


class Fitter:
    def __init__(self, model: Classifier, plan: Plan, examples: Examples, note: Callable[[str], None]) -> None:
        self.model, self.plan, self.examples, self._note = model, plan, examples, note
        self._machine = machine = examples.feed.machine
        self._batch = min(plan.batch_size, len(examples.train))
        if self._batch < machine.crew.size:
            raise InputError(f"{machine.crew.size} devices need at least as many images a step. Raise --batch-size.")
        whole, rest = divmod(len(examples.train), self._batch)
        # A last batch of a few images would take a full step on next to no evidence.
        self.steps = whole + (rest >= max(self._batch / 2, machine.crew.size))
        self.images = min(self.steps * self._batch, len(examples.train))

        # Half precision does nothing for a head, and the reference network is too small to gain on a CPU.
        exact = plan.tune == "head" or (plan.model == "cnn" and not machine.is_cuda)
        self._dtype = torch.float32 if exact else machine.quick_dtype
        self._scaler = torch.GradScaler(machine.device.type) if self._dtype == torch.float16 else None
        self._optimiser = Optimiser(
            _groups(model, plan), self._dtype if self._dtype == torch.bfloat16 else torch.float32
        )
        self._parts = 1
        self._trained: nn.Module = model
        if machine.crew.size > 1:
            self._rehearse()
            self._trained = machine.crew.wrap(model)

    def epoch(self, epoch: int, first_step: int = 0) -> Iterator[int]:
        """Train one epoch, and yield the steps done wherever it is safe to pause."""
        plan, examples, machine, crew = self.plan, self.examples, self._machine, self._machine.crew
        random = np.random.default_rng([plan.seed, epoch])
        order = epoch_order(examples.labels[examples.train], random, balance=plan.balance)[: self.images]
        rows, labels = examples.train[order], examples.labels[examples.train[order]].astype(np.int64)
        if examples.views:
            view = random.integers(-1, examples.views, len(order))
            rows = np.where(view < 0, rows, len(examples.labels) + view * len(examples.train) + order)
        batches = pieces(np.arange(len(order)), self._batch)
        at_once = (2**24 if machine.is_cuda else 2**20) // (self._batch * examples.feed.row_size)
        stretches = pieces(np.arange(first_step, self.steps), int(np.clip(at_once, 1, MOST_STEPS_AT_ONCE)))
        shares = [[batches[step][crew.rank :: crew.size] for step in stretch] for stretch in stretches]

        self.model.train()
        blocks = examples.feed.stream([rows[np.concatenate(share)] for share in shares])
        for stretch, share, block in zip(stretches, shares, blocks, strict=True):
            machine.seed(int(np.random.SeedSequence([plan.seed, epoch, stretch[0], crew.rank]).generate_state(1)[0]))
            if plan.augmentation and examples.start == "pixels":
                block = augment(block, draw(len(block), machine.device), plan.augmentation)
            sizes, targets = [len(mine) for mine in share], machine.put(torch.from_numpy(labels[np.concatenate(share)]))
            for step, *batch in zip(stretch.tolist(), as_input(block).split(sizes), targets.split(sizes), strict=True):
                pace = (
                    1 if plan.model == "cnn" else one_cycle((epoch - 1) * self.steps + step, plan.epochs * self.steps)
                )
                self._step(batch[0], batch[1], crew.size / len(batches[step]), plan.lr * pace)
            yield int(stretch[-1]) + 1

    def measure(self, positions: Array, progress: Callable[[int, int], None] = lambda done, total: None) -> Measurement:
        """In eval mode and float32, on plain images. Each rank takes its own, with no padding."""
        examples, crew = self.examples, self._machine.crew
        self.model.eval()
        crew.agree_on_statistics(self.model)
        mine = np.array_split(positions, crew.size)[crew.rank]
        truth, seen = self._machine.put(torch.from_numpy(examples.labels[mine].astype(np.int64))), 0

        def judge(inputs: Tensor) -> list[Tensor]:
            nonlocal seen
            logs = self.model(inputs, examples.start).log_softmax(dim=1)
            seen += len(logs)
            return [-logs.gather(1, truth[seen - len(logs) : seen, None])[:, 0], *logs.max(dim=1)]

        batch = examples.measuring_batch(self.plan.shape)
        parts = crew.gather([column.numpy() for column in infer(judge, examples.feed, mine, batch, progress)])
        losses, best, called = map(np.concatenate, zip(*filter(None, parts), strict=True))
        return Measurement(float(losses.mean(dtype=np.float64)), called.astype(np.int32), np.exp(best))

    def state(self) -> tuple[dict[str, Any], Tensors]:
        parts = {"model.": self.model.own_state(), "optimiser.": self._optimiser.state()}
        header = {"parts": self._parts, "scaler": self._scaler and self._scaler.state_dict()}
        return header, {prefix + name: tensor for prefix, part in parts.items() for name, tensor in part.items()}

    def restore(self, header: dict[str, Any], state: Tensors) -> None:
        self.model.load_own_state(tensors.under("model.", state))
        for name, tensor in self._optimiser.state().items():
            tensor.copy_(state[f"optimiser.{name}"])
        self._parts = max(self._parts, header["parts"])
        if self._scaler and header["scaler"]:
            self._scaler.load_state_dict(header["scaler"])

    def _step(self, inputs: Tensor, targets: Tensor, weight: float, lr: float) -> None:
        self._backward_in_parts(inputs, targets, weight)
        if self.plan.l2 and self.plan.tune == "head":
            head: Any = self.model.linear.weight
            head.grad.add_(head.data, alpha=self.plan.l2)
        if self._scaler:
            self._scaler.step(self._optimiser, lr)  # type: ignore[arg-type]
            self._scaler.update()
        else:
            self._optimiser.step(lr)

    def _backward_in_parts(self, inputs: Tensor, targets: Tensor, weight: float) -> None:
        while True:
            self._optimiser.clear()
            try:
                parts = list(zip(inputs.chunk(self._parts), targets.chunk(self._parts), strict=True))
                for number, part in enumerate(parts, 1):
                    waits = self._trained is not self.model and number < len(parts)
                    with self._trained.no_sync() if waits else contextlib.nullcontext():  # type: ignore[operator]
                        self._backward(*part, weight)
                return
            except RuntimeError as error:
                # A rank cannot start a step again once the others are waiting for its gradients.
                if not is_out_of_memory(error) or self._parts >= len(inputs) or self._trained is not self.model:
                    raise
            self._parts *= 2
            self._note(f"Out of memory: each batch of {self._batch} now goes through in {self._parts} parts.")

    def _backward(self, inputs: Tensor, targets: Tensor, weight: float) -> None:
        mixed = self._dtype != torch.float32
        with torch.autocast(self._machine.device.type, self._dtype) if mixed else contextlib.nullcontext():
            logits = self._trained(inputs, self.examples.start)
        smoothing = SMOOTHING if self.plan.model == "scratch" else 0.0
        loss = nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=smoothing) * weight
        (self._scaler.scale(loss) if self._scaler else loss).backward()

    def _rehearse(self) -> None:
        """Find out how much fits before the ranks depend on each other."""
        before = copy.deepcopy(self.model.own_state())
        share = self.examples.train[: -(-self._batch // self._machine.crew.size)]
        inputs = as_input(next(self.examples.feed.stream([share])))
        # As much as DistributedDataParallel's buckets and the augmentation will take.
        trained = [each for each in self.model.parameters() if each.requires_grad]
        _reserved = [torch.empty_like(each) for each in (*trained, inputs, inputs, inputs)]
        self.model.train()
        self._backward_in_parts(inputs, torch.zeros(len(share), dtype=torch.long, device=inputs.device), 0)
        self._parts = max(self._machine.crew.gather(self._parts))
        self.model.load_own_state(before)


def _groups(model: Classifier, plan: Plan) -> list[Group]:
    head: list[Tensor] = list(model.linear.parameters())
    body: list[Tensor] = [parameter for parameter in model.body.parameters() if parameter.requires_grad]
    if plan.model == "cnn":
        return [Group(body + head)]
    if plan.tune:
        return [Group(head), Group(body, model.body.rate)]  # type: ignore[arg-type]
    filters, biases = ([each for each in body if (each.ndim > 1) == wanted] for wanted in (True, False))
    return [Group(head, second_moment=0.99), Group(biases, 7, second_moment=0.99), Group(filters, 50, muon=True)]
