"""What the five panes share: the dataset, the settings in the form, and the run in view."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from imgtui.engine.api.basics import Progress, ProgressTracker
from imgtui.engine.api.datasets import Dataset, LabelledFiles
from imgtui.engine.api.runs import Changes, Report, Run, RunState
from imgtui.engine.api.settings import Settings
from imgtui.engine.api.training import Standby
from imgtui.tui.explainer import Explainer

SECONDS_BETWEEN_CHECKS = 0.05


@dataclass
class Session:
    folder: Path
    settings: Settings
    dataset: Dataset | None = None
    # Without a dataset: why it cannot be read, or else how far reading it has come.
    dataset_error: str | None = None
    dataset_progress: ProgressTracker = field(default_factory=ProgressTracker)
    # The files, as soon as they are listed.
    listed: LabelledFiles | None = None
    # What has changed in the folder since the last run.
    changes: Changes | None = None
    has_gpu: bool = False
    # The run in view.
    state: RunState | None = None
    # Loaded in the background, so it may lag behind the state.
    report: Report | None = None
    is_loading_report: bool = False
    # Whether the dataset's earlier runs have been looked for.
    has_read_history: bool = False
    # Whether the Train pane shows the form, and not the run.
    show_form: bool = True
    # The column that the user has sliced the run in view by. Its page is sliced by that too.
    sliced_by: str | None = None
    # Whether the user has changed labels since the dataset was read, and since the last run was started.
    dataset_is_stale: bool = False
    has_new_labels: bool = False
    shows_heat: bool = False
    explainer: Explainer = field(default_factory=Explainer)
    # A worker that imports torch while the user reads the form, or mends labels.
    _standby: Standby | None = None

    def prepare_a_worker(self, *, with_timm: bool) -> None:
        if not self._standby or not self._standby.waiting:
            self._standby = Standby(with_timm=with_timm)

    def take_worker(self) -> Standby | None:
        standby, self._standby = self._standby, None
        return standby if standby and standby.waiting else None

    def note_changed_labels(self) -> None:
        self.dataset_is_stale = self.has_new_labels = True
        if self.state and self.state.recipe:
            self.prepare_a_worker(with_timm=self.state.recipe.needs_timm)

    def wait_for_dataset(self, progress: Progress) -> None:
        """It blocks, so call it in a thread."""
        while self.is_reading_dataset:
            reading = self.dataset_progress.state
            progress(reading.stage, reading.done, reading.total)
            time.sleep(SECONDS_BETWEEN_CHECKS)

    def close(self) -> None:
        self.explainer.close()
        if standby := self.take_worker():
            standby.dismiss()

    @property
    def run_with_a_model(self) -> Run | None:
        """The run in view, if its model can be loaded."""
        return self.state.run if self.state and self.state.validation and not self.state.live else None

    @property
    def is_reading_dataset(self) -> bool:
        return not self.dataset and not self.dataset_error

    @property
    def may_yet_find_a_run(self) -> bool:
        return not self.state and not self.has_read_history and not self.dataset_error

    @property
    def lineage(self) -> str | None:
        if self.dataset:
            return self.dataset.lineage
        if self.state:
            return self.state.run.record.lineage
        return None

    @property
    def expects_gpu(self) -> bool:
        """What the form assumes. The worker has the last word, since only it can ask torch."""
        device = self.settings.device
        if device is None or device == "all":
            return self.has_gpu
        return device.startswith("cuda")

    @property
    def live(self) -> bool:
        return self.state is not None and self.state.live
