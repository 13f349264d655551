"""Rows of text as a table: for a terminal, in Markdown or in CSV. The first row is the header."""

import html
import json
import re
from collections.abc import Callable, Sequence

from tacl_peft.console import one_line, printable

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")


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


def csv_cell(value: object, on_terminal: bool = False) -> str:
    """Write a value as text. An apostrophe keeps a spreadsheet from running it as a formula."""
    nested = isinstance(value, list | dict)
    text = json.dumps(value, default=str) if nested else "" if value is None else str(value)
    text = text.encode(errors="replace").decode().replace("\r\n", "\n").replace("\r", "\n")
    if _FORMULA.match(text) and not _NUMBER.fullmatch(text.strip()):
        text = f"'{text}"
    return printable(text) if on_terminal else text
