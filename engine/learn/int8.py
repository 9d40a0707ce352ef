"""A frozen linear layer in 8-bit integers, for the features that a head only learns from.

Each token is rounded on a scale of its own. So nothing is calibrated, no value is cut off, and a picture's features do
not depend on the others in its batch.
"""

import torch
from torch import Tensor, nn

# oneDNN lays the weights out for about this many tokens at a time.
USUAL_ROWS = 2048
# Weights get seven bits, because AVX2 adds each two products in sixteen.
LARGEST_WEIGHT = 63
# The byte that stands for zero. GELU gives nothing below LOWEST_GELU, so its outputs need few bytes below that.
ZERO, ZERO_AFTER_GELU, LOWEST_GELU = 128, 16, -0.17


class Int8Linear(nn.Module):
    def __init__(self, layer: nn.Linear, *, after_gelu: bool) -> None:
        super().__init__()
        self._after_gelu = after_gelu
        self._bias = layer.bias.detach()
        # For each output.
        self._weight_steps = layer.weight.abs().amax(dim=1).clamp(min=1e-20) / LARGEST_WEIGHT
        self._weight_zeros = torch.zeros(layer.out_features, dtype=torch.int64)
        weights = (layer.weight / self._weight_steps[:, None]).round().to(torch.int8)
        self._weights = torch.ops.onednn.qlinear_prepack(weights, [USUAL_ROWS, layer.in_features])

    def forward(self, input: Tensor, *, gelu: bool = False) -> Tensor:
        if self._after_gelu:
            zero = ZERO_AFTER_GELU
            steps = (input.amax(dim=-1, keepdim=True) / (255 - zero)).clamp(min=-LOWEST_GELU / zero)
        else:
            zero = ZERO
            steps = (input.abs().amax(dim=-1, keepdim=True) / (255 - zero)).clamp(min=1e-20)
        # The cast cuts fractions off, so adding a half rounds.
        rounded = (input * steps.reciprocal()).add_(zero + 0.5).to(torch.uint8)
        output: Tensor = torch.ops.onednn.qlinear_pointwise(
            rounded, 1.0, zero, self._weights, self._weight_steps, self._weight_zeros,
            None, 1.0, 0, torch.float32, "none", [], "",
        )  # fmt: skip
        output.mul_(steps).add_(self._bias)
        return torch.ops.aten.gelu_(output) if gelu else output
