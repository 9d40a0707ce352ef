"""The mean, the standard deviation and the shape come from the training images alone."""

from driving import paths_in
from pictures import save, scene

from imgtui import engine


def test_held_out_images_change_neither_the_statistics_nor_the_shape(standin_copy):
    before = engine.inspect(standin_copy)
    for path in paths_in(before, "val") + paths_in(before, "test"):
        save(scene(path, (50, 40)), standin_copy / path)
    assert engine.inspect(standin_copy).statistics == before.statistics
    save(scene(1, (28, 28), channels=1), standin_copy / paths_in(before, "train")[0])
    assert engine.inspect(standin_copy).statistics.mean != before.statistics.mean
