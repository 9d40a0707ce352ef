"""A guess at the shape that a run will train at, so that reading a folder can keep its pixels. It decides nothing."""

import numpy as np

from imgtui.engine.dataset.statistics import Statistics
from imgtui.engine.errors import InputError
from imgtui.engine.gpus import has_gpu
from imgtui.engine.images.decode import Shape
from imgtui.engine.recipes.defaults import draft_recipe
from imgtui.engine.recipes.settings import Settings


def expected_shape(settings: Settings, typical: Shape) -> Shape | None:
    """None where a guess would most likely be wrong."""
    gpu = has_gpu() if settings.device in (None, "all") else str(settings.device).startswith("cuda")
    # Neither the levels nor the counts bear on the shape.
    statistics = Statistics(typical, mean=[0.5] * typical.channels, std=[0.25] * typical.channels)
    try:
        recipe = draft_recipe(settings, statistics, np.array([100, 100]), gpu=gpu)
    except InputError:  # Starting the run reports it.
        return None
    # A backbone rounds other shapes to its patches.
    is_settled = not recipe.is_pretrained or recipe.shape.width == recipe.shape.height
    return recipe.shape if is_settled else None
