"""Files that are not read, or not in full, are named."""

import imagecodecs
import numpy as np
import pytest
from PIL import Image

from imgtui.engine.dataset.file_problems import file_problems
from imgtui.engine.images.metadata import read_metadata
from imgtui.engine.images.walk import Skipped

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 12345\n"


def problems_of(folder, contents, skipped=None):
    for name, content in contents.items():
        (folder / name).write_bytes(content)
    scan = read_metadata([str(folder / name) for name in contents])
    return file_problems(list(contents), scan.metadata, scan.errors, skipped or Skipped())


def noise(bands, dtype="u1"):
    return np.random.default_rng(0).integers(0, 256, (6, 9, bands)).astype(dtype)


def tiff(values, **options):
    defaults = {"photometric": "rgb", "planarconfig": "contig", "extrasample": "unspecified"}
    return imagecodecs.tiff_encode(values, **defaults | options)


def test_pointers_ask_for_git_lfs_pull_and_other_files_keep_their_cause(tmp_path):
    skipped = Skipped(repeated=["link"], unsupported=["x.cr2"])
    pointers, broken, *others = problems_of(tmp_path, {"a.jpg": POINTER, "b.png": POINTER, "c.png": b"text"}, skipped)
    assert "git lfs pull" in pointers.message
    assert "Replace" not in pointers.message
    assert (pointers.paths, pointers.left_out) == (["a.jpg", "b.png"], 2)
    assert "(not an image)" in broken.message
    assert [problem.kind for problem in others] == ["unsupported", "repeated_link"]


@pytest.mark.parametrize("compression", [None, "deflate"])
@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("photometric", ["minisblack", "rgb"])
@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
@pytest.mark.parametrize("bands", [4, 13])
def test_many_bands_are_one_problem(tmp_path, capfd, caplog, bands, dtype, photometric, planar, compression):
    values = noise(bands, dtype) if planar == "contig" else np.moveaxis(noise(bands, dtype), 2, 0).copy()
    content = tiff(values, photometric=photometric, planarconfig=planar, compression=compression)
    (problem,) = problems_of(tmp_path, {"a.tif": content, "b.tif": content})
    assert (problem.kind, problem.paths, problem.left_out) == ("partly_read", ["a.tif", "b.tif"], 0)
    assert problem.message.startswith(f"2 files with {bands} bands")
    assert not capfd.readouterr().err
    assert not caplog.records


def test_bands_pages_and_bits_share_one_problem(tmp_path):
    page = Image.fromarray(noise(3))
    page.save(tmp_path / "pages.tif", save_all=True, append_images=[page])
    contents = {
        "bands.tif": tiff(noise(13, "u2"), photometric="minisblack"),
        "infrared.tif": tiff(noise(4), extrasample="unassalpha"),
        "pages.tif": (tmp_path / "pages.tif").read_bytes(),
        "bits.png": imagecodecs.png_encode(noise(4, "u2")),
    }
    (problem,) = problems_of(tmp_path, contents)
    assert problem.paths == list(contents)
    for words in ("13 bands: only the first 3", "as transparency", "only the first page", "only the top 8 bits"):
        assert words in problem.message


def test_files_that_are_read_in_full_are_no_problem(tmp_path):
    cut_out = noise(4)
    cut_out[..., 3] = np.where(cut_out[..., 3] > 100, 255, 0)
    whole = tiff(noise(3), extrasample=None)
    overview = tiff(noise(3)[::2, ::2].copy(), extrasample=None, subfiletype=1, appendto=whole)
    contents = {
        "alpha.tif": tiff(cut_out, extrasample="unassalpha"),
        "overview.tif": overview,
        "three.tif": tiff(noise(3, "u2"), photometric="minisblack"),
        "deep.png": imagecodecs.png_encode(noise(3, "u2")),
    }
    assert problems_of(tmp_path, contents) == []
