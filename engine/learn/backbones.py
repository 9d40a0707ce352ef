"""A timm network as a body: where it is cut for `--tune last`, and what is read out of it.

To offer another backbone by a short name, add a row to `recipes/catalog.py`.
"""

import copy
import functools
from collections.abc import Callable
from typing import Any

import torch
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn

from imgtui.engine.errors import InputError
from imgtui.engine.images.decode import Shape
from imgtui.engine.learn.cpu_layers import MAX_UNFUSED_PATCHES, Linear
from imgtui.engine.learn.networks import Body

BLOCKS_READ = 4
# The values of `Recipe.readout`: as `Transformer` reads, and as timm pools. Stored models depend on what each means.
CLASS_TOKEN, POOLED = "class token", "pooled"
# In a recipe without one, every vision transformer is read as if it had a class token.
UNRECORDED = ""


class Backbone(Body):
    """Any timm network. Its inner order is unknown, so its frozen part runs again for each batch."""

    # In a resumed run of format 1, a backbone learns this much more slowly than its head.
    lr_scale = 0.3
    readout = POOLED

    def __init__(self, net: Any) -> None:
        super().__init__()
        self.net = net

    def late(self, activations: Tensor) -> Tensor:
        return self.net(activations)  # type: ignore[no-any-return]

    def frozen_in_last(self) -> list[nn.Module]:
        layers = [layer for layer in self.net.modules() if not list(layer.children())]
        return layers[: _start_of_last_part(layers)]

    def tune(self, depth: str, example: Tensor) -> None:
        self.requires_grad_(depth != "head")
        if depth == "last":
            self.requires_grad_(False)
            frozen = {id(parameter) for module in self.frozen_in_last() for parameter in module.parameters()}
            parameters = list(self.parameters())
            last_frozen = max(index for index, parameter in enumerate(parameters) if id(parameter) in frozen)
            for parameter in parameters[last_frozen + 1 :]:
                parameter.requires_grad_(True)
        if depth != "head":
            # DistributedDataParallel waits for every gradient, also those that the features do not depend on.
            with torch.enable_grad():
                self.late(self.early(example)).sum().backward()
            for parameter in self.parameters():
                parameter.requires_grad_(parameter.grad is not None)
                parameter.grad = None


class Staged(Backbone):
    """A network that is a chain of stages, as most convolutional ones are."""

    caches_early = True

    def __init__(self, net: Any) -> None:
        super().__init__(net)
        self._stages: list[nn.Module] = []
        for name, child in net.named_children():
            if name in ("global_pool", "head"):
                break
            self._stages += list(child.children()) if name in ("stages", "blocks", "layers", "features") else [child]
        self._cut = _start_of_last_part(self._stages)

    def early(self, pictures: Tensor) -> Tensor:
        return _run_in_order(self._stages[: self._cut], pictures)

    def late(self, activations: Tensor) -> Tensor:
        return self.net.forward_head(_run_in_order(self._stages[self._cut :], activations))  # type: ignore[no-any-return]

    def frozen_in_last(self) -> list[nn.Module]:
        return self._stages[: self._cut]


class Transformer(Backbone):
    """The class token and the mean patch of each of the last blocks. Earlier ones keep texture that the last drops."""

    lr_scale = 0.05
    readout = CLASS_TOKEN
    # A mean over hundreds of patches drowns the one that shows a crack.
    pools_max = False
    caches_early = True

    def in_bfloat16(self) -> Callable[[Tensor], Tensor]:
        # Autocast would convert the weights again for each batch, and the tokens in each block.
        half = copy.deepcopy(self).bfloat16()
        if next(half.parameters()).is_cpu:
            half.adapt_to_cpu_bfloat16()
        return lambda pictures: half.late(half.early(pictures.bfloat16())).float()

    def adapt_to_cpu_bfloat16(self) -> None:
        if self.net.patch_embed.num_patches <= MAX_UNFUSED_PATCHES:
            for layer in self.modules():
                if hasattr(layer, "fused_attn"):
                    layer.fused_attn = False  # type: ignore[assignment]

    def early(self, pictures: Tensor) -> Tensor:
        (outputs,) = self.net.forward_intermediates(
            pictures,
            indices=[len(self.net.blocks) - BLOCKS_READ - 1],
            return_prefix_tokens=self.net.num_prefix_tokens > 0,
            stop_early=True,
            output_fmt="NLC",
            intermediates_only=True,
        )
        if not self.net.num_prefix_tokens:
            return outputs  # type: ignore[no-any-return]
        patches, prefix_tokens = outputs
        return torch.cat([prefix_tokens, patches], dim=1)

    def late(self, activations: Tensor) -> Tensor:
        read = []
        for block in self.net.blocks[-BLOCKS_READ:]:
            activations = block(activations)
            tokens = self.net.norm(activations)
            patches = tokens[:, self.net.num_prefix_tokens :]
            read += [tokens[:, 0], patches.mean(dim=1)]
            if self.pools_max:
                read.append(patches.amax(dim=1))
        return torch.cat(read, dim=1)

    def frozen_in_last(self) -> list[nn.Module]:
        return [self.net.patch_embed, self.net.norm_pre, *self.net.blocks[:-BLOCKS_READ]]


class PooledTransformer(Transformer):
    """timm's own features, for a transformer whose class token is missing or is not what it was trained to give."""

    readout = POOLED

    def late(self, activations: Tensor) -> Tensor:
        tokens = self.net.norm(_run_in_order(list(self.net.blocks[-BLOCKS_READ:]), activations))
        features: Tensor = self.net.forward_head(tokens, pre_logits=True)
        is_pooled = features.ndim == 2
        return features if is_pooled else features[:, self.net.num_prefix_tokens :].mean(dim=1)


def as_body(net: Any, shape: Shape, depth: str, readout: str | None = None, pooling: str = "mean") -> Backbone:
    """`readout` is that of a completed recipe. Without one, the network is read in the way that suits it."""
    if readout not in (None, UNRECORDED, CLASS_TOKEN, POOLED):
        raise InputError(f"This model's features are read in a way that is unknown here ({readout}). Upgrade imgtui.")
    example = torch.rand(2, 3, shape.height, shape.width, generator=torch.Generator().manual_seed(0))
    net.eval()
    # Stored runs without a readout have not trained these biases, and must keep the same set of trained tensors.
    _stop_caching_attention_biases(net, trainable=readout != UNRECORDED)
    for name, layer in list(net.named_modules()):
        if type(layer) is nn.Linear:
            net.set_submodule(name, Linear.like(layer))
    with torch.no_grad():
        body = _transformer(net, readout) if isinstance(net, VisionTransformer) else _staged_if_possible(net, example)
        if type(body) is Transformer:
            body.pools_max = pooling == "max"
        body.features = body.late(body.early(example)).shape[1]
    body.tune(depth, example)
    return body


def _transformer(net: Any, readout: str | None) -> Transformer:
    if readout is None:
        gives_class_token = net.has_class_token and net.attn_pool is None and isinstance(net.fc_norm, nn.Identity)
        readout = CLASS_TOKEN if gives_class_token else POOLED
    return PooledTransformer(net) if readout == POOLED else Transformer(net)


def _stop_caching_attention_biases(net: Any, *, trainable: bool) -> None:
    """In eval mode, older timms keep the biases of the first pass through TinyViT, LeViT and their kin.

    A backbone is always in eval mode, so weights that are loaded or learned after that pass would be ignored.
    """
    for layer in net.modules():
        if hasattr(layer, "attention_bias_cache"):
            layer.get_attention_biases = functools.partial(_attention_biases, layer, trainable)


def _attention_biases(layer: Any, trainable: bool, device: torch.device) -> Tensor:
    biases: Tensor = layer.attention_biases[:, layer.attention_bias_idxs]
    return biases if trainable else biases.detach()


def _staged_if_possible(net: Any, example: Tensor) -> Backbone:
    expected = net(example)
    try:
        staged = Staged(net)
        if torch.allclose(staged.late(staged.early(example)), expected, atol=1e-5):
            return staged
    except Exception:  # Its children, called in order, are not its forward pass.
        pass
    return Backbone(net)


def _start_of_last_part(stages: list[nn.Module]) -> int:
    """The last part is as few stages as hold a third of the parameters."""
    sizes = [sum(parameter.numel() for parameter in stage.parameters()) for stage in stages]
    starts = [start for start in range(1, len(sizes) + 1) if 3 * sum(sizes[start:]) >= sum(sizes)]
    return max(starts, default=1)


def _run_in_order(stages: list[nn.Module], activations: Tensor) -> Tensor:
    for stage in stages:
        activations = stage(activations)
    return activations
