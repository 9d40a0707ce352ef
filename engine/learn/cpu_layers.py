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


class Linear(nn.Linear):
    @classmethod
    def like(cls, layer: nn.Linear) -> "Linear":
        """With the same tensors."""
        ours = cls(layer.in_features, layer.out_features, device="meta")
        ours.weight, ours.bias = layer.weight, layer.bias
        return ours.train(layer.training)

    def forward(self, input: Tensor, *, gelu: bool = False) -> Tensor:
        return linear(input, self.weight, self.bias, gelu=gelu)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None, *, gelu: bool = False) -> Tensor:
    """torch gives this to MKL, which is slow on AMD. Without gradients it runs in oneDNN, as a 1×1 convolution."""
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else weight.dtype
    needs_gradient = input.requires_grad or weight.requires_grad
    if needs_gradient or not input.is_cpu or not _onednn_takes(dtype) or torch.compiler.is_exporting():
        output = nn.functional.linear(input, weight, bias)
        return nn.functional.gelu(output) if gelu else output
    rows = input.to(dtype).reshape(len(input) if input.ndim > 2 else 1, -1, 1, input.shape[-1]).permute(0, 3, 1, 2)
    filters, biases = weight.to(dtype)[:, :, None, None], None if bias is None else bias.detach().to(dtype)
    padding, stride, dilation, groups = [0, 0], [1, 1], [1, 1], 1
    activation: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")
    output = torch.ops.mkldnn._convolution_pointwise(
        rows, filters, biases, padding, stride, dilation, groups, *activation
    )
    return output.permute(0, 2, 3, 1).reshape(*input.shape[:-1], len(weight))  # type: ignore[no-any-return]


def _onednn_takes(dtype: torch.dtype) -> bool:
    if dtype == torch.bfloat16:
        return HAS_ONEDNN and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return HAS_ONEDNN and dtype == torch.float32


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
