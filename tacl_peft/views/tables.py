"""Rows of text as a table: for a terminal, in Markdown or in CSV. The first row is the header."""

import html
import json
import re
from collections.abc import Callable, Iterable, Sequence

from tacl_peft.console import one_line
from tacl_peft.data.formulas import escape_formula


def aligned(rows: Sequence[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def plain(text: object) -> str:
    """Give Markdown that shows just this text. Inside a word, an underscore is no markup."""
    escaped = html.escape(one_line(str(text)), quote=False).replace(" &gt; ", " > ")  # as in paths
    return re.sub(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)", r"\\\g<0>", escaped)


def markdown(rows: Sequence[Sequence[object]], cell: Callable[[object], str] = plain) -> str:
    header, *body = (list(map(cell, row)) for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def cell_text(value: object) -> str:
    """Write a value as the text of one cell."""
    if isinstance(value, list | tuple | dict):
        value = json.dumps(value, default=str, ensure_ascii=False)
    text = "" if value is None else str(value)
    return text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")


def csv_cell(value: object) -> str:
    """Write a value as text. An apostrophe keeps a spreadsheet from running it as a formula."""
    return escape_formula(cell_text(value).replace("\0", ""))


def labels_cell(labels: Sequence[str], classes: Iterable[str]) -> str:
    """Write several labels as `bug; billing`, or as a JSON list if a class has such marks."""
    is_ambiguous = any(re.search(r"[,;|]|^[\[{]", name) for name in classes)
    return cell_text(labels) if is_ambiguous else "; ".join(labels)
