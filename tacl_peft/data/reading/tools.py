"""The exports of labelling tools, turned into plain rows: a column of texts and one of labels.

Each function leaves a table alone unless it is in its tool's layout.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tacl_peft.console import log
from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.label_kind import as_list
from tacl_peft.data.reading.table import Table, records_to_columns, text_of
from tacl_peft.data.spellings import number_in
from tacl_peft.errors import InputError, NeedsHintError, some_of

FASTTEXT_LABEL = re.compile(r"(?<!\S)__label__(\S+)")
_STUDIO_COLUMNS = "annotator", "annotation_id", "created_at", "updated_at", "lead_time"
_PRODIGY_COLUMNS = "answer", "accept", "options", "config", "spans", "score", "priority", "meta"
_MOST_DISPUTES = 20
_BOOLEANS = {"True": 1, "False": 0, "true": 1, "false": 0}
_DOCCANO_JOIN = re.compile(r"(?<=\S)#(?=[^#\s])")  # which leaves C# and #tag whole
_PRINTED_LIST = re.compile(r"""\[\s*(\d*|['"].*['"])\s*\]""", re.DOTALL)


def from_fasttext(lines: Table) -> Table:
    """fastText: each word that begins with `__label__` is a label, wherever it stands."""
    cells = list(map(str, lines.columns["text"]))
    texts = [FASTTEXT_LABEL.sub("", line).strip() for line in cells]
    return replace(
        lines, columns={"text": texts, "label": list(map(FASTTEXT_LABEL.findall, cells))}
    )


def from_annotations(table: Table, hints: Hints) -> tuple[Table, Hints]:
    """Give one row for each text that its annotators accepted and agree on."""
    for tool in _label_studio_full, _label_studio_choices, _label_studio_flat, _prodigy:
        table, hints = tool(table, hints)
    return table, hints


def with_plain_labels(table: Table, label: str, hints: Hints) -> tuple[Table, Hints]:
    """Decode the column `label`, where a tool has packed several labels into it."""
    for tool in _jira, _vectors, _printed_lists, _doccano:
        table, hints = tool(table, label, hints)
    return table, hints


def _label_studio_full(table: Table, hints: Hints) -> tuple[Table, Hints]:
    """Label Studio's JSON: a task has `data` and `annotations`. This gives its flat layout."""
    tasks: Any = table.columns.get("annotations", ())
    has_results = (
        isinstance(a, dict) and "result" in a for t in tasks if type(t) is list for a in t
    )
    if "data" not in table.columns or not any(has_results):
        return table, hints
    rows, records, questions = [], list[dict[str, Any]](), set[str]()
    for row, (data, annotations) in enumerate(zip(table.columns["data"], tasks, strict=True)):
        for annotation in (a for a in annotations or () if not a.get("was_cancelled")):
            answers = _studio_answers(annotation.get("result") or ())
            by = annotation.get("completed_by")
            about: dict[str, Any] = {"id": row, "annotation_id": len(records)}
            about["annotator"] = by.get("email") if type(by) is dict else by
            records.append((data if type(data) is dict else {}) | answers | about)
            rows.append(row)
            questions |= answers.keys()
    if not questions:
        raise NeedsHintError(f"{table.source} has no choice, taxonomy or rating of a whole text.")
    _count_left_out(table, len(table) - len(set(rows)), "have no annotation, or a cancelled one")
    only = min(questions) if len(questions) == 1 else None
    texts = tuple(name.removeprefix("data.") for name in hints.text)
    table = replace(table.take(rows), columns=records_to_columns(records), inner=frozenset())
    return table, replace(hints, text=texts, label=hints.label or only)


def _studio_answers(results: Sequence[Mapping[str, Any]]) -> dict[str, object]:
    """Give each question's answer. One about a span of the text is no label of it."""
    answers: dict[str, object] = {}
    for result in results:
        kind, value = result.get("type"), result.get("value") or {}
        if kind in ("choices", "taxonomy", "rating", "number") and "start" not in value:
            is_tree = kind == "taxonomy"
            answers[result["from_name"]] = (
                list(map("/".join, value[kind])) if is_tree else value[kind]
            )
    return answers


def _label_studio_choices(table: Table, hints: Hints) -> tuple[Table, Hints]:
    """Its JSON-MIN and CSV: one choice is a plain string, and several are `{"choices": [...]}`."""

    def several(cell: Any) -> Any:
        if type(cell) is str and cell.startswith('{"choices"'):
            with suppress(ValueError):
                cell = json.loads(cell)
        return cell.get("choices") if type(cell) is dict else None

    lists = {
        name: [several(cell) or list(filter(None, [text_of(cell)])) for cell in cells]
        for name, cells in table.columns.items()
        if any(type(several(cell)) is list for cell in cells)
    }
    if not lists:
        return table, hints
    table = table.without([f"{name}.choices" for name in lists]).with_columns(lists)
    return table, replace(hints, label=hints.label or (min(lists) if len(lists) == 1 else None))


def _label_studio_flat(table: Table, hints: Hints) -> tuple[Table, Hints]:
    """Its flat layout, with a row for each annotation of a task."""
    if not {"id", "annotator", "annotation_id"} <= table.columns.keys():
        return table, hints
    done = [row for row, cell in enumerate(table.columns["annotation_id"]) if text_of(cell)]
    if not done:
        raise InputError(f"No task in {table.source} has an annotation yet.")
    _count_left_out(table, len(table) - len(done), "have no annotation")
    annotators = table.take(done).columns["annotator"]
    table = table.take(done).without(_STUDIO_COLUMNS)
    label = columns.label_column(table.without(["id"]), hints)
    return _agreed(table, table.columns["id"], annotators, label), replace(hints, label=label)


def _prodigy(table: Table, hints: Hints) -> tuple[Table, Hints]:
    """Prodigy: an `answer` accepts, rejects or ignores a `label`, or the options in `accept`."""
    is_ours = {"answer", "_input_hash"} <= table.columns.keys()
    if not is_ours or hints.label not in (None, "label", "accept"):
        return table, hints
    answers = _prodigy_answers(table.records())
    if not answers:
        raise InputError(f"{table.source} has no accepted answer, so it gives no label.")
    rows, keys, labels = zip(*answers, strict=True)
    refused = {row for row, cell in enumerate(table.columns["answer"]) if cell != "accept"}
    _count_left_out(table, len(refused - {*rows}), "were rejected or ignored")
    internal = [
        n for n in table.columns if n.startswith("_") or n.split(".")[0] in _PRODIGY_COLUMNS
    ]
    table = table.take(rows).without(internal).with_columns({"label": labels})
    texts, annotators = [text for text, _ in keys], [annotator for _, annotator in keys]
    return _agreed(table, texts, annotators, "label"), replace(hints, label="label")


def _prodigy_answers(records: Sequence[Any]) -> list[tuple[int, tuple[Any, Any], list[str]]]:
    """Gather each annotator's labels for each text, which may have been asked one at a time."""
    is_yes_or_no = len({(r.get("label"), r.get("accept") is None) for r in records}) == 1
    accepted = {(r["_input_hash"], r.get("label")) for r in records if r["answer"] == "accept"}
    answers: dict[tuple[Any, Any], tuple[int, list[str]]] = {}
    for row, record in enumerate(records):
        text, label = record["_input_hash"], record.get("label")
        is_accepted = record["answer"] == "accept"
        if is_accepted and label is None:
            names = {option["id"]: option["text"] for option in record.get("options") or ()}
            labels = [key if type(key) is str else names[key] for key in record.get("accept") or ()]
        elif is_accepted:
            labels = [label]
        elif record["answer"] == "reject" and label and (is_yes_or_no or (text, label) in accepted):
            labels = [f"not {label}"] if is_yes_or_no else []  # the latter is a disagreement
        else:
            continue
        annotator = record.get("_annotator_id") or record.get("_session_id")
        _, gathered = answers.setdefault((text, annotator), (row, []))
        gathered += [name for name in labels if name not in gathered]
    return [(row, key, labels) for key, (row, labels) in answers.items()]


def _agreed(table: Table, items: Sequence[Any], annotators: Sequence[Any], label: str) -> Table:
    """Keep one row of each item. Leave out, and name, those whose annotators disagree."""
    by_item: dict[Hashable, list[int]] = defaultdict(list)
    for row, item in enumerate(items):
        by_item[item].append(row)
    lists = (as_list(c) if type(c) is list else [text_of(c)] for c in table.columns[label])
    answers = [", ".join(sorted(labels or ())) or "none" for labels in lists]
    kept, disputes = [], []
    for rows in by_item.values():
        if len({answers[row] for row in rows}) == 1:
            kept.append(rows[0])
            continue
        votes = (f"{text_of(annotators[row]) or 'unnamed'}: {answers[row]}" for row in rows)
        disputes.append(f"{table.place(rows[:1])} ({'; '.join(votes)})")
    if disputes:
        log.warning(
            f"Left out {len(disputes):,} texts of {table.source}, on which the annotators "
            f"disagree: {some_of(disputes, _MOST_DISPUTES)}. Settle them, and export again."
        )
    return table.take(kept)


def _count_left_out(table: Table, count: int, cause: str) -> None:
    if count:
        log.warning(
            f"Left out {count:,} of the {len(table):,} rows of {table.source}: they {cause}."
        )


def _jira(table: Table, label: str, hints: Hints) -> tuple[Table, Hints]:
    """Jira: a field that has several values, such as `Labels`, repeats its column for each."""
    if not (others := [name for name, first in table.repeats.items() if first == label]):
        return table, hints
    if hints.kind != "multilabel":
        raise NeedsHintError(
            f"{table.source} has two columns named {label!r}. If they hold several labels a row, "
            "give --kind multilabel. Otherwise rename one."
        )
    by_row = zip(*(table.columns[name] for name in (label, *others)), strict=True)
    lists = [list(filter(None, map(text_of, cells))) for cells in by_row]
    return table.without(others).with_columns({label: lists}), hints


def _vectors(table: Table, label: str, hints: Hints) -> tuple[Table, Hints]:
    """A 0 or 1 for each class, by position: `[0, 1, 1]` has the labels 1 and 2."""
    vectors = []
    for cell in table.columns[label]:
        vectors.append([number_in(str(_BOOLEANS.get(mark, mark))) for mark in as_list(cell) or ()])
        if text_of(cell) and (len(vectors[-1]) < 2 or not {*vectors[-1]} <= {0, 1}):
            return table, hints
    widths = set(map(len, vectors)) - {0}
    if len(widths) != 1:
        return table, hints
    lists = [[place for place, mark in enumerate(vector) if mark] for vector in vectors]
    is_one_hot = all(len(ids) == 1 for ids, vector in zip(lists, vectors, strict=True) if vector)
    table = replace(table, classes={label: list(map(str, range(widths.pop())))})
    kind = hints.kind or ("classification" if is_one_hot else "multilabel")
    return table.with_columns({label: lists}), replace(hints, kind=kind)


def _printed_lists(table: Table, label: str, hints: Hints) -> tuple[Table, Hints]:
    """pandas: a list is printed into its cell, as `['billing']` or `[]`."""
    cells = table.columns[label]
    if not all(
        type(c) is str and (not c.strip() or _PRINTED_LIST.fullmatch(c.strip())) for c in cells
    ):
        return table, hints
    lists = [as_list(cell) or [] for cell in cells]
    if hints.kind == "classification" and any(labels[1:] for labels in lists):
        return table, hints  # each combination is to be a class
    return table.with_columns({label: lists}), hints


def _doccano(table: Table, label: str, hints: Hints) -> tuple[Table, Hints]:
    """doccano's CSV: `billing#crash` is two labels, if one of them occurs in another cell too."""
    cells = table.columns[label]
    parts = {cell: _DOCCANO_JOIN.split(cell.strip()) for cell in cells if type(cell) is str}
    uses = Counter(part for labels in parts.values() for part in set(labels))
    joined = [
        cell for cell, labels in parts.items() if labels[1:] and any(uses[n] > 1 for n in labels)
    ]
    if not joined or hints.kind not in (None, "multilabel"):
        return table, hints
    if not hints.kind:
        raise NeedsHintError(
            f"{table.source}, {table.place([cells.index(joined[0])])}: {joined[0]!r} may hold "
            "several labels. If so, give --kind multilabel, and else --kind classification."
        )
    return table.with_columns({label: [parts.get(str(cell), cell) for cell in cells]}), hints
