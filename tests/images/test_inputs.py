"""Pictures that a program hands to `predict`."""

from pictures import save, scene
from PIL import Image

from imgtui.engine.images.inputs import file_of_unloaded


def test_an_opened_image_stands_for_its_file_until_pillow_loads_it(tmp_path):
    path = save(scene(0), tmp_path / "x.jpg")
    with Image.open(path) as image:
        assert file_of_unloaded(image) == str(path)
        image.putpixel((0, 0), (255, 0, 0))
        assert file_of_unloaded(image) is None
    assert file_of_unloaded(scene(0)) is None
