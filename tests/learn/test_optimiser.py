"""Our optimiser against torch's."""

import math

import torch

from imgtui.engine.learn.optimiser import Optimiser, ParameterGroup

LR = 0.1


def test_the_optimiser_is_adam():
    ours = torch.ones(5, requires_grad=True)
    theirs = torch.ones(5, requires_grad=True)
    optimiser = Optimiser([ParameterGroup([ours])])
    adam = torch.optim.Adam([theirs], LR)
    for step in range(5):
        ours.grad = torch.arange(5.0) - step
        theirs.grad = torch.arange(5.0) - step
        optimiser.step(LR)
        adam.step()
    assert torch.allclose(ours, theirs)


def test_under_a_grad_scaler_it_steps_and_skips_overflowed_steps_as_adam_does():
    """It relies on attributes that GradScaler sets on an optimiser, which torch does not document."""
    ours = torch.ones(5, requires_grad=True)
    theirs = torch.ones(5, requires_grad=True)
    optimiser = Optimiser([ParameterGroup([ours])])
    adam = torch.optim.Adam([theirs], LR)
    # Adam is blind to a constant scale, so the scale has to change for a missing division to show.
    our_scaler = torch.GradScaler("cpu", growth_interval=2)
    their_scaler = torch.GradScaler("cpu", growth_interval=2)

    # The loss is multiplied by each factor in turn. All but 1 overflow, and 1e36 does so only once it is scaled.
    for step, factor in enumerate([math.inf, 1, 1, 1, 1e36, 1, math.nan, math.inf, 1, 1, 1]):
        before = ours.detach().clone()
        target = torch.arange(5.0) - step - 0.5

        optimiser.zero_grad()
        our_scaler.scale(factor * (ours - target).square().sum()).backward()
        our_scaler.step(optimiser, LR)
        our_scaler.update()

        adam.zero_grad()
        their_scaler.scale(factor * (theirs - target).square().sum()).backward()
        their_scaler.step(adam)
        their_scaler.update()

        skipped = torch.equal(ours, before)
        assert skipped == (factor != 1), step
        assert torch.allclose(ours, theirs, atol=1e-6), step
        assert our_scaler.get_scale() == their_scaler.get_scale(), step
