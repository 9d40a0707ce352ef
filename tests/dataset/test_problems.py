"""What is wrong with a file or a class is named."""

import io
import struct
import zlib

import pytest
from driving import problems, train_small
from pictures import draw_classes, make_classes, save, scene
from PIL import Image

from imgtui import engine


def test_tiny_and_empty_classes_get_a_note(tmp_path):
    dataset = engine.inspect(make_classes(tmp_path / "d", {"none": 0, "one": 1, "two": 2, "three": 3, "many": 20}))
    assert dataset.counts["train"] == {"many": 13, "one": 1, "three": 2, "two": 2}
    assert set(problems(dataset)) == {"empty_class", "tiny_class", "missing_class", "imbalance"}


def test_blank_pictures_are_flagged_and_kept(data):
    save(Image.new("RGB", (32, 32)), data / "ant/black.png")
    dataset = engine.inspect(data)
    assert len(dataset.manifest) == 91
    assert problems(dataset)["blank"].paths == ["ant/black.png"]


def test_pictures_that_are_all_but_black_are_flagged(tmp_path):
    def nearly_black(random):
        return random.integers(1, 3, (16, 16, 3))

    root = draw_classes(tmp_path / "d", {"a": nearly_black, "b": nearly_black}, 20)
    assert "12 bits in 16" in problems(engine.inspect(root))["dark"].message


def test_unreadable_files_are_left_out_and_named(data):
    buffer = io.BytesIO()
    scene(0, (300, 300)).save(buffer, "JPEG")
    jpeg = buffer.getvalue()
    broken = {"ant/empty.png": b"", "ant/half.jpg": jpeg[: len(jpeg) // 2], "ant/page.jpg": b"<html>404</html>"}
    for path, content in broken.items():
        (data / path).write_bytes(content)
    for cache in ("cold", "warm"):
        named = [path for problem in engine.inspect(data).problems for path in problem.paths]
        assert sorted(named) == list(broken), cache
    left_out = train_small(data).run.record.left_out
    assert sum(problem["count"] for problem in left_out) == 3


@pytest.mark.parametrize("width", [16_000, 100_000])
def test_a_picture_past_the_limit_is_refused_by_its_header(data, width):
    size, header, checksum = slice(16, 24), slice(12, 29), slice(29, 33)
    png = bytearray((data / "ant/000.png").read_bytes())
    png[size] = struct.pack(">II", width, width)
    png[checksum] = struct.pack(">I", zlib.crc32(png[header]))
    (data / "ant/huge.png").write_bytes(png)
    problem = problems(engine.inspect(data))["unreadable"]
    assert problem.paths == ["ant/huge.png"]
    assert "250 megapixels" in problem.message
