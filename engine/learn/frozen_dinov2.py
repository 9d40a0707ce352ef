"""The default backbone: DINOv2-small, frozen, in a form that does less.

In its last block only the class token goes on, which saves a twelfth of the arithmetic. And it is built without
timm, whose import takes longer than torch's own. Its tensors have timm's names.
"""

import copy
import math
from collections.abc import Callable
from types import SimpleNamespace

import torch
from torch import Tensor, nn
from torch.nn import functional

from imgtui.engine.images.decode import Shape
from imgtui.engine.learn.cpu_layers import HAS_ONEDNN, MAX_UNFUSED_PATCHES, Linear
from imgtui.engine.learn.int8 import Int8Linear
from imgtui.engine.learn.networks import Body
from imgtui.engine.learn.tensors import Tensors
from imgtui.engine.recipes.catalog import DINOV2

# What timm's configuration says of it.
CONFIG = SimpleNamespace(
    hf_hub_id=f"timm/{DINOV2}",
    hf_hub_filename=None,
    mean=(0.485, 0.456, 0.406),
    std=(0.229, 0.224, 0.225),
    license="apache-2.0",
)
WIDTH, HEADS, BLOCKS, PATCH = 384, 6, 12, 14
BLOCKS_READ = 4
ATTENTION_SCALE = (WIDTH // HEADS) ** -0.5


class FrozenDinov2(Body):
    """The class token of each of the last four blocks, and the mean patch of all those but the last."""

    features = (2 * BLOCKS_READ - 1) * WIDTH
    takes_int8 = HAS_ONEDNN

    def __init__(self, shape: Shape, weights: Tensors | None) -> None:
        """Without `weights`, they are yet to be loaded."""
        super().__init__()
        with torch.device("meta"):
            self.net = _Network(patches=(shape.height // PATCH) * (shape.width // PATCH))
        if weights is None:
            weights = {name: torch.zeros(tensor.shape) for name, tensor in self.net.state_dict().items()}
        self.net.load_state_dict(weights, assign=True)
        self.requires_grad_(False)

    def in_bfloat16(self) -> Callable[[Tensor], Tensor]:
        half = copy.deepcopy(self).bfloat16()
        return lambda pictures: half.late(pictures.bfloat16()).float()

    def in_int8(self) -> Callable[[Tensor], Tensor]:
        quantised = copy.deepcopy(self)
        for block in list(quantised.net.blocks)[:-1]:
            for name, layer in list(block.named_modules()):
                if isinstance(layer, Linear):
                    block.set_submodule(name, Int8Linear(layer, after_gelu=name == "mlp.fc2"))
        return quantised.late

    def late(self, activations: Tensor) -> Tensor:
        net, blocks = self.net, list(self.net.blocks)
        patches = net.patch_embed["proj"](activations).flatten(2).transpose(1, 2)
        tokens = torch.cat([net.cls_token.expand(patches.shape[0], -1, -1), patches], dim=1) + net.pos_embed
        for block in blocks[:-BLOCKS_READ]:
            tokens = block(tokens)
        read = []
        for block in blocks[-BLOCKS_READ:-1]:
            tokens = block(tokens)
            normalised = net.norm(tokens)
            read += [normalised[:, :1], normalised[:, 1:].mean(dim=1, keepdim=True)]
        read.append(net.norm(blocks[-1](tokens, class_token_only=True)))
        return torch.cat(read, dim=1).flatten(1)


def for_shape(published: Tensors, shape: Shape) -> Tensors:
    """The published weights, with their grid of positions resampled to the picture's patches."""
    of_class_token, of_patches = published["pos_embed"][:, :1], published["pos_embed"][:, 1:]
    side = math.isqrt(of_patches.shape[1])
    grid = of_patches.transpose(1, 2).unflatten(2, (side, side))
    grid = functional.interpolate(grid, (shape.height // PATCH, shape.width // PATCH), mode="bicubic", antialias=True)
    return published | {"pos_embed": torch.cat([of_class_token, grid.flatten(2).transpose(1, 2)], dim=1)}


class _Network(nn.Module):
    def __init__(self, patches: int) -> None:
        super().__init__()
        self.cls_token = nn.Parameter(torch.empty(1, 1, WIDTH))
        self.pos_embed = nn.Parameter(torch.empty(1, 1 + patches, WIDTH))
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, WIDTH, PATCH, stride=PATCH)})
        self.blocks = nn.ModuleList(_Block() for _ in range(BLOCKS))
        self.norm = _layer_norm()


class _Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.norm1, self.attn, self.ls1 = _layer_norm(), _Attention(), _LayerScale()
        self.mlp = nn.ModuleDict({"fc1": Linear(WIDTH, 4 * WIDTH), "fc2": Linear(4 * WIDTH, WIDTH)})
        self.norm2, self.ls2 = _layer_norm(), _LayerScale()

    def forward(self, tokens: Tensor, *, class_token_only: bool = False) -> Tensor:
        if class_token_only:
            tokens, attended = tokens[:, :1], self.attn.of_first_token(self.norm1(tokens))
        else:
            attended = self.attn(self.norm1(tokens))
        tokens = torch.addcmul(tokens, attended, self.ls1.gamma)
        hidden = self.mlp["fc1"](self.norm2(tokens), gelu=True)
        return torch.addcmul(tokens, self.mlp["fc2"](hidden), self.ls2.gamma)


class _LayerScale(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gamma = nn.Parameter(torch.empty(WIDTH))


class _Attention(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.qkv, self.proj = Linear(WIDTH, 3 * WIDTH), Linear(WIDTH, WIDTH)
        # The name is timm's, and an export turns it off.
        self.fused_attn = True
        # (heads, width): 1 where a channel belongs to a head.
        self.head_mask: Tensor
        mask = torch.eye(HEADS, device="cpu").repeat_interleave(WIDTH // HEADS, dim=1)
        self.register_buffer("head_mask", mask, persistent=False)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4).unbind()
        patches = tokens.shape[1] - 1
        plain_is_quicker = tokens.is_cpu and tokens.dtype == torch.bfloat16 and patches <= MAX_UNFUSED_PATCHES
        if self.fused_attn and not plain_is_quicker:
            mixed = functional.scaled_dot_product_attention(query, key, value)
        else:
            mixed = (query * ATTENTION_SCALE @ key.transpose(2, 3)).softmax(dim=-1) @ value
        projected: Tensor = self.proj(mixed.transpose(1, 2).flatten(2))
        return projected

    def of_first_token(self, tokens: Tensor) -> Tensor:
        """With one query, the keys' weights can be applied to it, and the values' weights after the tokens are mixed.

        That makes one product for each head in place of one for each token. The keys' bias cancels in the softmax.
        """
        if torch.compiler.is_exporting():  # OpenCV 4 cannot take the weights apart.
            return self.forward(tokens)[:, :1]
        query_weight, key_weight, value_weight = self.qkv.weight.chunk(3)
        query_bias, _, value_bias = self.qkv.bias.chunk(3)
        query_by_head = functional.linear(tokens[:, :1], query_weight, query_bias) * self.head_mask
        scores = query_by_head @ key_weight @ tokens.transpose(1, 2) * ATTENTION_SCALE
        value_by_head = functional.linear(scores.softmax(dim=-1) @ tokens, value_weight, value_bias) * self.head_mask
        projected: Tensor = self.proj(value_by_head.sum(dim=1, keepdim=True))
        return projected


def _layer_norm() -> nn.LayerNorm:
    return nn.LayerNorm(WIDTH, eps=1e-6)
