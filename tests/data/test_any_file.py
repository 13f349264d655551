"""Seeded property tests of the readers."""

import csv
import gzip
import io
import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.files import read_file
from tacl_peft.data.reading.labelled import read_task
from tacl_peft.errors import InputError

SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=60)
AWKWARD = [*",;|\t\n\"'\\#", '""', ", ", "NA", "null", "007", "café", "größer", "日本語", "🙂"]
TEXTS = st.lists(st.sampled_from([*AWKWARD, " the bill ", " is wrong "]), max_size=8).map(
    lambda parts: f"My {''.join(parts)} case"
)
ROWS = st.lists(st.tuples(TEXTS, st.sampled_from(["bug", "None", "-1"])), max_size=12).map(
    lambda rows: [("It is slow", "bug"), ("It is dear", "billing"), *rows]
)


def rows_in(path):
    task, rows = read_task("task", read_file(path), Hints())
    return [
        (text, task.kind.classes[n]) for (text,), n in zip(rows.texts, rows.labels, strict=True)
    ]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("files")


@SEEDED
@given(
    rows=ROWS,
    delimiter=st.sampled_from(",;\t|"),
    lineterminator=st.sampled_from(["\n", "\r\n"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    title=st.sampled_from([[], [["Tickets"], []]]),
    zipped=st.booleans(),
)
def test_any_csv_file_gives_back_its_rows(
    folder, rows, delimiter, lineterminator, quoting, encoding, title, zipped
):
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=lineterminator, quoting=quoting)
    writer.writerows([*title, ("text", "label"), *rows, ("", "")])
    data, path = text.getvalue().encode(encoding), folder / f"a.csv{'.gz' * zipped}"
    path.write_bytes(gzip.compress(data) if zipped else data)
    assert rows_in(path) == rows


@SEEDED
@given(rows=ROWS, escaped=st.booleans())
def test_any_json_file_or_workbook_gives_back_its_rows(folder, rows, escaped):
    lines = [json.dumps({"text": a, "label": b}, ensure_ascii=escaped) for a, b in rows]
    (folder / "a.jsonl").write_text("\n".join(lines), "utf-8")
    (folder / "a.json").write_text(f"[{','.join(lines)}]", "utf-8")
    book = Workbook()
    for row in [("text", "label"), *rows]:
        book.active.append(row)
    book.save(folder / "a.xlsx")
    assert [rows_in(folder / f"a.{kind}") for kind in ("jsonl", "json", "xlsx")] == [rows] * 3


PIECES = [*'[]{}:,;"\n\t\r\0 1', '"text"', '"label"', "text,label\n", "null", "a b c d", "1,5", "é"]


@settings(SEEDED, max_examples=400)
@given(
    data=st.binary() | st.lists(st.sampled_from(PIECES), max_size=40).map("".join).map(str.encode),
    suffix=st.sampled_from(["csv", "tsv", "txt", "json", "jsonl", "csv.gz", "xlsx", "parquet"]),
)
def test_any_bytes_give_rows_or_a_message(folder, data, suffix):
    (path := folder / f"b.{suffix}").write_bytes(data)
    with suppress(InputError):
        task, rows = read_task("task", read_file(path), Hints())
        assert len(rows) > 1 and all(len(texts) == len(task.text_columns) for texts in rows.texts)
