"""The settings that are stored with a dataset's split."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class SplitOptions:
    val_fraction: float = 0.2
    test_fraction: float = 0.2
    group_by: str | None = None
    copies: str = "near"
    test_dir: str | None = None

    @property
    def finds_relatives(self) -> bool:
        return self.copies != "exact"

    @property
    def keeps_own_split_whole(self) -> bool:
        """Whether the user's own validation and test folders stay as they are, even where they leak."""
        return self.copies == "keep"

    def not_default(self) -> dict[str, Any]:
        defaults = vars(SplitOptions())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}

    def needing_a_resplit(self, given: Mapping[str, Any]) -> list[str]:
        """The given options that could only take effect if the images were assigned anew."""
        names = ("val_fraction", "test_fraction", "group_by")
        return [name for name in names if name in given and given[name] != getattr(self, name)]

    def to_json(self) -> dict[str, Any]:
        return {
            "val_fraction": self.val_fraction,
            "test_fraction": self.test_fraction,
            "group_by": self.group_by,
            "copies": self.copies,
            "test_dir": self.test_dir,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SplitOptions":
        return cls(
            val_fraction=stored["val_fraction"],
            test_fraction=stored["test_fraction"],
            group_by=stored["group_by"],
            copies=stored["copies"],
            test_dir=stored["test_dir"],
        )
