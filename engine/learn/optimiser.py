"""Fused AdamW and Muon over plain tensors. A `torch.optim` object would spend a second importing the compiler."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from imgtui.engine.learn.tensors import Tensors

WARM_UP = 0.05
MUON_MOMENTUM = 0.7


@dataclass(frozen=True)
class Group:
    parameters: list[Tensor]
    # As a multiple of the run's learning rate.
    rate: float = 1.0
    muon: bool = False
    second_moment: float = 0.999


def one_cycle(step: int, steps: int) -> float:
    """A short climb to 1, then a straight line down."""
    return min((step + 1) / max(WARM_UP * steps, 1), (steps - step) / ((1 - WARM_UP) * steps), 1)


class Optimiser:
    # torch's GradScaler then lends each step `grad_scale` and `found_inf`, and need not wait to read them itself.
    _step_supports_amp_scaling = True

    def __init__(self, groups: list[Group], muon_dtype: torch.dtype = torch.float32) -> None:
        self._groups, self._muon_dtype = [group for group in groups if group.parameters], muon_dtype
        self._means = [[torch.zeros_like(each) for each in group.parameters] for group in self._groups]
        self._squares = [
            [torch.zeros_like(each) for each in group.parameters if not group.muon] for group in self._groups
        ]
        self._counts = [[square.new_zeros(()) for square in squares] for squares in self._squares]
        # What torch's GradScaler looks for.
        self.param_groups = [{"params": group.parameters} for group in self._groups]

    def state(self) -> Tensors:
        """The live tensors: save them, or copy into them."""
        kinds = {"mean": self._means, "square": self._squares, "count": self._counts}
        return {
            f"{kind}.{group}.{number}": tensor
            for kind, groups in kinds.items()
            for group, members in enumerate(groups)
            for number, tensor in enumerate(members)
        }

    @torch.no_grad()
    def step(self, lr: float) -> None:
        scale, overflowed = getattr(self, "grad_scale", None), getattr(self, "found_inf", None)
        for group, means, squares, counts in zip(self._groups, self._means, self._squares, self._counts, strict=True):
            gradients: list[Tensor] = [parameter.grad for parameter in group.parameters]  # type: ignore[misc]
            if group.muon:
                for parameter, gradient, mean in zip(group.parameters, gradients, means, strict=True):
                    if scale is not None and overflowed is not None:
                        gradient = torch.where(overflowed > 0, 0, gradient / scale)
                    self._muon(parameter, gradient, mean, lr * group.rate)
                continue
            adamw(
                *(group.parameters, gradients, means, squares, [], counts),
                fused=True,
                grad_scale=scale,
                found_inf=overflowed,
                amsgrad=False,
                beta1=0.9,
                beta2=group.second_moment,
                lr=lr * group.rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )

    def clear(self) -> None:
        for group in self._groups:
            for parameter in group.parameters:
                parameter.grad = None

    def _muon(self, filters: Tensor, gradient: Tensor, mean: Tensor, lr: float) -> None:
        """Keller Jordan's Muon: momentum, made nearly orthogonal by Newton–Schulz steps, on filters of fixed norm."""
        mean.mul_(MUON_MOMENTUM).add_(gradient)
        update = gradient.add(mean, alpha=MUON_MOMENTUM).permute(0, 2, 3, 1)
        matrix = (update / (update.norm() + 1e-12)).reshape(len(filters), -1).to(self._muon_dtype)
        for _ in range(3):
            gram = matrix @ matrix.T
            matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
        filters.mul_(len(filters) ** 0.5 / filters.norm())
        filters.sub_(matrix.view(update.shape).permute(0, 3, 1, 2), alpha=lr)
