"""inspect, split and cache."""

from pathlib import Path

from imgtui.engine import api, storage
from imgtui.engine.data.dataset import Dataset, open_dataset
from imgtui.engine.errors import InputError
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.testing import retire_spent
from imgtui.engine.text import count, size_in_words
from imgtui.tui.cli.output import Meter, err, out, print_json
from imgtui.tui.cli.summaries import print_dataset


def inspect(data: Path, asked: Settings, *, files: bool, as_json: bool) -> None:
    with Meter() as meter:
        dataset = api.inspect(data, meter, **asked.given())
    _show(dataset, files=files, as_json=as_json)


def split(data: Path, asked: Settings, *, redeal: bool, retire_test: bool, no_test_dir: bool, as_json: bool) -> None:
    if not (redeal or retire_test or no_test_dir or asked.split_options()):
        raise InputError(
            "Say what to change: --redeal, --retire-test or --no-test-dir. `imgtui inspect` shows the split."
        )
    options = asked.split_options() | ({"test_dir": None} if no_test_dir else {})
    with Meter() as meter:
        if retire_test:
            retired = retire_spent(open_dataset(data, {} if redeal else options, meter))
            meter.clear()
            err.line(f"{count(retired, 'spent test image')} will now be trained on.")
        dataset = open_dataset(data, options, meter, redeal=redeal)
    _show(dataset, files=False, as_json=as_json)


def _show(dataset: Dataset, *, files: bool, as_json: bool) -> None:
    if as_json:
        print_json(dataset.to_json(files=files))
        return
    print_dataset(dataset)
    if files:
        out.line()
        rows = [(file["split"], file["class"], file["path"]) for file in dataset.to_json(files=True)["files"]]
        out.table(("split", "class", "path"), rows, "<<<")


def cache(*, clear: bool, as_json: bool) -> None:
    if clear:
        err.line(f"Cleared {size_in_words(storage.clear_cache())}.")
    stored, cached = storage.disk_use()
    if as_json:
        print_json(
            {"home": str(storage.home()), "home_bytes": stored, "cache": str(storage.cache()), "cache_bytes": cached}
        )
        return
    rows = [
        ("runs, splits, ledger", size_in_words(stored), str(storage.home())),
        ("cache", size_in_words(cached), str(storage.cache())),
    ]
    out.table(("what", "size", "where"), rows, "<><")
    if cached:
        out.line("`imgtui cache --clear` deletes the cache, which loses only time.", "dim")
