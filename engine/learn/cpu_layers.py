"""Layers that do what torch's own do, by a way that is quicker on a CPU."""

import math
import platform
from typing import Any

import torch
from torch import Tensor, nn

# Up to this many values in a batch's patches, one matrix product is as quick as oneDNN's own weight gradient.
MAX_PATCH_VALUES = 2**21
# A CPU's fused attention gains nothing from bfloat16, and two plain products take half its time. But they take memory
# by the square of the patches.
MAX_UNFUSED_PATCHES = 256
HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
# oneDNN lays a linear layer's weights out for about this many rows of input.
USUAL_ROWS = 2048


class Linear(nn.Linear):
    """torch gives a linear layer to MKL, which is slow on AMD. A frozen one goes to oneDNN, which is not."""

    # The weights in oneDNN's layout, and what they were made from.
    _packed: tuple[tuple[int, int, torch.dtype], Tensor] | None = None

    @classmethod
    def like(cls, linear: nn.Linear) -> "Linear":
        """With the same tensors."""
        layer = cls(linear.in_features, linear.out_features, device="meta")
        layer.weight, layer.bias = linear.weight, linear.bias
        return layer.train(linear.training)

    def forward(self, input: Tensor, *, gelu: bool = False) -> Tensor:
        if not _suits_onednn(input, self.weight):
            output = super().forward(input)
            return nn.functional.gelu(output) if gelu else output
        dtype = _dtype_of_products(self.weight)
        # torch counts no changes to what a caller has made under `inference_mode`.
        changes = 0 if self.weight.is_inference() else self.weight._version
        source = (self.weight.data_ptr(), changes, dtype)
        if not self._packed or self._packed[0] != source:
            self._packed = source, torch.ops.mkldnn._reorder_linear_weight(self.weight.to(dtype), USUAL_ROWS)
        bias = None if self.bias is None else self.bias.detach().to(dtype)
        activation, approximation = ("gelu", "none") if gelu else ("none", "")
        return torch.ops.mkldnn._linear_pointwise(  # type: ignore[no-any-return]
            input.to(dtype), self._packed[1], bias, activation, [], approximation
        )

    def __getstate__(self) -> dict[str, Any]:
        """oneDNN's tensors cannot be copied."""
        return self.__dict__ | {"_packed": None}


def dot_products(rows: Tensor, others: Tensor) -> Tensor:
    """`rows @ others.T`, by oneDNN where it can be."""
    if not _suits_onednn(rows, others):
        return rows @ others.T
    return torch.ops.mkldnn._linear_pointwise(rows, others, None, "none", [], "")  # type: ignore[no-any-return]


def _suits_onednn(input: Tensor, weight: Tensor) -> bool:
    needs_gradient = input.requires_grad or weight.requires_grad
    if not HAS_ONEDNN or not input.is_cpu or needs_gradient or torch.compiler.is_exporting():
        return False
    dtype = _dtype_of_products(weight)
    return dtype == torch.float32 or (dtype == torch.bfloat16 and torch.ops.mkldnn._is_mkldnn_bf16_supported())


def _dtype_of_products(weight: Tensor) -> torch.dtype:
    return torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype


class Pool(nn.MaxPool2d):
    """torch's pooling on a CPU also finds where each maximum lies, which only a backward pass needs."""

    def forward(self, input: Tensor) -> Tensor:
        halves_evenly = self.kernel_size in (2, (2, 2)) and input.shape[2] % 2 == 0 and input.shape[3] % 2 == 0
        if input.requires_grad or not halves_evenly or not input.is_cpu or torch.compiler.is_exporting():
            return super().forward(input)  # type: ignore[no-any-return]
        rows = torch.maximum(input[:, :, ::2], input[:, :, 1::2])
        return torch.maximum(rows[..., ::2], rows[..., 1::2])


def dropout(values: Tensor, share: float) -> Tensor:
    """On a CPU torch draws one number at a time, a tenth of a small step. Here each draw decides for four values."""
    if not values.is_cpu:
        return nn.functional.dropout(values, share)
    draws = torch.empty(math.ceil(values.numel() / 4), dtype=torch.int64).random_(-(2**63), None).view(torch.int16)
    kept = draws[: values.numel()].view(values.shape) >= round(2**16 * share) - 2**15
    return values * kept.to(values.dtype).div_(1 - share)


class Convolution(nn.Conv2d):
    """3×3 and padded. oneDNN's weight gradient spins at a barrier, for a whole time slice if a thread has no core."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__(channels, width, 3, padding=1, bias=False)

    def forward(self, input: Tensor) -> Tensor:
        is_small = input.is_cpu and input.dtype == torch.bfloat16 and 9 * input.numel() <= MAX_PATCH_VALUES
        if is_small and input.requires_grad:
            return _SmallConvolution.apply(input, self.weight.bfloat16())  # type: ignore[no-any-return]
        return super().forward(input)


class _SmallConvolution(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(input, weight)
        return nn.functional.conv2d(input, weight, padding=1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        input, weight = context.saved_tensors
        ones, only_the_input = [1, 1], [True, False, False]
        input_gradient, _, _ = torch.ops.aten.convolution_backward(
            gradient, input, weight, None, ones, ones, ones, False, [0, 0], 1, only_the_input
        )
        images, channels, height, width = input.shape
        padded = nn.functional.pad(input.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).contiguous()
        image, row, column, _ = padded.stride()
        # In channels-last memory, each row of a patch is one run of values.
        patches = padded.as_strided((images, height, width, 3, 3 * channels), (image, row, column, row, 1))
        weight_gradient = gradient.permute(0, 2, 3, 1).reshape(-1, len(weight)).T @ patches.reshape(-1, 9 * channels)
        return input_gradient, weight_gradient.view(len(weight), 3, 3, channels).permute(0, 3, 1, 2)
