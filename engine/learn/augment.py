"""Augmenting a whole batch on its device, each image by its own draw. torchvision's transforms draw once a batch."""

import math

import torch
from torch import Tensor

from imgtui.engine.learn.networks import to_float
from imgtui.engine.recipes.recipe import Augmentation

# The columns of a draw, each uniform in -1..1.
DRAWS = 8
FLIP, TURN, ACROSS, DOWN, SHRINK, BRIGHTNESS, CONTRAST, SATURATION = range(DRAWS)
COLOUR_STRENGTH = 0.2


def random_draws(images: int, device: torch.device) -> Tensor:
    return torch.rand(images, DRAWS, device=device) * 2 - 1


def augment(pixels: Tensor, draws: Tensor, augmentation: Augmentation) -> Tensor:
    """From decoded bytes to pictures in 0..1."""
    mirror = torch.where(draws[:, FLIP] < 0, -1.0, 1.0) if augmentation.flip else torch.ones_like(draws[:, FLIP])
    if augmentation.rotate or augmentation.shift or augmentation.shrink:
        pictures = _warp(to_float(pixels), draws, mirror, augmentation)
    else:
        pictures = to_float(_shift_by_pixels(pixels, draws, mirror, augmentation.pixel_shift))
    return _recolour(pictures, draws) if augmentation.colour else pictures


def _shift_by_pixels(pixels: Tensor, draws: Tensor, mirror: Tensor, most: int) -> Tensor:
    images, height, width, _ = pixels.shape
    steps = (draws[:, ACROSS : DOWN + 1] * (most + 0.499)).round().long()
    rows = (torch.arange(height, device=pixels.device) + steps[:, 1:]).clamp(0, height - 1)
    columns = (torch.arange(width, device=pixels.device) + steps[:, :1]).clamp(0, width - 1)
    columns = torch.where(mirror[:, None] < 0, width - 1 - columns, columns)
    each_image = torch.arange(images, device=pixels.device)
    return pixels[each_image[:, None, None], rows[:, :, None], columns[:, None, :]]


def _warp(pictures: Tensor, draws: Tensor, mirror: Tensor, augmentation: Augmentation) -> Tensor:
    images, _, height, width = pictures.shape
    angle = draws[:, TURN] * math.radians(augmentation.rotate)
    zoom = 1 + augmentation.shrink * (draws[:, SHRINK] + 1) / 2
    cos, sin = angle.cos() * zoom, angle.sin() * zoom
    # A picture that is zoomed out may move by the room that this leaves, and so stays whole.
    max_shift = 2 * augmentation.shift + zoom - 1
    across, down = draws[:, ACROSS] * max_shift, draws[:, DOWN] * max_shift
    # Each image's affine matrix, column by column.
    entries = [cos * mirror, sin * mirror * (width / height), -sin * (height / width), cos, across, down]
    matrices = torch.stack(entries, dim=1).view(images, 3, 2).transpose(1, 2)
    ys, xs = (torch.linspace(1 / side - 1, 1 - 1 / side, side, device=pictures.device) for side in (height, width))
    points = torch.stack([xs.expand(height, width), ys[:, None].expand(height, width), xs.new_ones(height, width)])
    # One product for the whole batch, where affine_grid makes one for each image.
    grid = matrices.reshape(-1, 3) @ points.flatten(1)
    grid = grid.view(images, 2, height, width).permute(0, 2, 3, 1)
    # Edges repeat, as with border padding, which MPS lacks. The reference recipe fills with black.
    if not augmentation.shift:
        grid = torch.stack([grid[..., 0].clamp(xs[0], xs[-1]), grid[..., 1].clamp(ys[0], ys[-1])], dim=3)
    warped = torch.nn.functional.grid_sample(pictures, grid, align_corners=False)
    return warped.contiguous(memory_format=torch.channels_last)


def _in_gray(pictures: Tensor) -> Tensor:
    if pictures.shape[1] == 1:
        return pictures
    red, green, blue = pictures.chunk(3, dim=1)
    return red.mul(0.2989).add_(green, alpha=0.587).add_(blue, alpha=0.114)


def _recolour(pictures: Tensor, draws: Tensor) -> Tensor:
    brightness, contrast, saturation = (1 + COLOUR_STRENGTH * draws[:, BRIGHTNESS:, None, None, None]).unbind(1)
    gray = _in_gray(pictures)
    pictures = torch.lerp(gray, pictures, saturation)
    pictures = torch.lerp(gray.mean(dim=(2, 3), keepdim=True), pictures, contrast)
    return (pictures * brightness).clamp(0, 1)
