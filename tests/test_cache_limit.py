"""The cache stays within its limit, and never loses what is in use."""

import shutil
import time

import numpy as np
import pytest
from driving import command, command_json, wait_for

from imgtui import engine
from imgtui.engine import InputError, storage
from imgtui.engine.cache_limit import cache_limit, clear_cache
from imgtui.engine.images.row_cache import RowCache
from imgtui.engine.progress import no_progress
from imgtui.engine.runs import store
from imgtui.engine.runs.state import RunState


def megabyte(name):
    time.sleep(0.02)  # The file system's clock ticks more slowly than ours.

    def make(positions):
        yield np.ones((len(positions), 1000), np.uint8)

    return RowCache(name, (1000,), np.uint8).rows(np.arange(1000, dtype=np.uint64), make, "making", no_progress)


def cached():
    return {path.name[0] for path in storage.cache().glob("rows/*.data")}


def test_the_least_recently_used_goes_first(monkeypatch):
    monkeypatch.setenv("IMGTUI_CACHE_LIMIT", "3.5MB")
    for name in "abcad":
        megabyte(name)
    assert cached() == {"a", "c", "d"}


def test_rows_in_use_stay_whatever_the_limit(monkeypatch):
    monkeypatch.setenv("IMGTUI_CACHE_LIMIT", "0 GB")
    in_use = megabyte("a")
    megabyte("b")
    command("cache", "--clear")
    assert cached() == {"a"}
    del in_use
    assert clear_cache() > 10**6
    assert not cached()


def test_other_programs_files_in_the_same_folder_are_never_touched(monkeypatch):
    theirs = [storage.cache() / name for name in ("pip/wheel.zip", "notes.txt", "scans/ct/1.zip", "archives/a/b.zip")]
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("not imgtui's")
    megabyte("a")
    clear_cache()
    assert not cached()
    assert all(path.exists() for path in theirs)


def test_a_live_run_keeps_its_unpacked_archive_and_its_pixels(data, tmp_path):
    archive = shutil.make_archive(tmp_path / "pictures", "zip", data)
    run = store.find_run(command_json(archive, "--detach", "--model", "cnn", "--size", 8, "--epochs", 100_000)["run"])
    wait_for(lambda: RunState(run).epochs)
    clear_cache()
    assert len(list(storage.cache().glob("archives/**/*.png"))) == 90
    assert [path.name for path in storage.cache().glob("rows/*8x8x3*.data")]
    command("stop", run.id)
    # The kernel drops a dying worker's locks one by one, so its lease may outlast its hold on the run.
    freed, unpacked = [], sum(path.stat().st_size for path in data.rglob("*.png"))
    wait_for(lambda: freed.append(clear_cache()) or sum(freed) > unpacked)
    assert not list(storage.cache().glob("archives/**/*.png"))
    assert len(engine.inspect(archive).manifest) == 90


@pytest.mark.parametrize(("typed", "size"), [("50GB", 50e9), (" 1.5 t ", 1.5e12), ("500MiB", 5e8), ("", 20e9)])
def test_the_limit_as_people_type_it(monkeypatch, typed, size):
    monkeypatch.setenv("IMGTUI_CACHE_LIMIT", typed)
    assert cache_limit() == size


@pytest.mark.parametrize("typed", ["50", "1,5GB", "-1GB", "lots"])
def test_an_unclear_limit_is_refused(monkeypatch, typed):
    monkeypatch.setenv("IMGTUI_CACHE_LIMIT", typed)
    with pytest.raises(InputError, match="such as 50GB"):
        cache_limit()
