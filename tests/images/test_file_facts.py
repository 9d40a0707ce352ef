"""Format, JPEG quality, camera and time."""

import io

import numpy as np
import pytest
from PIL import ExifTags, Image

from imgtui.engine.images.file_facts import FACTS, read_facts


def facts_of(file_format, **options):
    stream = io.BytesIO()
    Image.new("RGB", (40, 30), "red").save(stream, file_format, **options)
    with Image.open(stream) as file:
        file.load()
    return np.array([read_facts(file, file.size, True)], FACTS)[0]


def exif(make="Canon", model="Canon EOS 5D", time="2021:03:04 05:06:07", subseconds="25"):
    tags = Image.Exif()
    tags[ExifTags.Base.Make], tags[ExifTags.Base.Model] = make, model
    tags[ExifTags.IFD.Exif] = {ExifTags.Base.DateTimeOriginal: time, ExifTags.Base.SubsecTimeOriginal: subseconds}
    return tags.tobytes()


def test_the_stored_layout_never_changes():
    assert FACTS.names == ("width", "height", "colour", "format", "quality", "camera", "taken")
    assert [kind for _, kind in FACTS.descr] == ["<i4", "<i4", "|b1", "|S8", "|u1", "|S40", "<f8"]


def test_a_plain_png_has_no_quality_camera_or_time():
    assert facts_of("PNG").item() == (40, 30, True, b"PNG", 0, b"", 0)


@pytest.mark.parametrize("quality", [5, 30, 50, 75, 90, 99, 100])
def test_jpeg_quality_is_recovered(quality):
    assert facts_of("JPEG", quality=quality)["quality"] == quality


def test_a_phones_two_picture_file_counts_as_jpeg():
    facts = facts_of("MPO", save_all=True, append_images=[Image.new("RGB", (40, 30))])
    assert (facts["format"], facts["quality"]) == (b"JPEG", 75)


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "WEBP", "TIFF"])
def test_camera_and_time_are_read_from_a_closed_file(file_format):
    facts = facts_of(file_format, exif=exif())
    assert (facts["camera"], facts["taken"]) == (b"Canon EOS 5D", 1614834367.25)


def test_a_long_camera_name_is_cut_between_letters():
    facts = facts_of("JPEG", exif=exif("Ab", ("é" * 30).encode()))
    assert facts["camera"].decode() == "Ab " + "é" * 18


@pytest.mark.parametrize("time", ["0000:00:00 00:00:00", "    :  :     :  :  ", "2021:02:30 01:01:01", "", 7])
def test_a_malformed_time_is_no_time(time):
    facts = facts_of("JPEG", exif=exif(time=time))
    assert (facts["camera"], facts["taken"]) == (b"Canon EOS 5D", 0)


@pytest.mark.filterwarnings("ignore")
def test_damaged_exif_never_raises():
    whole = exif()
    for length in range(7, len(whole), 3):
        assert facts_of("PNG", exif=whole[:length])["format"] == b"PNG"
