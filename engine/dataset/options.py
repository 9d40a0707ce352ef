"""The settings that are stored with a dataset's split."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

# Values of `labels`, which is otherwise a table's path.
FOLDERS, NAMES = "folders", "names"
# As `label_column`: the classes are the folders, and the table gives only the split, groups and other columns.
FOLDER_COLUMN = "folder"
# As `group_column`, it also keeps imgtui from looking for one.
NONE = "none"
# These go with one source of labels.
OF_THE_SOURCE = ("label_column", "label_pattern", "class_depth")


@dataclass(frozen=True)
class SplitOptions:
    val_fraction: float = 0.2
    test_fraction: float = 0.2
    group_by: str | None = None
    copies: str = "near"
    test_dir: str | None = None
    labels: str | None = None
    label_column: str | None = None
    label_pattern: str | None = None
    class_depth: str | None = None
    group_column: str | None = None
    exclude: tuple[str, ...] | None = None
    # Each is NEW=OLD,OLD.
    merge: tuple[str, ...] | None = None
    ignore_split: bool = False

    @property
    def merged_into(self) -> dict[str, str]:
        """Each old class with its new name."""
        merges = [each.partition("=") for each in self.merge or ()]
        return {old.strip(): new.strip() for new, _, olds in merges for old in olds.split(",") if old.strip()}

    @property
    def group_by_column(self) -> str | None:
        return None if self.group_column == NONE else self.group_column

    def updated(self, given: Mapping[str, Any]) -> "SplitOptions":
        """An option that chooses another source of labels drops those of the old source."""
        source = given.get("labels", self.labels)
        if "labels" not in given:
            if given.get("label_pattern"):
                source = NAMES
            elif given.get("class_depth") and self.label_column != FOLDER_COLUMN:
                source = FOLDERS
            elif given.get("label_column") and source in (FOLDERS, NAMES):
                source = None
        fresh: dict[str, Any] = {}
        if source != self.labels:
            fresh = dict.fromkeys(OF_THE_SOURCE)
        if given.get("group_by") and not given.get("group_column"):
            fresh["group_column"] = None
        return replace(self, **(fresh | dict(given) | {"labels": source}))

    def places_like(self, other: "SplitOptions") -> bool:
        """Whether a split that was made under one suits the other. Excluding and merging never unseal an image."""
        return replace(self, exclude=None, merge=None) == replace(other, exclude=None, merge=None)

    def for_another_layout(self) -> "SplitOptions":
        unset: dict[str, Any] = dict.fromkeys(("labels", *OF_THE_SOURCE, "group_column", "exclude", "merge"))
        return replace(self, **unset)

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
        names = ("val_fraction", "test_fraction", "group_by", "group_column", "ignore_split")
        in_force = replace(self, group_column=self.group_column or NONE)
        return [name for name in names if name in given and given[name] != getattr(in_force, name)]

    def to_json(self) -> dict[str, Any]:
        return {
            "val_fraction": self.val_fraction,
            "test_fraction": self.test_fraction,
            "group_by": self.group_by,
            "copies": self.copies,
            "test_dir": self.test_dir,
            "labels": self.labels,
            "label_column": self.label_column,
            "label_pattern": self.label_pattern,
            "class_depth": self.class_depth,
            "group_column": self.group_column,
            "exclude": self.exclude,
            "merge": self.merge,
            "ignore_split": self.ignore_split,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "SplitOptions":
        return cls(
            val_fraction=stored["val_fraction"],
            test_fraction=stored["test_fraction"],
            group_by=stored["group_by"],
            copies=stored["copies"],
            test_dir=stored["test_dir"],
            # Format 1 has none of the others.
            labels=stored.get("labels"),
            label_column=stored.get("label_column"),
            label_pattern=stored.get("label_pattern"),
            class_depth=stored.get("class_depth"),
            group_column=stored.get("group_column"),
            exclude=tuple(stored.get("exclude") or ()) or None,
            merge=tuple(stored.get("merge") or ()) or None,
            ignore_split=stored.get("ignore_split", False),
        )
