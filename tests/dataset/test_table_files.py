import csv
import io
import json
import random
from pathlib import Path

import pytest

from imgtui.engine.dataset.label_sources.table_files import MAX_BYTES, Table, read_table
from imgtui.engine.errors import InputError

NAMES = {"a.jpg", "b.jpg", "c.jpg", "image.jpg", "my photo.jpg", "x, y.jpg", "é.jpg", "#1.jpg", "IMG_2.jpg"}
PLAIN = "file,label\na.jpg,cat\nb.jpg,dog\nc.jpg,cat\n"
COLUMNS = [["a.jpg", "b.jpg", "c.jpg"], ["cat", "dog", "cat"]]


def names_a_picture(cell: str) -> bool:
    name = cell.replace("\\", "/").rpartition("/")[2]
    return name in NAMES or f"{name}.jpg" in NAMES or (name.isdecimal() and len(name) < 3)


def read(folder: Path, content: str | bytes, name: str = "labels.csv") -> Table:
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, names_a_picture)


def rows(table: Table) -> list[str]:
    return ["|".join(row) for row in zip(*table.columns, strict=True)]


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.replace(",", gap) for gap in (",", ";", "\t", "|", " ", "    ", ", ", " , ", " \t")),
        *(PLAIN.replace("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", ",,\n", "\n,,,\n", " \n")),
        *(top + PLAIN for top in ("Labels 2024\n\n", "Labels,\n,\n", "By me, today\n", "# a, b\n" * 100, "# ")),
        PLAIN.encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "sep=;\n" + PLAIN.replace(",", ";"),
        PLAIN.replace("dog", ' "dog" '),
        PLAIN.replace("dog", "dog,"),
        PLAIN.replace("label\n", "label\n# checked\n") + "# the end\n",
        PLAIN.strip(),
    ],
)
def test_one_table_saved_in_many_ways_gives_the_same_cells(tmp_path: Path, content: str | bytes) -> None:
    table = read(tmp_path, content)
    assert (table.header, table.columns) == (["file", "label"], COLUMNS)


@pytest.mark.parametrize(
    ("content", "header", "expected"),
    [
        (",Image,Category\r\n0,12,A\r\n1,13,B\r\n", ["", "Image", "Category"], ["0|12|A", "1|13|B"]),
        ("filename, 0, 1\na.jpg, 0, 1\nb.jpg, 1, 0", ["filename", "0", "1"], ["a.jpg|0|1", "b.jpg|1|0"]),
        ("image,label\na.jpg,cat\nb.jpg,dog", ["image", "label"], ["a.jpg|cat", "b.jpg|dog"]),
        ("#,file\n1,a.jpg\n2,b.jpg", ["#", "file"], ["1|a.jpg", "2|b.jpg"]),
        ("file,size\n,mm\na.jpg,3", ["file", "size"], ["|mm", "a.jpg|3"]),
        ("file,label\nTBD,fox\na.jpg,cat", ["file", "label"], ["TBD|fox", "a.jpg|cat"]),
        ("file,size\na.jpg,3\nTotal,3", ["file", "size"], ["a.jpg|3", "Total|3"]),
        ("gone.jpg,fox\na.jpg,cat", None, ["gone.jpg|fox", "a.jpg|cat"]),
        ("gone,cat\na,cat\nb,dog", None, ["gone|cat", "a|cat", "b|dog"]),
        ("IMG_1,fox\nIMG_2,cat", None, ["IMG_1|fox", "IMG_2|cat"]),
        ("999,fox\n12,cat", None, ["999|fox", "12|cat"]),
        ("#1.jpg,fox\na.jpg,cat", None, ["#1.jpg|fox", "a.jpg|cat"]),
        ("My labels\na.jpg, 17, 3\nb.jpg, 2, 1", None, ["a.jpg|17|3", "b.jpg|2|1"]),
        ("d\\a.jpg  0.33  mono\nd\\b.jpg  1.0   poly", None, ["d\\a.jpg|0.33|mono", "d\\b.jpg|1.0|poly"]),
        ("my photo.jpg  big cat\na.jpg  dog", None, ["my photo.jpg|big cat", "a.jpg|dog"]),
        ("12;cat;0,5\n999;dog;1,25", None, ["12|cat|0,5", "999|dog|1,25"]),
        ("file name\nmy photo.jpg\nx, y.jpg\na.jpg", ["file name"], ["my photo.jpg", "x, y.jpg", "a.jpg"]),
        ('My Photos/a.jpg\nMy Photos/b.jpg\n"x, y.jpg"', None, ["My Photos/a.jpg", "My Photos/b.jpg", "x, y.jpg"]),
        ("file,label\na.jpg\nb.jpg\nc.jpg,cat", ["file", "label"], ["a.jpg|", "b.jpg|", "c.jpg|cat"]),
        ("name,size\nfox,3\nowl,4", ["name", "size"], ["fox|3", "owl|4"]),
    ],
)
def test_titles_headers_and_data_are_told_apart(
    tmp_path: Path, content: str, header: list[str] | None, expected: list[str]
) -> None:
    table = read(tmp_path, content)
    assert (table.header, rows(table)) == (header, expected)


def test_line_numbers_count_titles_empty_rows_and_quoted_newlines(tmp_path: Path) -> None:
    table = read(tmp_path, 'sep=,\nTitle\nfile,note\na.jpg,"one\ntwo"\n,\nb.jpg,' + "x" * 300_000)
    assert table.lines == [4, 7]
    assert table.columns[1] == ["one\ntwo", "x" * 300_000]


def test_a_stray_byte_in_a_note_harms_no_other_cell(tmp_path: Path) -> None:
    table = read(tmp_path, "file,label,note\né.jpg,café,37".encode() + b"\xb0C\nb.jpg,dog,\n")
    assert rows(table) == ["é.jpg|café|37\ufffdC", "b.jpg|dog|"]


def test_whatever_a_csv_writer_saves_is_read_back(tmp_path: Path) -> None:
    generator = random.Random(0)
    notes = ["", "0,5", "a; b", 'say "hi"', "one\ntwo", "see 3", "tab\there", "12"]
    for _ in range(200):
        order = generator.sample(range(3), 3)
        written = [["file", "label", "note"]]
        written += [[name, generator.choice(["cat", "big dog", "1"]), generator.choice(notes)] for name in COLUMNS[0]]
        written = [[row[index] for index in order] for row in written]
        text = io.StringIO()
        quoting = generator.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(text, delimiter=generator.choice(",;\t"), quoting=quoting).writerows(written)
        table = read(tmp_path, text.getvalue())
        assert (table.header, rows(table)) == (written[0], ["|".join(row) for row in written[1:]]), text.getvalue()


def test_random_text_is_read_or_refused_but_never_crashes(tmp_path: Path) -> None:
    generator = random.Random(0)
    pieces = ["a.jpg", "b", "12", "cat", "sep=", "é", *',,;\t  "#\n\n\n\r']
    for _ in range(500):
        try:
            table = read(tmp_path, "".join(generator.choices(pieces, k=generator.randrange(25))))
        except InputError:
            continue
        assert {len(column) for column in table.columns} == {len(table.lines)}
        assert table.header is None or len(table.header) == len(table.columns)


@pytest.mark.parametrize(
    ("name", "document", "expected"),
    [
        ("l.json", [{"file": "a.jpg", "label": 1.5}, {"label": None, "file": "b.jpg"}], ["a.jpg|1.5", "b.jpg|"]),
        ("l.json", {"a.jpg": ["cat", 2], "b.jpg": True}, ["a.jpg|cat, 2", "b.jpg|true"]),
        ("l.json", {"classes": ["cat", "dog"], "labels": {"a": 1, "b": None}}, ["a|dog", "b|"]),
    ],
)
def test_json_shapes_become_text(tmp_path: Path, name: str, document: object, expected: list[str]) -> None:
    table = read(tmp_path, json.dumps(document), name)
    assert (table.header, rows(table), table.lines) == (["file", "label"], expected, [1, 2])


def test_json_lines_keep_their_line_numbers(tmp_path: Path) -> None:
    table = read(tmp_path, '\ufeff{"file": "a.jpg"}\r\n\r\n{"file": "b.jpg", "label": 0}\r\n', "metadata.jsonl")
    assert table == Table(["file", "label"], [["a.jpg", "b.jpg"], ["", "0"]], [1, 3])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("l.csv", PLAIN.replace("dog", '"dog'), "line 3, opens a quote"),
        ("l.csv", 'file,label\na.jpg,"cat\nb.jpg,dog"\nc.jpg,cat\n', "line 2, opens a quote"),
        ("l.csv", PLAIN.replace("dog", "A, B"), "line 3, has 3 cells"),
        ("l.csv", "file,label,note\na.jpg,cat,\nb.jpg,A, B,\nc.jpg,cat,\n", "line 3, has 4 cells"),
        ("l.txt", "a.jpg cat\nb.jpg big dog\nc.jpg cat\n", "line 2, has 3 cells"),
        ("l.csv", PLAIN.replace("cat", "café").encode("cp1252"), "Windows-1252"),
        ("l.csv", PLAIN.replace("a.jpg", "é.jpg").encode("cp1252"), "Windows-1252"),
        ("l.csv", PLAIN.encode("utf-16-le"), "UTF-16"),
        ("l.csv", "", "no rows"),
        ("l.csv", "file,label\n", "no rows"),
        ("l.xlsx", b"PK", "Save it as CSV"),
        ("l.json", '{"images": [], "annotations": []}', "COCO"),
        ("l.json", '{"0": ["a.jpg"], "1": ["b.jpg"]}', "lists of pictures"),
        ("l.json", '{"version": 2}', "name none of the pictures"),
        ("l.json", '{"a.jpg": "cat", "a.jpg": "dog"}', "twice"),
        ("l.json", '{"classes": ["cat"], "labels": {"a": -1}}', "class number -1"),
        ("l.json", '[{"file": "a.jpg", "boxes": [[1, 2]]}]', "nested data"),
        ("l.json", '["a.jpg"]', "single value"),
        ("l.jsonl", '{"file": "a.jpg"}\n{"file": \n', "line 2, is not valid JSON"),
    ],
)
def test_what_cannot_be_read_safely_names_the_file_and_the_cause(
    tmp_path: Path, name: str, content: str | bytes, cause: str
) -> None:
    with pytest.raises(InputError, match=f"{name}.*{cause}"):
        read(tmp_path, content, name)


def test_a_missing_or_huge_file_is_refused(tmp_path: Path) -> None:
    path = tmp_path / "labels.csv"
    with pytest.raises(InputError, match="Cannot read"):
        read_table(path, names_a_picture)
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="over 500 MB"):
        read_table(path, names_a_picture)
