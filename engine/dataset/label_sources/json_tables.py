"""The cells of a label table that is written as JSON or JSON Lines."""

import json
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from typing import Any

from imgtui.engine.errors import InputError

# The header, the columns and each row's position.
Cells = tuple[list[str], list[list[str]], list[int]]

REMEDY = 'Write a list like [{"file": "a.jpg", "label": "cat"}], or save the labels as CSV.'


def read_json_lines(path: Path, text: str) -> Cells:
    decoder = _decoder(path)
    lines = {number: line for number, line in enumerate(text.split("\n"), 1) if line.strip()}
    records = [_parse(path, decoder, line, number) for number, line in lines.items()]
    return _from_records(path, records, list(lines))


def read_json(path: Path, text: str, names_a_picture: Callable[[str], bool]) -> Cells:
    document = _parse(path, _decoder(path), text, 1)
    if isinstance(document, list):
        return _from_records(path, document, list(range(1, len(document) + 1)))
    if not isinstance(document, dict):
        raise InputError(f"{path} holds a single value, not a table. {REMEDY}")
    if "images" in document and ("annotations" in document or "categories" in document):
        raise InputError(f"{path} looks like COCO, which marks objects inside pictures. {REMEDY}")

    if isinstance(document.get("labels"), dict):
        labels = document["labels"]
        if isinstance(document.get("classes"), list):
            labels = {name: _class_name(path, name, label, document["classes"]) for name, label in labels.items()}
    else:
        labels = document
        _check_names_are_keys(path, labels, names_a_picture)
    columns = [[name.strip() for name in labels], [_cell(path, name, label) for name, label in labels.items()]]
    return ["file", "label"], columns, list(range(1, len(labels) + 1))


def _decoder(path: Path) -> json.JSONDecoder:
    def without_conflicts(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        # json keeps the last of two equal keys, which would hide two labels that disagree.
        merged = dict(pairs)
        if len(merged) < len(pairs):
            for key, value in pairs:
                if value != merged[key]:
                    raise InputError(f'{path} gives "{key}" twice, with different values. Remove one of them.')
        return merged

    # A decimal keeps its spelling, and NaN is how Python writes a missing value.
    return json.JSONDecoder(
        object_pairs_hook=without_conflicts,
        parse_float=str,
        parse_constant=lambda name: None if name == "NaN" else name,
    )


def _parse(path: Path, decoder: json.JSONDecoder, text: str, first_line: int) -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise InputError(
            f"{path}, line {line}, is not valid JSON: {error.msg} (column {error.colno}). Correct that line. "
            "A .json file holds one list or object, and a .jsonl file has one object on each line."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path} is nested too deeply, or has a number that is too long. {REMEDY}") from error


def _from_records(path: Path, records: list[Any], positions: list[int]) -> Cells:
    for position, record in zip(positions, records, strict=True):
        if not isinstance(record, dict):
            found = "a list" if isinstance(record, list) else "a single value"
            raise InputError(f"{path}: entry {position} is {found}, not an object with named fields. {REMEDY}")
    keys = list(dict.fromkeys(chain.from_iterable(records)))
    # With a new key in each record, the columns would need memory for the square of the rows.
    if len(keys) > 100 and len(keys) >= len(records) > 100:
        raise InputError(f"{path} is a list of objects that do not share their fields. {REMEDY}")
    columns = [[_cell(path, key, record.get(key)) for record in records] for key in keys]
    return [key.strip() for key in keys], columns, positions


def _check_names_are_keys(path: Path, labels: dict[str, Any], names_a_picture: Callable[[str], bool]) -> None:
    for key, value in islice(labels.items(), 50):
        items = value[:50] if isinstance(value, list) else []
        if any(isinstance(item, str) and "." in item and names_a_picture(item) for item in items):
            raise InputError(f'{path} looks like lists of pictures, such as the one under "{key}". {REMEDY}')
    if labels and not any(names_a_picture(key.strip()) for key in labels):
        keys = ", ".join(f'"{key}"' for key in islice(labels, 4))
        raise InputError(f"{path} is an object whose keys ({keys}) name none of the pictures. {REMEDY}")


def _class_name(path: Path, name: str, label: Any, classes: list[Any]) -> Any:
    """FiftyOne gives a label as its place in the list of classes."""
    if isinstance(label, list):
        return [_class_name(path, name, item, classes) for item in label]
    if not isinstance(label, int):
        return label
    if not 0 <= label < len(classes):
        raise InputError(
            f'{path} gives "{name}" class number {label}, but lists {len(classes)} classes, counted from 0. '
            "Correct the number, or add the class."
        )
    return classes[label]


def _cell(path: Path, key: str, value: Any) -> str:
    if isinstance(value, str):
        return value.strip()
    if value is None:
        return ""
    if isinstance(value, int):
        return str(value).lower()  # true and false, as the file spells them
    if isinstance(value, list) and not any(isinstance(item, list | dict) for item in value):
        return ", ".join(_cell(path, key, item) for item in value if item is not None)
    raise InputError(f'{path} has nested data under "{key}", like boxes or an annotation tool\'s export. {REMEDY}')
