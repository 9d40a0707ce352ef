"""The folder of stored runs: making, finding and deleting them."""

import contextlib
import secrets
import shutil
import time
from dataclasses import replace
from pathlib import Path

from imgtui.engine import storage
from imgtui.engine.dataset.dataset import Dataset
from imgtui.engine.dataset.manifest import Manifest
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.holdout.evaluation import keep_looks
from imgtui.engine.holdout.lineage import known_datasets
from imgtui.engine.holdout.usage import count_relabelled
from imgtui.engine.recipes.settings import Settings
from imgtui.engine.runs.audit import Audit
from imgtui.engine.runs.record import Record
from imgtui.engine.runs.run import Run
from imgtui.engine.text import some

NO_RUNS = "There are no runs yet. Start one: `imgtui DATA`, or `imgtui DATA --headless`."
# A hidden run that is this old will never get a worker.
SECONDS_UNTIL_ABANDONED = 24 * 3600


def runs_folder() -> Path:
    return storage.home() / "runs"


def backbones_folder() -> Path:
    """Runs hard-link to these files, so a backbone takes disk space once."""
    return storage.home() / "backbones"


def stage(dataset: Dataset, images: Manifest, settings: Settings, confirmed_test: str | None = None) -> Run:
    """A new run under a hidden name. Its worker publishes it, so that no run is ever seen without one.

    `images` is the dataset's manifest, with those marked that are for training only.
    """
    _remove_abandoned()
    left_out = [problem for problem in dataset.problems if problem.left_out]
    record = Record(
        created=time.time(),
        name=settings.name,
        data=str(dataset.root),
        lineage=dataset.lineage,
        fingerprint=dataset.manifest.fingerprint(),
        classes=dataset.classes,
        counts={split: sum(counts.values()) for split, counts in dataset.counts.items()},
        settings=replace(settings, queue=None),  # How a run is started is no part of it.
        split_options=dataset.options,
        statistics=dataset.statistics,
        left_out=[{"kind": each.kind, "message": each.message, "count": each.left_out} for each in left_out],
        relabelled=count_relabelled(dataset, folds=bool(settings.folds)),
        confirmed_test=confirmed_test,
        earlier_seeds=[],
        audit=Audit.of(dataset),
    )
    return _write(record, images)


def stage_repeat(run: Run, settings: Settings) -> Run | None:
    """The next seed of a run that has --repeats. Only the first seed is ever tested, as chosen before any result."""
    earlier_seeds = [*run.record.earlier_seeds, run.id]
    if len(earlier_seeds) >= (settings.repeats or 1):
        return None
    record = replace(
        run.record,
        created=time.time(),
        name=f"{settings.name}-{len(earlier_seeds) + 1}" if settings.name else None,
        settings=replace(settings, seed=((settings.seed or 0) + 1) % 2**32),
        confirmed_test=None,
        earlier_seeds=earlier_seeds,
    )
    return _write(record, run.manifest)


def all_runs(lineage: str | None = None) -> list[Run]:
    """The runs that can be read, of every dataset or of one, newest first."""
    runs = []
    for run in map(Run, _run_folders()):
        with contextlib.suppress(DamagedError):
            if lineage in (run.record.lineage, None):
                runs.append(run)
    return sorted(runs, key=lambda run: -run.record.created)


def damaged_runs(readable: list[Run]) -> list[str]:
    return sorted({folder.name for folder in _run_folders()} - {run.id for run in readable})


def find_run(reference: str, *, only_one: bool = False) -> Run:
    """By id, by name, or `last`. Of several runs with one name it is the newest, unless there must be `only_one`."""
    if reference in {folder.name for folder in _run_folders()}:
        return Run(runs_folder() / reference)
    runs = all_runs()
    if not runs:
        raise InputError(NO_RUNS)
    found = runs[:1] if reference == "last" else [run for run in runs if run.record.name == reference]
    if not found:
        raise InputError(f"No run is called {reference}. Give `last`, or one of {some([run.label for run in runs])}.")
    if only_one and len(found) > 1:
        raise InputError(f"Several runs are called {reference}. Give the id of one: {some([run.id for run in found])}.")
    return found[0]


def runs_compared(run: Run) -> int:
    """How many runs and trials have been judged on this dataset's validation images, deleted ones included."""
    started = max([1, *(known.runs for known in known_datasets(run.record.lineage))])
    repeats = sum(1 for other in all_runs(run.record.lineage) if other.record.earlier_seeds)
    return started + repeats


def remove(run: Run) -> None:
    keep_looks(run.id, run.folder)
    # Renaming first means that a kill cannot leave half a run in the list.
    shutil.rmtree(run.folder.rename(run.folder.with_name(f".{run.id}")))
    remove_unused_backbones()


def remove_unused_backbones() -> None:
    with storage.locked(backbones_folder() / "lock"):
        for backbone in backbones_folder().glob("*.safetensors"):
            if backbone.stat().st_nlink == 1:
                backbone.unlink()


def _write(record: Record, manifest: Manifest) -> Run:
    run = Run(runs_folder() / f".{time.strftime('%m%d')}-{secrets.token_hex(3)}")
    try:
        storage.write_table(run.manifest_file, {}, manifest.to_columns())
        storage.write_document(run.record_file, record.to_json())
    except BaseException:
        shutil.rmtree(run.folder, ignore_errors=True)
        raise
    return run


def _remove_abandoned() -> None:
    """Remove what a kill left of a run that was being staged or deleted."""
    for folder in runs_folder().glob(".[0-9][0-9][0-9][0-9]-??????"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(folder)


def _run_folders() -> list[Path]:
    return [folder for folder in runs_folder().glob("[!.]*") if folder.is_dir()]
