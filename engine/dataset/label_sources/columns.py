"""What a table's columns hold: a label, one yes-or-no for each class, or a group."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict

from imgtui.engine.dataset.label_sources.tables import Rows
from imgtui.engine.dataset.label_sources.words import means_unlabelled
from imgtui.engine.errors import InputError
from imgtui.engine.text import some

_LABEL = re.compile(r"(class|label|category|choice|target)(s|es)?([ _-]?(name|id|idx|index))?|y", re.IGNORECASE)
_PERSON = "patient|subject|person|participant|individual|animal"
_GROUP = re.compile(
    rf"({_PERSON}|lesion|case|study|specimen|slide|video|clip|session|scene|sequence|group)"
    r"([ _-]?(id|no|nr|number|name))?",
    re.IGNORECASE,
)
_NO_VALUE = frozenset({"", "nan", "n/a", "#n/a", "null", "?"})
_YES, _NO = frozenset({"1", "1.0", "true"}), frozenset({"0", "0.0", "false", ""})
_SEPARATOR = re.compile(r"\s*[,;|]\s*")
FEWEST_GROUPS = 5
MOST_FRACTIONS = 10
# If up to this share of the rows have several labels, they are odd rows. Beyond it, that is the dataset's nature.
MAX_ODD_SHARE = 0.1


def find_column(rows: Rows, wanted: str, option: str) -> str:
    """By its name, in any case, or by its number from 1."""
    by_name = {name.casefold(): name for name in rows.columns} | {name: name for name in rows.columns}
    name = by_name.get(wanted) or by_name.get(wanted.casefold())
    if not name and wanted.isdecimal() and 1 <= int(wanted) <= len(rows.names):
        name = by_name.get(rows.names[int(wanted) - 1])
    if name:
        return name
    close = difflib.get_close_matches(wanted, list(rows.columns), 1)
    hint = f"Did you mean `{close[0]}`?" if close else f"Give one of: {some(list(rows.columns), 20)}."
    raise InputError(f"{option} {wanted}: {rows.title} has no such column, besides those of files and splits. {hint}")


def label_columns(rows: Rows) -> list[str]:
    """Those that could be the label. Of an id and a name for the same classes, the name is kept."""
    candidates: list[str] = []
    by_text_first = sorted(rows.columns, key=lambda name: all(map(_is_a_number, set(rows.columns[name][:50]))))
    for name in by_text_first:
        cells = rows.columns[name]
        if _can_be_a_label(name, cells) and not any(same_classes(cells, rows.columns[other]) for other in candidates):
            candidates.append(name)
    # `person` or `scene` is the label only where nothing else can be.
    no_groups = [name for name in candidates if not _looks_like_groups(name, rows.columns[name])]
    return [name for name in rows.columns if name in (no_groups or candidates)]


def obvious_label_column(rows: Rows, candidates: list[str]) -> str | None:
    """The only candidate, or the only one that is called a label or says the same as a column that is."""
    called_so = [cells for name, cells in rows.columns.items() if is_called_a_label(name)]
    named = [name for name in candidates if any(same_classes(rows.columns[name], cells) for cells in called_so)]
    # Beside an empty label column, or where only groups are left, the one candidate is doubtful.
    best = named or [name for name in candidates if not called_so and not _looks_like_groups(name, rows.columns[name])]
    return best[0] if len(best) == 1 else None


def is_called_a_label(name: str) -> bool:
    return bool(_LABEL.fullmatch(name))


def group_columns(rows: Rows) -> list[str]:
    return [name for name, cells in rows.columns.items() if _looks_like_groups(name, cells)]


def names_people(name: str) -> bool:
    return bool(re.match(_PERSON, name, re.IGNORECASE))


def holds_only_groups(rows: Rows) -> bool:
    """Then it says who is in each picture, and another table may have the labels."""
    return not yes_no_columns(rows) and set(label_columns(rows)) <= set(group_columns(rows))


def _looks_like_groups(name: str, cells: list[str]) -> bool:
    return bool(_GROUP.fullmatch(name)) and FEWEST_GROUPS <= len(set(cells) - {""}) < len(cells) - cells.count("")


def same_classes(one: list[str], other: list[str]) -> bool:
    return len(set(one)) == len(set(other)) == len(set(zip(one, other, strict=True)))


def yes_no_columns(rows: Rows) -> list[str]:
    """The columns of a table that has one for each class, or none."""
    names = [name for name, cells in rows.columns.items() if {cell.lower() for cell in set(cells)} <= _YES | _NO]
    names = [name for name in names if any(rows.columns[name])]
    has_a_label = any(map(is_called_a_label, rows.columns))
    return names if rows.has_header and len(names) > 1 and not has_a_label else []


def ticked(rows: Rows, names: list[str]) -> list[list[str]]:
    """For each row, the columns that say yes."""
    ticks: list[list[str]] = [[] for _ in rows.pictures]
    for name in names:
        for row, cell in enumerate(rows.columns[name]):
            if cell != "0" and cell.lower() in _YES:
                ticks[row].append(name)
    return ticks


def filled_rows(rows: Rows, names: list[str]) -> list[bool]:
    """For each row, whether it has anything in these columns."""
    return [any(cells) for cells in zip(*(rows.columns[name] for name in names), strict=True)]


def yes_or_no(rows: Rows, name: str, names: list[str]) -> list[str]:
    """One of the yes-or-no columns as a task. A row with nothing in any of them has no label."""
    answers = zip(rows.columns[name], filled_rows(rows, names), strict=True)
    return [(name if cell.lower() in _YES else f"not {name}") if filled else "" for cell, filled in answers]


def spellings(cells: list[str]) -> dict[str, str]:
    """Each cell's class, or "". Those that differ in case or spacing take the commonest form, but `A` is not `a`."""
    tidy = {
        cell: re.sub(r"^(-?\d+)\.0+$", r"\1", unicodedata.normalize("NFC", " ".join(cell.split())))
        for cell in set(cells)
    }
    no_value = _NO_VALUE if "+" in tidy else _NO_VALUE | {"-"}
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for cell, number in sorted(Counter(cells).items()):
        forms[_spelling_key(tidy[cell])][tidy[cell]] += number
    return {
        cell: ""
        if text.lower() in no_value or means_unlabelled(text)
        else forms[_spelling_key(text)].most_common(1)[0][0]
        for cell, text in tidy.items()
    }


def lists_of_labels(classes: set[str]) -> set[str]:
    """The names that are several labels in one cell: each of their parts occurs elsewhere too."""
    words = {word for name in classes for word in name.split()}
    # Names such as `ace of spades` share their words too, but lists of tags come in many lengths.
    lengths = {len(name.split()) for name in classes if name}
    are_tags = len(classes) >= 10 and 2 * len(words) <= len(classes) and len(lengths) > 2
    parts_of = {
        name: name.split() if are_tags and not _SEPARATOR.search(name) else _SEPARATOR.split(name) for name in classes
    }
    uses = Counter(part.casefold() for parts in parts_of.values() for part in set(parts))
    return {
        name for name, parts in parts_of.items() if len(parts) > 1 and all(uses[part.casefold()] > 1 for part in parts)
    }


def _spelling_key(text: str) -> str:
    return text if len(text) == 1 else text.casefold()


def _can_be_a_label(name: str, cells: list[str]) -> bool:
    values = set(cells) - {""}
    if is_called_a_label(name):
        return len(values) > 1
    is_measured = len(values) > MOST_FRACTIONS and any(_is_a_number(value) and "." in value for value in values)
    repeats = 2 * len(values) <= len(cells) - cells.count("")
    return len(values) > 1 and repeats and not is_measured


def _is_a_number(cell: str) -> bool:
    return bool(re.fullmatch(r"[-+]?[\d.]*(e[-+]?\d+)?", cell))
