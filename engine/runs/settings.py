"""Every setting, declared once. The flags, the form, the TOML keys, the checks and the manual's table follow."""

import difflib
import math
import re
import shlex
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from imgtui.engine.errors import InputError
from imgtui.engine.runs.catalog import MODELS

SWITCH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Setting:
    kind: type
    help: str
    # What happens when it is not given.
    default: str
    metavar: str = ""
    group: str = "Training"
    low: float = -math.inf
    high: float = math.inf
    choices: tuple[str, ...] = ()
    pattern: str = r".*\S.*"
    expects: str = ""

    @property
    def accepts(self) -> str:
        if self.kind is bool:
            return "true or false"
        if self.kind is str:
            return self.expects or " or ".join(self.choices) or "some text"
        limits = (f"{limit:,}" if self.kind is int else f"{limit:g}" for limit in (self.low, self.high))
        return f"a {'whole ' * (self.kind is int)}number from {' to '.join(limits)}"

    def parse(self, value: object) -> Any:
        """From a flag, a form field, TOML or Python. Raises ValueError."""
        text = str(value).strip()
        if isinstance(value, list | dict) or (isinstance(value, bool) and self.kind is not bool):
            raise ValueError
        if self.kind is bool:
            return SWITCH_WORDS[text.lower()]
        if self.kind is str:
            # In a regular expression a space counts.
            text = text.lower() if self.choices else str(value) if self.metavar == "REGEX" else text
            if not re.fullmatch("|".join(self.choices) or self.pattern, text, re.DOTALL):
                raise ValueError
            return text
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
        if not self.low <= number <= self.high or self.kind(number) != number:
            raise ValueError
        return self.kind(number)


def setting(kind: type, help: str, default: str, metavar: str = "", **details: Any) -> Any:
    return field(default=None, metadata={"setting": Setting(kind, help, default, metavar, **details)})


@dataclass(frozen=True)
class Settings:
    """What the user asked for. None leaves the choice to imgtui."""

    model: str | None = setting(
        str,
        "auto, scratch, cnn, dinov2, resnet18, resnet50, mobilenet, efficientnet, convnext, "
        "a timm name or a weights file.",
        "auto",
        "NAME",
    )
    tune: str | None = setting(
        str, "How much of a pretrained model to train.", "auto", "head|last|all", choices=("head", "last", "all")
    )
    size: int | None = setting(int, "Train on pictures of about N×N pixels.", "auto", "N", low=8, high=4096)
    epochs: int | None = setting(int, "Passes over the training images.", "auto", "N", low=1, high=100_000)
    batch_size: int | None = setting(int, "Images per step.", "auto", "N", low=1, high=65_536)
    lr: float | None = setting(float, "The highest learning rate.", "auto", "RATE", low=1e-12, high=1e12)
    dropout: float | None = setting(float, "Share of features dropped in training.", "auto", "SHARE", low=0, high=0.99)
    augment: bool | None = setting(bool, "Train on randomly moved and flipped pictures.", "auto")
    balance: bool | None = setting(bool, "Draw rare classes more often.", "auto")
    normalize: bool | None = setting(bool, "Subtract the mean and divide by the std.", "on")
    seed: int | None = setting(int, "Seeds the training. It never changes the split.", "0", "N", low=0, high=2**32 - 1)
    repeats: int | None = setting(int, "Train N seeds, to see how much is luck.", "1", "N", low=1, high=100)
    device: str | None = setting(
        str,
        "auto, cpu, mps, cuda:N, all, or a list such as cuda:0,cuda:1.",
        "auto",
        "DEVICE",
        pattern=r"auto|all|mps|cuda|cpu(,cpu)*|cuda:\d+(,cuda:\d+)*",
        expects="auto, cpu, mps, cuda, cuda:N, all, or a list such as cuda:0,cuda:1",
    )
    name: str | None = setting(
        str,
        "A name to call the run by.",
        "none",
        "TEXT",
        pattern=r"(?!last$).{1,80}",
        expects="1 to 80 characters, not `last`",
    )
    test_dir: str | None = setting(
        str, "A folder of class folders to use as the test set.", "none", "DIR", group="Data"
    )
    val_fraction: float | None = setting(
        float, "Share for validation, of what the test leaves.", "0.2", "SHARE", group="Data", low=0.001, high=0.9
    )
    test_fraction: float | None = setting(
        float, "Share sealed for the test, if you bring none.", "0.2", "SHARE", group="Data", low=0, high=0.9
    )
    group_by: str | None = setting(
        str,
        "Keep files together whose names capture the same text; `none` turns it off.",
        "none",
        "REGEX",
        group="Data",
    )
    copies: str | None = setting(
        str, "Which copies to look for.", "near", "near|exact", group="Data", choices=("near", "exact")
    )

    @classmethod
    def of(cls, values: Mapping[str, object]) -> "Settings":
        """Check values from any source. Keys may have dashes, as the flags do."""
        parsed: dict[str, Any] = {}
        for key, value in values.items():
            name = key.strip().lower().lstrip("-").replace("-", "_")
            if name not in SETTINGS:
                close = difflib.get_close_matches(name.replace("learning_rate", "lr").removeprefix("no_"), SETTINGS, 1)
                hint = f"Did you mean `{close[0]}`?" if close else f"The settings are {', '.join(SETTINGS)}."
                raise InputError(f"`{key}` is not a setting. {hint}")
            if name in parsed:
                raise InputError(f"`{name}` is set twice. Keep one.")
            if value is not None and not (str(value).strip().lower() == "auto" == SETTINGS[name].default):
                parsed[name] = _parse(name, value)
        return cls(**parsed)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def split_options(self) -> dict[str, Any]:
        options = {name: value for name, value in self.given().items() if SETTINGS[name].group == "Data"}
        return options | ({"group_by": None} if self.group_by == "none" else {})

    def for_training(self) -> "Settings":
        """Without the split's settings, which are stored with the dataset."""
        return Settings(**{name: value for name, value in self.given().items() if SETTINGS[name].group != "Data"})

    def flags(self) -> str:
        words = []
        for name, value in self.given().items():
            if isinstance(value, bool):
                words.append(flag(name if value else f"no_{name}"))
            else:
                words.append(f"{flag(name)}{'=' if str(value).startswith('-') else ' '}{shlex.quote(str(value))}")
        return " ".join(words)


SETTINGS: dict[str, Setting] = {declared.name: declared.metadata["setting"] for declared in fields(Settings)}


def flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def is_weights_file(model: str) -> bool:
    return model.endswith((".safetensors", ".pth", ".pt", ".bin"))


def _parse(name: str, value: object) -> Any:
    try:
        parsed = SETTINGS[name].parse(value)
        if name == "group_by":
            re.compile(parsed)
    except re.error as error:
        raise InputError(f"--group-by {value} is not a regular expression ({error}). An example: '^(p\\d+)_'") from None
    except (ValueError, KeyError):
        raise InputError(f"{flag(name)} cannot be `{value}`. Give {SETTINGS[name].accepts}.") from None
    if name == "model" and parsed.lower() in MODELS:
        return parsed.lower()
    if name == "model" and is_weights_file(parsed):
        return str(Path(parsed).expanduser().absolute())
    return parsed


def read_config(path: Path) -> Settings:
    """A TOML file of settings, at its top or under [training] and [data]. Its paths start from its own folder."""
    try:
        document = tomllib.loads(path.expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the config file {path}: {error.strerror}. Check its path.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is not valid TOML: {error}. Lines look like: epochs = 10, or: model = "cnn"'
        ) from None
    values: dict[str, object] = {}
    for section, content in document.items():
        is_section = isinstance(content, dict) and section.lower() in ("training", "data")
        for key, value in content.items() if is_section else [(section, content)]:
            if key in values:
                raise InputError(f"In {path}: `{key}` is set twice. Keep one.")
            is_path = isinstance(value, str) and (key.lower().endswith("dir") or is_weights_file(value))
            values[key] = path.expanduser().parent / Path(value).expanduser() if is_path else value
    try:
        return Settings.of(values)
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None
