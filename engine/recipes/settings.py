"""Every setting, declared once. The flags, the form, the TOML keys, the checks and the manual's table follow."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from imgtui.engine.errors import InputError
from imgtui.engine.recipes.catalog import MODELS, is_weights_file, members_of
from imgtui.engine.recipes.setting import Group, Setting
from imgtui.engine.text import as_flag, flag


def setting(kind: type, help: str, metavar: str = "", **details: Any) -> Any:
    return field(default=None, metadata={"setting": Setting(kind, help, metavar, **details)})


@dataclass(frozen=True)
class Settings:
    """What the user asked for. None leaves the choice to imgtui.

    A field's name is also its flag, its TOML key and its key in a stored run, so it never changes. A comma list of
    candidates stays one string, until `candidates.listed` takes it apart.
    """

    budget: str | None = setting(
        str,
        "Spend this long trying better models, such as 10m.",
        "TIME",
        automatic=True,
        pattern=r"(?i)none|(\d+(\.\d+)? *(s|sec|seconds?|m|min|minutes?|h|hours?) *)+",
        expects="a time with its unit, such as 90s, 10m or 1h30m, or none",
    )
    model: str | None = setting(
        str,
        f"{', '.join(MODELS)}, a timm name or a weights file. A+B joins two.",
        "NAME",
        automatic=True,
        listable=True,
    )
    tune: str | None = setting(
        str,
        "How much of a pretrained model to train.",
        "head|last|all",
        automatic=True,
        choices=("head", "last", "all"),
        listable=True,
    )
    size: int | str | None = setting(
        int, "Train on pictures of about N×N pixels.", "N", automatic=True, low=8, high=4096, listable=True
    )
    pooling: str | None = setting(
        str,
        "max helps a transformer to notice small details.",
        "mean|max",
        automatic=True,
        choices=("mean", "max"),
        listable=True,
    )
    epochs: int | None = setting(int, "Passes over the training images.", "N", automatic=True, low=1, high=100_000)
    batch_size: int | None = setting(int, "Images per step.", "N", automatic=True, low=1, high=65_536)
    lr: float | str | None = setting(
        float, "The highest learning rate.", "RATE", automatic=True, low=1e-12, high=1e12, listable=True
    )
    dropout: float | None = setting(
        float, "Share of features dropped in training.", "SHARE", automatic=True, low=0, high=0.99
    )
    augment: bool | None = setting(bool, "Train on randomly moved and flipped pictures.", automatic=True)
    balance: bool | None = setting(bool, "Draw rare classes more often.", automatic=True)
    normalize: bool | None = setting(bool, "Subtract the mean and divide by the std.", default=True)
    seed: int | None = setting(
        int, "Seeds the training. It never changes the split.", "N", default=0, low=0, high=2**32 - 1
    )
    repeats: int | None = setting(int, "Train N seeds, to see how much is luck.", "N", default=1, low=1, high=100)
    folds: int | None = setting(
        int, "Cross-validate in K folds, and then learn from all of them.", "K", low=2, high=100
    )
    device: str | None = setting(
        str,
        "auto, cpu, mps, cuda:N, all, or a list such as cuda:0,cuda:1.",
        "DEVICE",
        automatic=True,
        pattern=r"all|mps|cuda|cpu(,cpu)*|cuda:\d+(,cuda:\d+)*",
        expects="auto, cpu, mps, cuda, cuda:N, all, or a list such as cuda:0,cuda:1",
    )
    queue: bool | None = setting(
        bool, "Wait while another of your runs holds the device. The dashboard does by default.", automatic=True
    )
    name: str | None = setting(
        str, "A name to call the run by.", "TEXT", pattern=r"(?!last$).{1,80}", expects="1 to 80 characters, not `last`"
    )
    test_dir: str | None = setting(str, "A folder of class folders to use as the test set.", "DIR", group=Group.DATA)
    val_fraction: float | None = setting(
        float,
        "Fraction of the non-test images used for validation.",
        "SHARE",
        group=Group.DATA,
        default=0.2,
        low=0.001,
        high=0.9,
    )
    test_fraction: float | None = setting(
        float, "Share sealed for the test, if you bring none.", "SHARE", group=Group.DATA, default=0.2, low=0, high=0.9
    )
    group_by: str | None = setting(
        str,
        "A pattern that finds the patient or place in each file's name, to keep those together. Or `none`.",
        "REGEX",
        group=Group.DATA,
        is_regex=True,
    )
    copies: str | None = setting(
        str,
        "near keeps related pictures on one side. keep leaves your own split alone. exact finds only identical ones.",
        "near|keep|exact",
        group=Group.DATA,
        default="near",
        choices=("near", "keep", "exact"),
    )
    labels: str | None = setting(
        str,
        "Where the labels are: folders, names or a table's file.",
        "folders|names|FILE",
        group=Group.DATA,
        automatic=True,
    )
    label_column: str | None = setting(
        str,
        "The table's column of labels, by name or by number from 1.",
        "NAME|NUMBER",
        group=Group.DATA,
        automatic=True,
    )
    label_pattern: str | None = setting(
        str,
        "Take the label from what this captures in each file's name or path.",
        "REGEX",
        group=Group.DATA,
        is_regex=True,
    )
    class_depth: str | None = setting(
        str,
        "The level of nested folders that are the classes.",
        "N|leaf",
        group=Group.DATA,
        default="1",
        pattern=r"[1-9]\d?|leaf",
        expects="a whole number from 1, or leaf",
    )
    group_column: str | None = setting(
        str,
        "The table's column that names the patient or place, to keep those together. Or `none`.",
        "NAME",
        group=Group.DATA,
        automatic=True,
    )
    exclude: tuple[str, ...] | None = setting(
        str,
        "Leave out the files or folders that match; `none` turns it off.",
        "GLOB",
        group=Group.DATA,
        repeatable=True,
    )
    merge: tuple[str, ...] | None = setting(
        str,
        "Make one class of several; `none` turns it off.",
        "NEW=OLD,OLD",
        group=Group.DATA,
        repeatable=True,
        pattern=r"none|[^=]*[^=\s][^=]*=.*[^,\s].*",
        expects="NEW=OLD,OLD",
    )
    ignore_split: bool | None = setting(
        bool, "Pool the dataset's own train, val and test, and split anew.", group=Group.DATA, default=False
    )

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "Settings":
        """Check values from any source. Keys may have dashes, as the flags do."""
        parsed: dict[str, Any] = {}
        for key, value in values.items():
            name = _setting_name(key)
            if name in parsed:
                raise InputError(f"`{name}` is set twice. Keep one.")
            is_auto = SETTINGS[name].automatic and str(value).strip().lower() == "auto"
            if value is not None and not is_auto:
                parsed[name] = _parse(name, value)
        return cls(**parsed)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def split_options(self) -> dict[str, Any]:
        options = {name: value for name, value in self.given().items() if SETTINGS[name].group is Group.DATA}
        if self.group_by == "none":
            options["group_by"] = None
        options |= {name: None for name in ("exclude", "merge") if options.get(name) == ("none",)}
        if self.group_by not in (None, "none") and self.group_column not in (None, "none"):
            raise InputError("--group-by and --group-column both say what stays together. Give one.")
        return options

    def for_training(self) -> "Settings":
        """Without the split's settings, which are stored with the dataset."""
        given = self.given()
        return Settings(**{name: given[name] for name in given if SETTINGS[name].group is Group.TRAINING})

    @property
    def one_size(self) -> int | None:
        """Of settings that `listed` has given."""
        return int(self.size) if self.size else None

    def for_one_model(self) -> "Settings":
        """Only what shapes the model."""
        return replace(self.for_training(), **dict.fromkeys(("budget", "repeats", "folds", "device", "queue", "name")))

    def flags(self) -> str:
        return " ".join(as_flag(name, value) for name, value in self.given().items())


SETTINGS: dict[str, Setting] = {declared.name: declared.metadata["setting"] for declared in fields(Settings)}


def _setting_name(key: str) -> str:
    name = key.strip().lower().lstrip("-").replace("-", "_")
    if name not in SETTINGS:
        close = difflib.get_close_matches(name.replace("learning_rate", "lr").removeprefix("no_"), SETTINGS, 1)
        hint = f"Did you mean `{close[0]}`?" if close else f"The settings are {', '.join(SETTINGS)}."
        raise InputError(f"`{key}` is not a setting. {hint}")
    return name


def _parse(name: str, value: object) -> Any:
    try:
        parsed = SETTINGS[name].parse(value)
    except re.error as error:
        example = "An example: '^(p\\d+)_'"
        raise InputError(f"{flag(name)} {value} is not a regular expression ({error}). {example}") from None
    except ValueError:
        raise InputError(f"{flag(name)} cannot be `{value}`. Give {SETTINGS[name].accepts}.") from None
    if name == "model":
        return ",".join("+".join(map(_model, members_of(item))) for item in SETTINGS[name].items(parsed))
    return parsed


def _model(typed: str) -> str:
    if not typed or typed.lower() == "auto":
        raise InputError("--model needs a model's name on each side of a comma or a plus, and `auto` is none.")
    if typed.lower() in MODELS:
        return typed.lower()
    return str(Path(typed).expanduser().absolute()) if is_weights_file(typed) else typed
