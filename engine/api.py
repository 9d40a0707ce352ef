"""imgtui from Python. The command line is built on the same functions."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from imgtui.engine.data.dataset import Dataset, open_dataset
from imgtui.engine.errors import ImgtuiError, InputError, LockedError
from imgtui.engine.progress import Progress, quietly
from imgtui.engine.runs import control, history, store
from imgtui.engine.runs.destinations import export_folder
from imgtui.engine.runs.report import Report
from imgtui.engine.runs.settings import Settings
from imgtui.engine.runs.standby import Standby
from imgtui.engine.runs.state import RunState
from imgtui.engine.runs.store import Run
from imgtui.engine.runs.testing import Offer, offer_test
from imgtui.engine.scoring.answers import Suspect
from imgtui.engine.scoring.ledger import Look
from imgtui.engine.scoring.score import Comparison

if TYPE_CHECKING:
    from imgtui.engine.learn.predict import Model

RunLike = Run | Report | str


def inspect(data: Path | str, progress: Progress = quietly, **settings: Any) -> Dataset:
    """Read a folder, and deal its split if it has none. The settings are the data flags, as in `test_dir=...`."""
    return open_dataset(data, Settings.of(settings).split_options(), progress)


def start(
    data: Path | str, asked: Settings, test: str | None = None, progress: Progress = quietly
) -> tuple[Dataset, Run]:
    """Start a run in a detached worker, and return at once."""
    standby = Standby()
    try:
        dataset = open_dataset(data, asked.split_options(), progress)
        return dataset, control.start(dataset, asked, test, standby)
    finally:
        standby.dismiss()


def train(data: Path | str, progress: Progress = quietly, **settings: Any) -> Report:
    """Train and wait. The settings are the flags, as in `epochs=10`. The test stays locked."""
    _, run = start(data, Settings.of(settings), progress=progress)
    state = RunState(run)
    try:
        for state in control.follow_series(run):
            progress(state.pulse.stage, state.pulse.done, state.pulse.total)
    except BaseException:
        control.ask_to_stop(state.run)
        raise
    if state.error:
        raise (InputError if state.exit_status == InputError.exit_status else ImgtuiError)(state.error)
    return report(run)


def report(run: RunLike) -> Report:
    """A run's epochs and scores. It never evaluates the test set."""
    return Report(RunState(_run(run)))


def list_runs() -> list[Report]:
    return [report(run) for run in store.all_runs()]


def evaluate_test(
    run: RunLike,
    *,
    confirm: bool | Callable[[Offer], bool] = False,
    reuse: bool = False,
    test_dir: Path | str | None = None,
    progress: Progress = quietly,
) -> Look:
    """Spend the test images that have never been looked at. A run's own earlier result is shown again for free."""
    run = _run(run)
    try:
        offer = offer_test(run, test_dir, progress)
    except (InputError, LockedError):
        # The test images may have been retired since, or the dataset deleted.
        if test_dir or not (looks := run.looks()):
            raise
        return looks[-1]
    if earlier := offer.earlier_look(reuse=reuse):
        return earlier
    offer.chosen(reuse=reuse)
    if not (confirm(offer) if callable(confirm) else confirm):
        raise LockedError("The test stays locked, since its one evaluation was not confirmed (--yes, or confirm=True).")
    from imgtui.engine.learn.testing import evaluate_test as evaluate

    return evaluate(offer, reuse, progress)


def compare(first: RunLike, second: RunLike) -> Comparison:
    return history.compare(_run(first), _run(second))


def suspects(run: RunLike, progress: Progress = quietly) -> list[Suspect]:
    from imgtui.engine.learn.suspects import find_suspects

    return find_suspects(_run(run), progress)


def load_model(source: RunLike | Path, device: str | None = None, progress: Progress = quietly) -> "Model":
    """From a run, or from an exported folder."""
    is_export = isinstance(source, Path) or (
        isinstance(source, str) and Path(source, "model.json").expanduser().exists()
    )
    found = Path(source).expanduser() if is_export else _run(source)  # type: ignore[arg-type]
    device = Settings.of({"device": device}).device
    from imgtui.engine.learn.predict import Model

    return Model(found, device, progress)


def export(run: RunLike, folder: Path | str, progress: Progress = quietly) -> int:
    """Returns the number of validation images on which the export was checked."""
    target = export_folder(run := _run(run), folder)
    from imgtui.engine.learn.export import export as write

    return write(run, target, progress)


def _run(run: RunLike) -> Run:
    return store.find_run(run) if isinstance(run, str) else run.run if isinstance(run, Report) else run
