"""Rows of cells, as a CSV file or a sheet has them: a title perhaps, a header, and the data."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest

from tacl_peft.console import log
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.table import Table, in_chunks
from tacl_peft.errors import InputError, NeedsHintError

Record = tuple[int, list[str]]  # a row's first line, and its cells

_SAMPLE_ROWS, _MOST_TITLES = 200, 5
_SURE_NAMES = frozenset({"text", "label"})
_SENTENCE_WORDS = 4


def read_grid(records: Iterable[Record], source: str, hints: Hints) -> Iterator[Table]:
    filled = (record for record in records if "".join(record[1]).strip())
    sample = list(islice(filled, _SAMPLE_ROWS))
    if not sample:
        return
    sample = sample[_titles(sample) :]
    first = [cell.strip() for cell in sample[0][1]]
    has_header = _is_header(first, sample, source, hints) if hints.header is None else hints.header
    names = _names(first if has_header else [""] * len(first), sample, source)
    for chunk in in_chunks(chain(sample[1:] if has_header else sample, filled)):
        # Files that were joined end to end repeat their header.
        rows = [row for row in chunk if row[1] != sample[0][1]] if has_header else chunk
        if len(rows) < len(chunk):
            log.warning(f"Passed over {len(chunk) - len(rows)} repeats of the header in {source}.")
        if rows:
            yield _table(rows, names, source)


def is_sentence(cell: str) -> bool:
    return len(cell.split()) >= _SENTENCE_WORDS


def _titles(sample: Sequence[Record]) -> int:
    """Count the rows that stand above the header."""
    for number, (_, cells) in enumerate(sample[:_MOST_TITLES]):
        if len(cells) > 1 and not _SURE_NAMES.isdisjoint(c.strip().casefold() for c in cells):
            above, own = sample[:number], [cell.strip() for cell in cells]
            if not any(_recurring(own, sample[number:])) or not above:
                return number
    counts = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    if 2 * counts.count(1) > len(counts):
        return 0
    first = next(number for number, count in enumerate(counts) if count > 1)
    # A block of notes, such as "Exported on | 1 May", is narrower and ends in a blank row.
    usual = Counter(counts).most_common(1)[0][0]
    full = next(number for number, count in enumerate(counts) if count >= usual)
    is_block = first < full <= _MOST_TITLES and sample[full][0] > sample[full - 1][0] + 1
    return full if is_block and not _recurring(sample[full][1], sample[full:]) else first


def _recurring(first: Sequence[str], sample: Sequence[Record]) -> list[str]:
    """Give the cells of the first row that come again below it, as labels do."""
    below = [cells for _, cells in sample[1:] if cells != sample[0][1]]
    return [
        name
        for place, name in enumerate(first)
        if name and any(cells[place].strip() == name for cells in below if place < len(cells))
    ]


def _is_header(first: list[str], sample: Sequence[Record], source: str, hints: Hints) -> bool:
    named = {*_SURE_NAMES, *map(str.casefold, (*hints.text, *hints.expected, hints.label or ""))}
    if any(cell.casefold() in named for cell in first if cell and not cell.isdecimal()):
        return True
    like_data = _recurring(first, sample) + [c for c in first if re.fullmatch(r"-?\d+[.,]\d+", c)]
    sentences = list(filter(is_sentence, first))
    if like_data and sentences:
        log.warning(f"{source} has no header, so its columns are named 1, 2, and so on.")
        return False
    if doubtful := like_data or (sentences if sum(map(bool, first)) == 1 else []):
        raise NeedsHintError(
            f"{source}, line {sample[0][0]}: {doubtful[0]!r} may be a column's name, or data. "
            "Say which with --header or --no-header."
        )
    return True


def _names(header: list[str], sample: Sequence[Record], source: str) -> list[str]:
    """Name the columns. One without a name goes by its number, unless it is empty."""
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{source} has two columns named {repeated[0]!r}. Rename one.")
    columns = zip_longest(*(cells for _, cells in sample), fillvalue="")
    return [
        name or (_unnamed(number, header) if "".join(cells).strip() else "")
        for number, (name, cells) in enumerate(zip(header, columns, strict=False), 1)
    ]


def _unnamed(number: int, header: list[str]) -> str:
    return f"{number}_" if str(number) in header else str(number)


def _table(rows: Sequence[Record], names: Sequence[str], source: str) -> Table:
    for line, cells in rows:
        if len(cells) > len(names) and "".join(cells[len(names) :]).strip():
            raise InputError(
                f"{source}, line {line}: found {len(cells)} cells under {len(names)} column names. "
                "Put a text that holds the separator in double quotes."
            )
    columns = list(zip_longest(*(cells for _, cells in rows), fillvalue=""))
    columns += [("",) * len(rows)] * (len(names) - len(columns))
    named = {name: list(cells) for name, cells in zip(names, columns, strict=False) if name}
    return Table(source, named, [line for line, _ in rows])
