"""Stored runs: making, finding, reading, renaming and deleting them."""

import contextlib
import secrets
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from imgtui.engine import storage
from imgtui.engine.data.dataset import Dataset, record_use
from imgtui.engine.data.images import VAL, Images
from imgtui.engine.data.prints import digest
from imgtui.engine.data.split import SplitOptions, known_splits
from imgtui.engine.data.statistics import Statistics
from imgtui.engine.errors import DamagedError, InputError
from imgtui.engine.runs.settings import Settings
from imgtui.engine.scoring import ledger
from imgtui.engine.scoring.ledger import Look
from imgtui.engine.scoring.result import Result
from imgtui.engine.text import some

NO_RUNS = "There are no runs yet. Start one: `imgtui DATA`, or `imgtui DATA --headless`."
# A hidden run that is this old will never get a worker.
SECONDS_UNTIL_ABANDONED = 24 * 3600


@dataclass(frozen=True)
class Record:
    """What is settled when a run is made."""

    created: float
    name: str | None
    data: str
    lineage: str
    fingerprint: str
    classes: list[str]
    counts: dict[str, int]
    asked: dict[str, Any]
    split: dict[str, Any]
    statistics: dict[str, Any]
    # Each problem that kept images out of the run: kind, message and count.
    left_out: list[dict[str, Any]]
    # Validation labels changed since a run first used them, and how many of those as imgtui suggested.
    relabelled: int
    relabelled_as_advised: int
    # `new` or `reuse`, if the user confirmed the test along with the run.
    test: str | None
    # Under --repeats, the runs of the earlier seeds.
    earlier: list[str]


class Run:
    def __init__(self, folder: Path) -> None:
        self.folder, self.id = folder, folder.name.removeprefix(".")
        self.record_file = folder / "run.json"
        self.manifest_file = folder / "manifest.zip"
        self.events_file = folder / "events.jsonl"
        self.weights_file = folder / "weights.safetensors"
        self.backbone_file = folder / "backbone.safetensors"
        self.checkpoint_file = folder / "checkpoint.safetensors"
        self.calibration_file = folder / "calibration.safetensors"
        self.validation_file = folder / "validation.zip"
        self.log_file = folder / "worker.log"
        self.pulse_file = folder / "pulse"
        self.alive_file = folder / "alive"
        self.stop_file = folder / "stop"

    def __reduce__(self) -> tuple[Any, ...]:
        return Run, (self.folder,)

    @cached_property
    def record(self) -> Record:
        with storage.reading(self.record_file):
            return Record(**storage.read_document(self.record_file))

    @cached_property
    def manifest(self) -> Images:
        return Images(**storage.read_table(self.manifest_file)[1])

    @property
    def label(self) -> str:
        return self.record.name or self.id

    @property
    def asked(self) -> Settings:
        return Settings(**self.record.asked)

    @property
    def statistics(self) -> Statistics:
        return Statistics.from_json(self.record.statistics)

    @property
    def split_options(self) -> SplitOptions:
        return SplitOptions(**self.record.split)

    def data_folder(self) -> Path:
        """Where the dataset is now: where it was, or wherever it has been opened since."""
        recorded = Path(self.record.data)
        if recorded.is_dir():
            return recorded
        moved = (Path(header["root"]) for _, header in known_splits() if header["lineage"] == self.record.lineage)
        return next((root for root in moved if root.is_dir()), recorded)

    def existing_data_folder(self) -> Path:
        if not (root := self.data_folder()).is_dir():
            raise InputError(
                f"The dataset of run {self.label}, {root}, is gone. Put it back or, if it has moved, open it once at "
                "its new place: `imgtui inspect NEW_PLACE`."
            )
        return root

    def command(self) -> str:
        """The headless command that repeats the run."""
        settings = replace(self.asked.for_training(), name=None, repeats=None, **self.split_options.unusual())
        return f"imgtui {shlex.quote(str(self.data_folder()))} --headless {settings.flags()}".rstrip()

    @cached_property
    def _validation_images(self) -> Images:
        return self.manifest.only(VAL)

    def validation(self) -> Result | None:
        if not self.validation_file.exists():
            return None
        return Result(self.data_folder(), self._validation_images, **storage.read_table(self.validation_file)[1])

    def save_validation(self, result: Result) -> None:
        storage.write_table(self.validation_file, {}, result.columns())

    def look_files(self) -> list[Path]:
        """The ledger has every look. The run has copies, which travel with it."""
        files = {path.name: path for path in [*self.folder.glob("look-*.zip"), *ledger.files_of(self.id)]}
        return [files[name] for name in sorted(files)]

    def looks(self) -> list[Look]:
        return [Look.load(path) for path in self.look_files()]

    def rename(self, name: str) -> None:
        self.record = replace(self.record, name=Settings.of({"name": name}).name)
        storage.write_document(self.record_file, asdict(self.record))


def runs_folder() -> Path:
    return storage.home() / "runs"


def backbones_folder() -> Path:
    """Runs hard-link to these files, so a backbone takes disk space once."""
    return storage.home() / "backbones"


def stage(dataset: Dataset, asked: Settings, test: str | None = None) -> Run:
    """A new run under a hidden name. Its worker publishes it, so that no run is ever seen without one."""
    _sweep()
    relabelled, as_advised = record_use(dataset)
    images = dataset.images
    record = Record(
        created=time.time(),
        name=asked.name,
        data=str(dataset.root),
        lineage=dataset.lineage,
        fingerprint=fingerprint(images),
        classes=images.classes,
        counts={split: sum(counts.values()) for split, counts in dataset.counts.items()},
        asked=asked.given(),
        split=vars(dataset.options),
        statistics=asdict(dataset.statistics),
        left_out=[{"kind": p.kind, "message": p.message, "count": p.left_out} for p in dataset.problems if p.left_out],
        relabelled=relabelled,
        relabelled_as_advised=as_advised,
        test=test,
        earlier=[],
    )
    return _write(record, images)


def _sweep() -> None:
    """Remove what a kill left of a run that was being staged or deleted."""
    for folder in runs_folder().glob(".[0-9][0-9][0-9][0-9]-??????"):
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(folder)


def stage_repeat(run: Run) -> Run | None:
    """The next seed of a run that has --repeats. Only the first seed is ever tested, as chosen before any result."""
    record = run.record
    if len(record.earlier) + 1 >= (run.asked.repeats or 1):
        return None
    asked = record.asked | {"seed": ((run.asked.seed or 0) + 1) % 2**32}
    name = run.asked.name and f"{run.asked.name}-{len(record.earlier) + 2}"
    repeat = replace(record, created=time.time(), name=name, asked=asked, test=None, earlier=[*record.earlier, run.id])
    return _write(repeat, run.manifest)


def _write(record: Record, images: Images) -> Run:
    run = Run(runs_folder() / f".{time.strftime('%m%d')}-{secrets.token_hex(3)}")
    try:
        storage.write_table(run.manifest_file, {}, images.columns())
        storage.write_document(run.record_file, asdict(record))
    except BaseException:
        shutil.rmtree(run.folder, ignore_errors=True)
        raise
    return run


def fingerprint(images: Images) -> str:
    """Equal for two runs exactly when they have the same files under the same labels in the same splits."""
    order = images.prints["file"].argsort()
    columns = (images.prints["file"], images.labels, images.splits)
    return f"{digest(repr(images.classes).encode() + b''.join(column[order].tobytes() for column in columns)):016x}"


def _folders() -> Iterator[Path]:
    return (folder for folder in runs_folder().glob("[!.]*") if folder.is_dir())


def all_runs(lineage: str | None = None) -> list[Run]:
    """The runs that can be read, newest first."""
    runs = []
    for run in map(Run, _folders()):
        with contextlib.suppress(DamagedError):
            if run.record.lineage == (lineage or run.record.lineage):
                runs.append(run)
    return sorted(runs, key=lambda run: -run.record.created)


def damaged_runs(readable: list[Run]) -> list[str]:
    return sorted({folder.name for folder in _folders()} - {run.id for run in readable})


def find_run(reference: str, *, only_one: bool = False) -> Run:
    """By id, by name, or `last`. Of several runs with one name it is the newest, unless there must be `only_one`."""
    if reference in {folder.name for folder in _folders()}:
        return Run(runs_folder() / reference)
    runs = all_runs()
    found = runs[:1] if reference == "last" else [run for run in runs if run.record.name == reference]
    if not runs:
        raise InputError(NO_RUNS)
    if not found:
        raise InputError(f"No run is called {reference}. Give `last`, or one of {some([run.label for run in runs])}.")
    if only_one and len(found) > 1:
        raise InputError(f"Several runs are called {reference}. Give the id of one: {some([run.id for run in found])}.")
    return found[0]


def runs_compared(run: Run) -> int:
    """How many runs have been judged on this dataset's validation images, deleted ones included."""
    started = [header["runs"] for _, header in known_splits() if header["lineage"] == run.record.lineage]
    repeats = sum(bool(other.record.earlier) for other in all_runs(run.record.lineage))
    return int(max(started, default=1)) + repeats


def remove(run: Run) -> None:
    # Renaming first means that a kill cannot leave half a run in the list.
    shutil.rmtree(run.folder.rename(run.folder.with_name(f".{run.id}")))
    for backbone in backbones_folder().glob("*.safetensors"):
        if backbone.stat().st_nlink == 1:
            backbone.unlink(missing_ok=True)
