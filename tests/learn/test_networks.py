"""The layers that stand in for torch's own."""

import pytest
import torch
from torch.nn.functional import max_pool2d

from imgtui.engine.learn.networks import Pool, dropout


@pytest.mark.parametrize("height", [6, 7])
def test_quick_pooling_is_torchs(height):
    values = torch.randn(2, 3, height, 8)
    assert torch.equal(Pool(2, ceil_mode=True)(values), max_pool2d(values, 2, ceil_mode=True))


def test_dropout_drops_its_fraction_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(333, 301), 0.3)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)
