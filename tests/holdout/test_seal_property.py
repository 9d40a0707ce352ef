"""The seal holds whatever a user does, in whatever order.

Hypothesis edits a dataset, trains, predicts and tests. The machine below keeps its own record of which picture each
file shows, so it checks the engine without relying on the engine's way of recognising a picture.
"""

import itertools
import shutil
from collections import Counter
from dataclasses import dataclass, field

from driving import splits_by_path, train_small
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from pictures import save, scene
from PIL import Image

from imgtui import engine
from imgtui.engine.dataset.manifest import TRAIN, VAL

CLASSES = ("ant", "bee")
PICTURES_PER_CLASS = 15
# A family that holds much of its class is taken for a fixed camera, so classes stay large and families small.
FEWEST_PICTURES_PER_CLASS = 12
MOST_FILES_PER_PICTURE = 3
# An empty split is refused.
FEWEST_PICTURES_PER_SPLIT = 2
# The size of a near-copy.
LARGER = (48, 48)

SETTINGS = settings(
    max_examples=35,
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
    scored: set[int] = field(default_factory=set)
    look_times: set[float] = field(default_factory=set)


class Seal(RuleBasedStateMachine):
    def __init__(self, folder, monkeypatch):
        super().__init__()
        monkeypatch.setenv("IMGTUI_HOME", str(folder / "home"))
        self.numbers = itertools.count()
        # Every copy of the dataset lies in `datasets`. The user works in the latest, `root`.
        self.datasets = folder / "datasets"
        self.root = self.datasets / "original"
        self.files = {}
        self.runs = []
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

    @rule()
    def copy_dataset(self):
        copy = shutil.copytree(self.root, self.datasets / f"copy{next(self.numbers)}")
        for path in self.current_files():
            self.files[copy / path.relative_to(self.root)] = self.files[path]
        self.root = copy

    # What the user asks of imgtui.

    @rule()
    def inspect(self):
        self.check_splits(self.root)

    @rule()
    def train(self):
        run = train_small(self.root, epochs=1, size=8).run
        self.check_splits(self.root)
        used = run.manifest.only(TRAIN, VAL).paths
        learned = {self.files[self.root / path].picture for path in used}
        assert not learned & self.sealed(), "a run learned from a sealed picture"
        self.runs.append(TrainedRun(run.id, learned))

    @precondition(lambda self: self.runs)
    @rule(choice=run_choices)
    def predict(self, choice):
        run = self.choose_run(choice)
        paths = self.current_files()
        # Each sealed picture, deleted or not, is also asked about as a near-copy that is in no dataset.
        sealed = sorted(self.sealed())
        near_copies = [scene(picture).resize(LARGER) for picture in sealed]
        pictures = [self.files[path].picture for path in paths] + sealed
        predictions = engine.load_model(run.id).predict(*paths, *near_copies)
        self.check_splits(self.root)
        withheld = self.sealed() - run.scored
        for picture, prediction in zip(pictures, predictions, strict=True):
            if picture in withheld:
                assert prediction.label is None, "predict answered for a sealed picture before its test"
            elif picture in self.splits:
                assert prediction.label is not None, "predict withheld a picture that is not sealed"

    @precondition(lambda self: self.runs)
    @rule(choice=run_choices, reuse=st.booleans())
    def evaluate_test(self, choice, reuse):
        run = self.choose_run(choice)
        try:
            look = engine.evaluate_test(run.id, confirm=True, reuse=reuse)
        except engine.LockedError:
            assert not reuse, "a test with reuse was refused"
            return
        if look.time in run.look_times:
            return  # Showing an earlier result again is free.
        self.check_splits(look.result.root)
        pictures = [self.files[look.result.root / path].picture for path in look.result.manifest.paths]
        scored = set(pictures)
        assert not scored & run.learned, "a test scored a picture that the run learned from"
        assert scored <= self.sealed(), "a test scored a picture that is not sealed"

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
        assert set(self.datasets.glob("*/**/*")) == class_folders | set(self.files)
        for path, file in self.files.items():
            assert path.read_bytes() == file.content

    def check_splits(self, root):
        """This is no invariant, since reading after every step would never show the engine two edits at once."""
        for path, split in splits_by_path(engine.inspect(root)).items():
            first_split = self.splits.setdefault(self.files[root / path].picture, split)
            assert split == first_split, f"{path} changed split"

    # Keeping the record.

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

    def move(self, path, class_name):
        moved = path.rename(self.new_path(class_name, path.suffix))
        self.files[moved] = self.files.pop(path)

    def remove(self, path):
        path.unlink()
        del self.files[path]


def test_the_seal_holds_in_any_order_of_edits_runs_predictions_and_tests(tmp_path_factory, monkeypatch):
    run_state_machine_as_test(lambda: Seal(tmp_path_factory.mktemp("seal"), monkeypatch), settings=SETTINGS)
