"""The seal holds whatever a user does, in whatever order.

Hypothesis edits a dataset, trains, predicts and tests. One machine also copies the dataset. The other mends labels,
moves them into a table, cross-validates, queues, restarts the split, sets thresholds and exports. Each keeps its own
record of which picture a file shows, so it does not rely on the engine's way of recognising a picture.
"""

import itertools
import shutil
from collections import Counter
from dataclasses import dataclass, field

import pytest
from driving import splits_by_path, stage, train_small
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from pictures import save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine.dataset.manifest import TEST, TRAIN, VAL
from imgtui.engine.jobs.active_run import ActiveRun, outcome_of
from imgtui.engine.jobs.stored_model import StoredModel
from imgtui.engine.jobs.train import train_run
from imgtui.engine.jobs.turn import wait_for_devices
from imgtui.engine.learn.devices import Device
from imgtui.engine.progress import no_progress

CLASSES = ("ant", "bee")
PICTURES_PER_CLASS = 15
# A family that holds much of its class is taken for a fixed camera, so classes stay large and families small.
FEWEST_PICTURES_PER_CLASS = 12
MOST_FILES_PER_PICTURE = 3
# An empty split is refused.
FEWEST_PICTURES_PER_SPLIT = 2
# The size of a near-copy.
LARGER = (48, 48)
QUICK = {"epochs": 1, "size": 8}

SETTINGS = settings(
    max_examples=12,
    stateful_step_count=40,
    derandomize=True,
    database=None,
    deadline=None,
    # Shrinking takes minutes. To get a failure's fewest steps, add Phase.shrink and run with --timeout=0.
    phases=[Phase.generate],
    report_multiple_bugs=False,
    suppress_health_check=list(HealthCheck),
)

# Which file to edit: a split, and a position among its files. None is for pictures that the engine has not seen yet.
file_choices = st.tuples(st.sampled_from(["test", "train", "val", None]), st.integers(0, 3))
# Which run to use, counting back from the latest.
run_choices = st.integers(0, 2)


@dataclass(frozen=True)
class File:
    picture: int
    content: bytes


@dataclass
class TrainedRun:
    id: str
    # The pictures that it trained or validated on.
    learned: set[int]
    # The column of the table that it learned. None stands for the folders.
    column: str | None = None
    scored: set[int] = field(default_factory=set)
    look_times: set[float] = field(default_factory=set)
    # Whether the split has been restarted since it was made.
    is_outdated: bool = False
    threshold: float | None = None
    threshold_at_its_test: float | None = None


class Seal(RuleBasedStateMachine):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        monkeypatch.setenv("IMGTUI_HOME", str(folder / "home"))
        self.numbers = itertools.count()
        # Every copy of the dataset lies in `datasets`. The user works in the latest, `root`.
        self.datasets = folder / "datasets"
        self.root = self.datasets / "original"
        self.files = {}
        # By path, also of the files that have gone.
        self.pictures_ever = {}
        self.runs = []
        self.column = None
        # For each picture, the split in which it was first seen, and how often it has been scored.
        self.splits = {}
        self.times_scored = Counter()
        for name in CLASSES:
            self.add_pictures(name, PICTURES_PER_CLASS)
        self.inspect()

    # What the user does to the files.

    @rule(name=st.sampled_from(CLASSES), count=st.integers(1, 6))
    def add_pictures(self, name, count):
        for _ in range(count):
            picture = next(self.numbers)
            self.record(save(scene(picture), self.new_path(name, ".png")), picture)

    @rule(choice=file_choices)
    def rename(self, choice):
        path = self.choose_file(choice)
        self.move(path, path.parent.name)

    @rule(choice=file_choices)
    def relabel(self, choice):
        path = self.choose_file(choice)
        if self.can_spare(path):
            (other_class,) = set(CLASSES) - {path.parent.name}
            self.move(path, other_class)

    @rule(choice=file_choices)
    def copy_exactly(self, choice):
        path = self.choose_file(choice)
        if len(self.files_like(path)) < MOST_FILES_PER_PICTURE:
            copy = shutil.copy(path, self.new_path(path.parent.name, path.suffix))
            self.record(copy, self.files[path].picture)

    @rule(choice=file_choices, keep_original=st.booleans())
    def resave(self, choice, keep_original):
        path = self.choose_file(choice)
        if len(self.files_like(path)) < MOST_FILES_PER_PICTURE:
            larger = Image.open(path).resize(LARGER)
            self.record(save(larger, self.new_path(path.parent.name, ".jpg"), quality=95), self.files[path].picture)
            if not keep_original:
                self.remove(path)

    @rule(choice=file_choices)
    def delete(self, choice):
        path = self.choose_file(choice)
        if self.can_spare(path):
            self.remove(path)

    # What the user asks of imgtui.

    @rule()
    def inspect(self):
        self.check_splits(self.root)

    @rule()
    def train(self):
        self.add_run(self.record_of(train_small(self.root, **QUICK).run))

    @precondition(lambda self: self.runs)
    @rule(choice=run_choices)
    def predict(self, choice):
        run = self.choose_run(choice)
        self.check_predictions(run, engine.load_model(run.id))

    def check_predictions(self, run, model):
        paths = self.current_files()
        # Each sealed picture, deleted or not, is also asked about as a near-copy that is in no dataset.
        sealed = sorted(self.sealed())
        near_copies = [scene(picture).resize(LARGER) for picture in sealed]
        pictures = [self.files[path].picture for path in paths] + sealed
        predictions = model.predict(*paths, *near_copies)
        self.check_splits(self.root)
        withheld = self.sealed() - run.scored
        for picture, prediction in zip(pictures, predictions, strict=True):
            if picture in withheld:
                assert prediction.label is None, "predict answered for a sealed picture before its test"
            elif picture in self.splits:
                assert prediction.label is not None, "predict withheld a picture that is not sealed"
        return predictions

    @precondition(lambda self: self.runs)
    @rule(choice=run_choices, reuse=st.booleans())
    def evaluate_test(self, choice, reuse):
        run = self.choose_run(choice)
        try:
            look = engine.evaluate_test(run.id, confirm=True, reuse=reuse)
        except engine.LockedError:
            assert not reuse or run.is_outdated, "a test with reuse was refused"
            return
        if look.time in run.look_times:
            return  # Showing an earlier result again is free.
        self.check_splits(look.result.root)
        pictures = [self.files[look.result.root / path].picture for path in look.result.manifest.paths]
        scored = set(pictures)
        assert not scored & run.learned, "a test scored a picture that the run learned from"
        assert scored <= self.sealed(), "a test scored a picture that is not sealed"
        truths = [look.result.manifest.classes[label] for label in look.result.manifest.labels]
        own_labels = [self.own_label(look.result.root / path, run.column) for path in look.result.manifest.paths]
        assert truths == own_labels, "a test's truth is not the user's own label"
        run.threshold_at_its_test = run.threshold

        self.times_scored.update(scored)
        times_scored = [self.times_scored[picture] for picture in pictures]
        assert look.numbers.tolist() == times_scored, "a look number is not the number of times scored"
        assert look.number == max(times_scored)
        if not reuse:
            assert look.number == 1, "a picture was scored twice without reuse"
        run.scored |= scored
        run.look_times.add(look.time)

    # The checks that are shared.

    @invariant()
    def nothing_is_written_into_a_dataset(self):
        class_folders = {path.parent for path in self.files}
        assert set(self.datasets.glob("*/**/*")) - {self.root / "labels.csv"} == class_folders | set(self.files)
        for path, file in self.files.items():
            assert path.read_bytes() == file.content

    def check_splits(self, root):
        """This is no invariant, since reading after every step would never show the engine two edits at once."""
        for path, split in splits_by_path(engine.inspect(root)).items():
            first_split = self.splits.setdefault(self.files[root / path].picture, split)
            assert split == first_split, f"{path} changed split"

    def add_run(self, run):
        self.check_splits(self.root)
        assert not run.learned & self.sealed(), "a run learned from a sealed picture"
        self.runs.append(run)

    # Keeping the record.

    def record_of(self, run):
        return TrainedRun(run.id, self.pictures_at(run.manifest.only(TRAIN, VAL).paths), self.column)

    def pictures_at(self, paths):
        return {self.pictures_ever[self.root / path] for path in paths}

    def own_label(self, path, column):
        """The column `other` has the same words as the folders, and nothing else in common with them."""
        return CLASSES[self.files[path].picture // 2 % 2] if column == "other" else path.parent.name

    def sealed(self):
        return {picture for picture, split in self.splits.items() if split == "test"}

    def current_files(self):
        return [path for path in self.files if path.parent.parent == self.root]

    def files_like(self, path):
        """The files of the current dataset that show the same picture, this one included."""
        picture = self.files[path].picture
        return [other for other in self.current_files() if self.files[other].picture == picture]

    def has_one_label(self, path):
        return len({other.parent for other in self.files_like(path)}) == 1

    def can_spare(self, path):
        """Whether its class and its split stay large enough without it. A picture under two labels may be left out."""
        split = self.splits.get(self.files[path].picture)
        usable = {self.files[other].picture for other in self.current_files() if self.has_one_label(other)}
        in_split = {picture for picture in usable if self.splits.get(picture) == split}
        in_class = {file.picture for other, file in self.files.items() if other.parent == path.parent}
        if split is not None and len(in_split) <= FEWEST_PICTURES_PER_SPLIT:
            return False
        return len(in_class) > FEWEST_PICTURES_PER_CLASS

    def choose_file(self, choice):
        """The latest files come first, so that edits pile up on a few pictures."""
        split, position = choice
        latest_first = self.current_files()[::-1]
        in_split = [path for path in latest_first if self.splits.get(self.files[path].picture) == split]
        candidates = in_split or latest_first
        return candidates[position % len(candidates)]

    def choose_run(self, choice):
        return self.runs[-1 - choice % len(self.runs)]

    def new_path(self, class_name, suffix):
        return self.root / class_name / f"{next(self.numbers):04}{suffix}"

    def record(self, path, picture):
        self.files[path] = File(picture, path.read_bytes())
        self.pictures_ever[path] = picture

    def move(self, path, class_name):
        moved = path.rename(self.new_path(class_name, path.suffix))
        self.files[moved] = self.files.pop(path)
        self.pictures_ever[moved] = self.pictures_ever[path]

    def remove(self, path):
        path.unlink()
        del self.files[path]


class SealOfCopies(Seal):
    removed_unseen = 0

    def remove(self, path):
        """A copy that lacks over a tenth of the files is another dataset, which keeps only the seal."""
        super().remove(path)
        self.removed_unseen += 1
        if self.removed_unseen == 2:
            self.inspect()
            self.removed_unseen = 0

    @rule()
    def copy_dataset(self):
        copy = shutil.copytree(self.root, self.datasets / f"copy{next(self.numbers)}")
        for path in self.current_files():
            self.record(copy / path.relative_to(self.root), self.files[path].picture)
        self.root = copy


class SealOfEveryFeature(Seal):
    def __init__(self, folder, monkeypatch):
        # The picture of each decision that is in force.
        self.decisions = []
        # Each run in the queue, with its worker.
        self.waiting = []
        super().__init__(folder, monkeypatch)
        for position in (0, 2):
            self.resave(("train", position), keep_original=True)
        self.train()

    def teardown(self):
        while self.waiting:
            self.end(self.waiting.pop()[1], lambda: None)

    @invariant()
    def the_table_follows_the_files(self):
        if self.column:
            rows = [
                f"{path.relative_to(self.root)},{self.own_label(path, 'label')},{self.own_label(path, 'other')}\n"
                for path in self.files
            ]
            (self.root / "labels.csv").write_text("file,label,other\n" + "".join(rows))

    @rule(column=st.sampled_from(["other", "label"]), then_test=st.booleans())
    def take_labels_from_a_table(self, column, then_test):
        self.column = column
        self.the_table_follows_the_files()
        engine.inspect(self.root, labels="labels.csv", label_column=column)
        self.inspect()
        if then_test:
            self.evaluate_test(0, reuse=True)

    @rule(choice=file_choices, leave_out=st.booleans())
    def correct(self, choice, leave_out):
        self.inspect()
        path = self.choose_file(choice)
        picture = self.files[path].picture
        (other_class,) = set(CLASSES) - {self.own_label(path, self.column)}
        if picture in self.sealed():
            with pytest.raises(engine.LockedError):
                engine.label(self.root, path, None if leave_out else other_class)
        elif self.can_spare(path):
            engine.label(self.root, path, None if leave_out else other_class)
            self.decisions.append(picture)

    @precondition(lambda self: self.decisions)
    @rule()
    def undo_a_correction(self):
        engine.undo_label(self.root)
        self.decisions.pop()

    @rule()
    def cross_validate(self):
        report = train_small(self.root, folds=2, **QUICK)
        self.add_run(self.record_of(report.run))
        folds = report.cross_validation
        pictures = [self.files[self.root / path].picture for path in folds.manifest.paths]
        assert len(set(zip(pictures, folds.fold_of, strict=True))) == len(set(pictures)), "a picture is in two folds"

    @precondition(lambda self: len(self.waiting) < 2)
    @rule()
    def join_the_queue(self):
        worker = ActiveRun(stage(self.root, model="cnn", device="cpu", **QUICK))
        worker.mark_queued()
        self.inspect()
        self.waiting.append((self.record_of(worker.run), worker))

    @precondition(lambda self: self.waiting)
    @rule()
    def take_a_turn(self):
        run, worker = self.waiting.pop(0)
        ended = self.end(worker, lambda: train_run(worker, Device.named(*wait_for_devices(worker, waits=True))))
        if ended.error:
            assert "seal" in ended.error or "gone" in ended.error, ended.error
        else:
            self.add_run(run)

    def end(self, worker, work):
        ended, _ = outcome_of(work, worker.run)
        worker.end(ended)
        worker.release()
        return ended

    @rule(corrections=st.integers(0, 3), untested=st.booleans())
    def restart(self, corrections, untested):
        if not untested:
            self.evaluate_test(0, reuse=False)
        for position in range(corrections):
            self.correct(("train", position), leave_out=False)
        engine.split(self.root, restart=True)
        self.splits = {}
        self.inspect()
        assert not self.sealed() & set(self.times_scored), "a restart sealed a spent picture"
        changed = [each for each in engine.corrections(self.root) if each.correction.action == "relabel"]
        assert TEST not in [each.split for each in changed], "a restart sealed a picture that imgtui had relabelled"
        for run in self.runs + [run for run, _ in self.waiting]:
            run.is_outdated = True

    @rule(choice=run_choices)
    def read_the_report(self, choice):
        run = self.choose_run(choice)
        report = engine.report(run.id)
        shown = [each["path"] for each in report.held_out.each_prediction()]
        shown += [each.path for each in report.held_out.mistakes()]
        assert not self.pictures_at(shown) & self.sealed(), "a report shows a sealed picture's answer"
        if report.test:
            has_a_figure = run.threshold is not None and run.threshold == run.threshold_at_its_test
            assert bool(report.test.result.rates) == has_a_figure, "a threshold has a test figure that it did not earn"

    @rule(choice=run_choices, at=st.sampled_from([0.2, 0.8]))
    def set_a_threshold(self, choice, at):
        run = self.choose_run(choice)
        engine.threshold(run.id, positive="ant", at=at)
        run.threshold = at
        self.read_the_report(choice)

    @rule(choice=run_choices)
    def move_a_threshold_after_its_test(self, choice):
        self.set_a_threshold(choice, 0.2)
        self.evaluate_test(choice, reuse=False)
        self.set_a_threshold(choice, 0.8)

    @rule(choice=run_choices, with_a_threshold=st.booleans())
    def predict_with_an_export(self, choice, with_a_threshold):
        """It leaves out the ONNX file, which takes seconds to make and which imgtui does not read."""
        if with_a_threshold:
            self.set_a_threshold(choice, 0.2)
        run, folder = self.choose_run(choice), self.datasets.with_name(f"export{next(self.numbers)}")
        StoredModel.from_run(engine.report(run.id).run, Device.best(), no_progress).save_export(folder)
        for each in self.check_predictions(run, engine.load_model(folder)):
            if each.label and run.threshold:
                probability = each.confidence if each.label == "ant" else 1 - each.confidence
                assert each.positive == (probability > run.threshold), "an export ignores the threshold"

    def has_one_label(self, path):
        return super().has_one_label(path) and self.files[path].picture not in self.decisions


@pytest.mark.parametrize("machine", [SealOfCopies, SealOfEveryFeature])
def test_the_seal_holds_in_any_order_of_edits_runs_predictions_and_tests(machine, tmp_path_factory, monkeypatch):
    run_state_machine_as_test(lambda: machine(tmp_path_factory.mktemp("seal"), monkeypatch), settings=SETTINGS)


def test_the_seal_holds_when_the_split_is_restarted_under_a_waiting_run(tmp_path, monkeypatch):
    """These three steps seldom come in order among so few examples."""
    machine = SealOfEveryFeature(tmp_path, monkeypatch)
    try:
        machine.join_the_queue()
        machine.restart(corrections=1, untested=False)
        machine.take_a_turn()
    finally:
        machine.teardown()
    assert len(machine.runs) == 1
