"""Our own form of the default backbone, against timm's."""

import pytest
import timm
import torch
from timm.layers import resample_abs_pos_embed

from imgtui.engine.images.decode import Shape
from imgtui.engine.learn.cpu_layers import HAS_ONEDNN, Linear
from imgtui.engine.learn.frozen_dinov2 import CONFIG, FrozenDinov2, for_shape
from imgtui.engine.learn.int8 import Int8Linear
from imgtui.engine.recipes.catalog import DINOV2

SHAPE = Shape(56, 42, 3)


@pytest.fixture(scope="module")
def timms_network():
    """timm starts layer scales, biases and special tokens near zero, where a mistake would hardly show."""
    torch.manual_seed(0)
    net = timm.create_model(DINOV2, img_size=(SHAPE.height, SHAPE.width)).eval().requires_grad_(False)
    for name, parameter in net.named_parameters():
        if name.endswith(("gamma", "_token", "pos_embed", "bias")):
            parameter.normal_(std=0.5)
    net.blocks[-1].attn.qkv.weight.mul_(5)  # So that attention is far from even.
    return net


def by_timms_blocks(net, pictures):
    tokens, read = net._pos_embed(net.patch_embed(pictures)), []
    for number, block in enumerate(net.blocks, 1):
        tokens = block(tokens)
        if number >= 9:
            read.append(net.norm(tokens)[:, 0])
        if number in (9, 10, 11):
            read.append(net.norm(tokens)[:, 1:].mean(dim=1))
    return torch.cat(read, dim=1)


def test_its_features_are_timms_without_the_last_blocks_patches(timms_network):
    pictures = torch.randn(2, 3, SHAPE.height, SHAPE.width)
    expected = by_timms_blocks(timms_network, pictures)
    body = FrozenDinov2(SHAPE, timms_network.state_dict())
    assert expected.shape == (2, body.features)
    torch.testing.assert_close(body.late(pictures), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(body.late(pictures.clone().requires_grad_()), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(body.in_bfloat16()(pictures), expected, atol=0.2, rtol=0)


def test_positions_are_resampled_as_timm_does():
    positions = torch.randn(1, 1 + 37 * 37, 384)
    expected = resample_abs_pos_embed(positions, new_size=[3, 4])
    torch.testing.assert_close(for_shape({"pos_embed": positions}, SHAPE)["pos_embed"], expected)


def test_its_configuration_is_timms():
    theirs = timm.models.get_pretrained_cfg(DINOV2)
    assert vars(CONFIG) == {name: getattr(theirs, name) for name in vars(CONFIG)}


@pytest.mark.parametrize("shape", [(1, 8), (5, 8), (2, 1, 8), (2, 3, 8), (2, 3, 4, 8)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@torch.inference_mode()
def test_a_frozen_linear_layer_gives_torchs_answers(shape, dtype):
    theirs, inputs = torch.nn.Linear(8, 4, dtype=dtype).requires_grad_(False), torch.randn(shape, dtype=dtype)
    torch.testing.assert_close(Linear.like(theirs)(inputs), theirs(inputs), atol=0.02, rtol=0)
    expected = torch.nn.functional.gelu(theirs(inputs))
    torch.testing.assert_close(Linear.like(theirs)(inputs, gelu=True), expected, atol=0.02, rtol=0)


@pytest.mark.skipif(not HAS_ONEDNN, reason="needs oneDNN")
@pytest.mark.parametrize("after_gelu", [False, True])
@torch.no_grad()
def test_int8_is_close_for_tokens_of_any_size_and_at_the_extremes(after_gelu):
    torch.manual_seed(0)
    layer = torch.nn.Linear(64, 16)
    layer.weight[0] = 1  # With the last token, that gives the largest products that there are.
    tokens = torch.cat([torch.randn(3, 64) * torch.tensor([[0], [1], [1000]]), torch.full((1, 64), 50.0)])
    if after_gelu:
        tokens = torch.nn.functional.gelu(tokens)
    expected = layer(tokens)
    errors = (Int8Linear(layer, after_gelu=after_gelu)(tokens) - expected).norm(dim=1) / expected.norm(dim=1)
    assert errors.max() < 0.03


@pytest.mark.skipif(not HAS_ONEDNN, reason="needs oneDNN")
def test_features_in_int8_are_close_and_do_not_depend_on_the_batch(timms_network):
    body = FrozenDinov2(SHAPE, timms_network.state_dict())
    pictures, quantised = torch.randn(3, 3, SHAPE.height, SHAPE.width), body.in_int8()
    exact, rough = body.late(pictures), quantised(pictures)
    assert 0 < (rough - exact).norm() < 0.05 * exact.norm()
    assert torch.equal(quantised(pictures * torch.tensor([1, 9, 0]).view(3, 1, 1, 1))[0], rough[0])
