"""Files as people save them. Those in `tests/cases` are model-written."""

import json
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest

from tacl_peft.data.reading import files
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.files import read_file
from tacl_peft.data.reading.labelled import read_task, read_test
from tacl_peft.errors import InputError

CASES = Path(__file__).parents[1] / "cases"


def read(path, **hints):
    task, rows = read_task("task", read_file(path, Hints(**hints)), Hints(**hints))
    labels = (
        [task.kind.classes[n] for n in rows.labels] if task.kind.classes else rows.labels.tolist()
    )
    return task, list(zip(rows.texts, labels, strict=True))


@pytest.fixture
def write(tmp_path):
    def write(text, name="task.csv"):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return write


def test_the_clean_file():
    task, rows = read(CASES / "clean.csv")
    assert (task.kind.name, task.metric) == ("classification", "macro_f1")
    assert Counter(label for _, label in rows) == {"billing": 4, "bug": 4, "question": 4}


@pytest.mark.parametrize(
    ("name", "note"),
    [
        ("excel-european", ""),
        ("bom-and-spaces", ""),
        ("label-case", "joined"),
        ("with-id-column", ""),
        ("empty-cells", "lines 7, 8"),
    ],
)
def test_a_file_saved_another_way_has_the_same_rows(name, note, caplog):
    assert read(CASES / f"{name}.csv")[1] == read(CASES / "clean.csv")[1]
    assert note in caplog.text if note else not caplog.text


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.tsv", lambda frame, path: frame.to_csv(path, sep="\t", index=False)),
        ("a.csv", lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16")),
        ("a.tsv", lambda frame, path: frame.to_csv(path, sep=";", index=False)),
        ("a.CSV", lambda frame, path: frame.to_csv(path, quoting=1, lineterminator="\r")),
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.parquet", lambda frame, path: frame.to_parquet(path)),
        ("a.csv.gz", lambda frame, path: frame.to_csv(path, sep=";", encoding="cp1252")),
        ("a.jsonl.gz", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.json", lambda frame, path: frame.to_json(path, orient="records", lines=True)),
        ("a.jsonl", lambda frame, path: frame.to_json(path, orient="records", indent=2)),
        *(
            ("a.json", lambda frame, path, orient=orient: frame.to_json(path, orient=orient))
            for orient in ("records", "columns", "index", "split", "table")
        ),
        ("a.json", lambda frame, path: path.write_text(json.dumps(frame.to_dict("list")))),
        ("a.txt", lambda frame, path: frame.to_csv(path, sep="\t", encoding="utf-16")),
        ("a.xlsx", lambda frame, path: frame.to_excel(path)),
        ("a.xlsx", lambda frame, path: frame.to_excel(path, index=False, startrow=3, startcol=2)),
        ("a.csv", lambda frame, path: frame.to_csv(path, index=False, header=False)),
    ],
)
def test_each_format_has_the_same_rows(tmp_path, name, save):
    frame = pd.read_csv(CASES / "clean.csv")
    frame.iloc[0, 0] = 'He said "no", twice;\nthen\tleft'
    save(frame, tmp_path / name)
    assert read(tmp_path / name)[1] == [((text,), label) for text, label in frame.to_numpy()]


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        ("minus-one-labels", ("-1", "1")),
        ("float-classes", ("0", "1")),
        ("gapped-classes", ("1", "2", "5")),
    ],
)
def test_numbers_as_classes(name, classes):
    assert read(CASES / f"{name}.csv")[0].kind.classes == classes


def test_words_for_missing_values_stay_text():
    task, rows = read(CASES / "missing-value-words.csv")
    assert len(rows) == 8
    assert {("null",), ("NA",), ("nan",), ("123",)} <= {texts for texts, _ in rows}
    assert "None" in task.kind.classes


def test_an_open_quote_swallows_no_rows():
    lines = (CASES / "open-quote.tsv").read_text().splitlines()[1:]
    assert [text for (text,), _ in read(CASES / "open-quote.tsv")[1]] == [
        line.split("\t")[0] for line in lines
    ]


def test_quotes_that_first_come_late_in_a_file_are_quotes(write):
    plain = "".join(f"row number {n},{'ab'[n % 2]}\n" for n in range(500))
    assert read(write(f'text,label\n{plain}"one, ""two""",a\n'))[1][-1] == (('one, "two"',), "a")


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("question,sentence", "who is {n},it is he {n}", ("question", "sentence")),
        ("claim,evidence", "this is so {n},it says so {n}", ("claim", "evidence")),
        ("name,message", "Ann Lee,it is broken {n}", ("message",)),
        ("text,label_text", "it is broken {n},of the class {label}", ("text",)),
        ("text,notes", "it is broken {n},", ("text",)),
    ],
)
def test_the_text_columns(write, header, row, expected):
    lines = [f"{row.format(n=n, label=n % 2)},{n % 2}\n" for n in range(8)]
    assert read(write(f"{header},label\n" + "".join(lines)))[0].text_columns == expected


@pytest.mark.parametrize("name", ["a.csv", "a.tsv"])
@pytest.mark.parametrize(
    "texts",
    [
        ["the cat sat down", "a dog ran off", "it is so", "we are not"],
        ["one; two", "three, four", "five", "six | seven", 'a "word", and/or \\, more'],
    ],
)
def test_a_lone_column_is_not_split(tmp_path, name, texts):
    separator = "\t" if name.endswith("tsv") else ","
    pd.DataFrame({"text": texts}).to_csv(tmp_path / name, index=False, sep=separator)
    assert read_file(tmp_path / name).columns == {"text": texts}


def test_labels_that_differ_only_in_how_they_were_typed_are_one_class(write):
    task, _ = read(
        write("text,label\na,café\nb,café\nc,cafe\u0301\nd,bug\ne,bug\nf,Bug.\ng,\uff42ug\n")
    )
    assert task.kind.classes == ("bug", "café")


@pytest.mark.parametrize(
    ("cells", "labels"),
    [
        (["3,5", "0,125", "1,250"], [3.5, 0.125, 1.25]),
        (["2", "5", "2,5"], [2, 5, 2.5]),
        (["1,0", "0,0"], ["1", "0"]),
    ],
)
def test_decimal_commas(write, cells, labels):
    path = write("text;score\n" + "".join(f"a b;{cell}\n" for cell in cells))
    assert [label for _, label in read(path)[1]] == labels


def test_a_comma_that_may_mark_thousands_is_refused(write):
    with pytest.raises(InputError, match="line 3"):
        read(write("text;score\na b;3\nc d;1,250\n"), kind="regression")


@pytest.mark.parametrize(
    "title",
    ["Tickets\n", "sep=,\n", "Tickets, March\n", "Tickets,\n,\nExported on,1 May\n\n"],
)
def test_a_title_is_passed_over(write, title):
    clean = (CASES / "clean.csv").read_text(encoding="utf-8")
    assert read(write(title + clean))[1] == read(CASES / "clean.csv")[1]


def test_a_block_of_notes_above_unusual_column_names_is_passed_over(write):
    rows = "".join(f"{n},it is broken {n},{'ab'[n % 2]}\n" for n in range(8))
    task, found = read(write(f"Exported on,1 May\n\nticket,body,topic\n{rows}"))
    assert (task.text_columns, task.label_column, len(found)) == (("body",), "topic", 8)


def test_joined_files_lose_their_second_header_and_a_failed_formula_is_no_class(write, caplog):
    clean = (CASES / "clean.csv").read_text(encoding="utf-8")
    assert read(write(f"{clean}{clean}a b c,#N/A\n"))[1] == 2 * read(CASES / "clean.csv")[1]
    assert "repeats of the header" in caplog.text and "line 27" in caplog.text


def test_a_column_may_be_named_after_one_of_its_classes(write):
    path = write("body,spam\nbuy it now,spam\nsee you soon,ham\nwin big now,spam\nok by me,ham\n")
    assert len(read(path, header=True)[1]) == len(read(path, label="spam")[1]) == 4
    assert len(read(path, header=False, label="2")[1]) == 5


def test_labels_with_commas_or_slashes_may_be_one_class_each(write):
    text = 'text,label\na,"Returns, refunds"\nb,Billing/Card\nc,Billing/Tax\nd,Billing\n'
    assert len(read(write(text))[0].kind.classes) == 4
    assert (
        len(read(write('text,label\na,"x, y"\nb,x\n'), kind="classification")[0].kind.classes) == 2
    )


def test_a_workbook_with_several_sheets_needs_one_named(tmp_path):
    frame, path = pd.read_csv(CASES / "clean.csv"), tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        for name, rows in {"Empty": pd.DataFrame(), "2024": frame[:6], "New": frame}.items():
            rows.to_excel(book, sheet_name=name, index=False)
    with pytest.raises(InputError, match=r"'2024', 'New'. Name one with --sheet"):
        read(path)
    assert [len(read(path, sheet=name)[1]) for name in ("2024", "new")] == [6, 12]
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Read me": ["One", "Two"]}).to_excel(book, sheet_name="Notes", index=False)
        frame.to_excel(book, sheet_name="Rows", index=False)
    assert len(read(path)[1]) == 12


def test_a_total_is_no_row(write, caplog):
    assert len(read(write("text,score\na b,0.5\nc d,2\nTotal,2.5\n"))[1]) == 2
    assert "line 4" in caplog.text


def test_text_that_first_leaves_ascii_late_in_a_file_is_utf_8(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_HEAD_BYTES", 100)
    text, path = "text,label\n" + "plain words,a\n" * 20 + "café,b\n", tmp_path / "a.csv"
    path.write_bytes(text.encode())
    assert read(path)[1][-1] == (("café",), "b")
    path.write_bytes(text.encode("cp1252"))
    with pytest.raises(InputError, match=r"mixes encodings.*xe9,b.*UTF-8"):
        read(path)


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        (
            "Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\n",
            '{0}\t7{1}\t8{1}\t" So {1}\tNo {1}',
            "Quality",
        ),
        (
            "\tid\tsentence1\tsentence2\tsimilarity\n",
            "{1}\ta{1}\tone {1}\ttwo {1}\t{0}.5",
            "similarity",
        ),
        ("", "ab04\t{0}\t\tThe cat number {1} sat.", "2"),
    ],
    ids=["mrpc", "cs224n", "cola"],
)
def test_the_layouts_of_the_original_files(write, header, row, expected):
    task, rows = read(write(header + "".join(f"{row.format(n % 2, n)}\n" for n in range(12))))
    assert (task.label_column, len(task.text_columns), len(rows)) == (
        expected,
        1 + bool(header),
        12,
    )


def test_a_stray_nul_is_dropped(write):
    padded = (CASES / "clean.csv").read_text(encoding="utf-8").replace("month", "month\0")
    assert read(write(padded))[1] == read(CASES / "clean.csv")[1]


def test_fractions_are_scores_and_whole_numbers_are_when_asked(write):
    assert read(write("text,score\nfine day,0.5\nbad day,2\n"))[0].metric == "pearson"
    assert [
        label for _, label in read(write("text,label\na b,1\nc d,5\n"), kind="regression")[1]
    ] == [1, 5]


def test_one_mapping_serves_train_and_test_and_an_unseen_label_is_named(write, caplog):
    task, _ = read(write("text,label\na,cat\nb,dog\nc,emu\n"))
    test = read_test(task, read_file(write("label,body\nemu,d\nfox,e\nCat,f\n")), Hints())
    assert (test.labels.tolist(), test.texts[0]) == ([2, 3, 0], ("d",))
    assert "'fox'" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.csv", "", "has no rows"),
        ("a.csv", "text,label\n", "has no rows"),
        ("a.csv", "text,text,label\na,b,c\n", "two columns named 'text'"),
        ("a.csv", "text,label\none,a\ntwo, and more,b\nthree,a\n", "line 3"),
        ("a.csv", "one,two\nred fish,up high\nblue fish,down low\n", "--label"),
        ("a.csv", "x,y,z,label\na b,c d,e f,1\ng h,i j,k l,0\n", "--text"),
        ("a.csv", "text,title,label\na b c,d e f,1\ng h i,j k l,0\n", "--text"),
        ("a.csv", "a b,x\nc d,y\ne f,x\ng h,y\ni j,x\n", "line 1: 'x'.*--no-header"),
        *(
            ("a.csv", f'text,label\na,bug\nb,billing\nc,"{cell}"\n', "line 4.*several labels")
            for cell in ("bug, billing", "Bug;other", "bug|billing", "bug/billing", "['bug', 'x']")
        ),
        ("a.csv", 'text,label\na,1\nb,2\nc,"1,2"\n', "line 4.*several labels"),
        ("a.csv", "text,label\n" + "".join(f"a b,c{n}\n" for n in range(1001)), "1,000 classes"),
        ("a.csv", f"text,label\na,b\n{'x' * 1_000_001},c\n", "line 3.*1,000,000 characters"),
        ("a.csv", "text,label\n" + "a,b\n" * 300 + '"' + "x,y\n" * 300_000, "line 302.*quote"),
        ("a.jsonl", json.dumps({"text": "x" * 1_000_001}), "line 1.*1,000,000 characters"),
        ("a.json", "[" * 100_000, "Cannot read"),
        ("a.json", '[\n{"text": "a"},\n\n{"text" "b"}]', "line 4"),
        ("a.json", "[1, 2]", "a list of rows"),
        ("a.csv.gz", "text,label\n", "Cannot read"),
        ("a.xlsx", "text,label\n", "Save it again"),
        ("a.csv", "text,label\na,0.5\nb,1.5\nc,n/a\n", "also 'n/a'"),
        ("a.csv", "text,label\n" + "".join(f"a b,{n}\n" for n in range(40)), "--kind"),
        ("a.csv", (CASES / "one-class.csv").read_text(), "one class only"),
        ("a.jsonl", (CASES / "withheld-labels.jsonl").read_text(), "withheld"),
        ("a.jsonl", '{"text": "a", "label": 1}\n{"text": \n', "line 2"),
        ("a.jsonl", json.dumps({"text": "a", "label": ["x", "y"]}), "every .label. is .x; y."),
        ("a.jsonl", json.dumps({"text": "a", "label": {"x": "y"}}), "several labels"),
        ("a.parquet", "not parquet", "Cannot read"),
        ("a.docx", "text", "should end in"),
    ],
    ids=lambda value: value[:20],
)
def test_a_refusal_names_the_cause(write, name, text, message):
    with pytest.raises(InputError, match=message):
        read(write(text, name))


def test_a_nested_field_of_an_early_chunk_alone_is_still_known_as_nested(tmp_path, monkeypatch):
    monkeypatch.setattr("tacl_peft.data.reading.table.CHUNK_ROWS", 1)
    (tmp_path / "a.jsonl").write_text('{"text": "a", "meta": {"id": 1}}\n{"text": "b"}\n')
    assert read_file(tmp_path / "a.jsonl").inner == {"meta.id"}
