"""Read a file as chunks of a table. Cells of text files stay strings, so `007` survives."""

import gzip
import io
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from pathlib import Path
from select import select
from typing import IO, Any

import chardet

from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.grid import read_workbook
from tacl_peft.data.reading.json_rows import read_json
from tacl_peft.data.reading.table import (
    CHUNK_ROWS,
    Table,
    flattened,
    from_dataset,
    joined,
    read_lines,
)
from tacl_peft.data.reading.tools import FASTTEXT_LABEL, from_fasttext
from tacl_peft.errors import InputError, first_line

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")  # picked up from a folder
_EXTRA_SUFFIXES = (".txt", ".ndjson", ".xlsm")  # read only if the file is named directly
_NO_HINTS = Hints()
_FORMAT_ERRORS = zlib.error, zipfile.BadZipFile
_HEAD_BYTES = 16 * 2**20  # only these decide the encoding, so a file of any length can stream
# The candidates for an all-ASCII head, which could pass for HZ or UTF-7 though UTF-8 may follow.
_SEVEN_BIT_ENCODINGS = ("utf-8", "utf-16-le", "utf-16-be", "iso2022_jp_2")
_MAX_EXPANSION = 100  # guards against decompression bombs; real texts expand 3 to 10 times
_ALWAYS_ALLOWED_BYTES = 50_000_000


def stem_of(path: Path) -> str:
    return _without_gz(path).stem


def is_data(path: Path) -> bool:
    """Say whether this is a data file, and not a hidden file or a spreadsheet's lock file."""
    return _without_gz(path).suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))


def _without_gz(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_file(path: Path, hints: Hints = _NO_HINTS) -> Table:
    return joined(read_chunks(path, hints))


def read_chunks(path: Path, hints: Hints = _NO_HINTS) -> Iterator[Table]:
    suffix = _without_gz(path).suffix.lower()
    if suffix not in SUFFIXES + _EXTRA_SUFFIXES and not hints.lines:
        raise InputError(
            f"Cannot read {path}: its name should end in {', '.join(SUFFIXES)} or .txt, "
            "with or without .gz. Save it as one of those."
        )
    opener: Any = open if _without_gz(path) == path else gzip.open
    with _as_input_errors(str(path)), opener(path, "rb") as file:
        if opener is gzip.open:
            with gzip.open(path) as probe:  # seeking decompresses without keeping the data
                _check_expansion(path, probe.seek(_max_expanded_bytes(path) + 1))
        yield from read_stream(file, str(path), suffix, hints)


def read_stream(file: IO[bytes], source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    """Read an open file in chunks. Without a `suffix` (stdin), line 1 decides the format."""
    empty = True
    with _as_input_errors(source):
        for chunk in _read_format(file, source, suffix, hints):
            empty = False
            yield flattened(chunk)
    if empty:
        message = f"{source} has no rows. It needs column names, and then a row for each text."
        raise InputError(message if suffix else f"{message} If each line is a text, give --lines.")


def _read_format(file: Any, source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    if suffix == ".parquet":
        return _read_parquet(file, source)
    if suffix in (".xlsx", ".xlsm"):
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:  # it never reads past the declared sizes
                _check_expansion(Path(source), sum(info.file_size for info in archive.infolist()))
        return read_workbook(file, source, hints)
    is_live = hints.lines and not file.seekable()
    text = _decode(file if is_live else io.BufferedReader(file, _HEAD_BYTES))
    lines = (line.replace("\0", "") for line in text)  # some exports pad cells with NULs
    if hints.lines:
        chunks = read_lines(lines, source, lambda: is_live and _is_idle(file))
    else:
        chunks = _read_text(lines, source, suffix, hints)
    return (replace(chunk, encoding=text.encoding) for chunk in chunks)


def _max_expanded_bytes(path: Path) -> int:
    return max(_ALWAYS_ALLOWED_BYTES, _MAX_EXPANSION * path.stat().st_size)


def _check_expansion(path: Path, expanded_bytes: int) -> None:
    if expanded_bytes > _max_expanded_bytes(path):
        raise InputError(
            f"{path} expands to over {_ALWAYS_ALLOWED_BYTES // 10**6} MB and over {_MAX_EXPANSION} "
            "times its size, which is the limit. If you trust it, save it uncompressed, as CSV."
        )


def _decode(file: Any) -> io.TextIOWrapper:
    head = file.peek()
    detected = chardet.detect(
        head,
        max_bytes=_HEAD_BYTES,
        include_encodings=_SEVEN_BIT_ENCODINGS if head.isascii() else None,
        prefer_superset=True,
        no_match_encoding="utf-8",
    )
    return io.TextIOWrapper(file, detected["encoding"] or "utf-8")


def _is_idle(pipe: IO[bytes]) -> bool:
    return os.name == "nt" or not select([pipe], [], [], 0)[0]  # Windows cannot select on pipes


def _read_text(lines: Iterator[str], source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    first = next(lines, "")
    lines = chain([first], lines) if first else lines
    if not suffix and first.startswith(("{", "[{", "[\n")):
        suffix = ".jsonl"
    if suffix in (".txt", "") and FASTTEXT_LABEL.search(first):
        return map(from_fasttext, read_lines(lines, source))
    if "json" in suffix:
        return read_json(lines, source, suffix)
    from tacl_peft.data.reading.separated import read_separated  # clevercsv is slow to import

    return read_separated(lines, source, suffix, hints)


def _read_parquet(file: IO[bytes], source: str) -> Iterator[Table]:
    from datasets import Dataset
    from pyarrow import parquet

    reader, start = parquet.ParquetFile(file), 0
    schema = from_dataset(source, Dataset(reader.schema_arrow.empty_table(), fingerprint="-"))
    for batch in reader.iter_batches(CHUNK_ROWS):
        yield Table(source, batch.to_pydict(), classes=schema.classes, start=start)
        start += len(batch)


@contextmanager
def _as_input_errors(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source} is not text, or mixes encodings: {error.object[error.start :][:20]!r} is "
            f"not {error.encoding}. Save it as UTF-8. A spreadsheet's name should end in .xlsx."
        ) from error
    except (OSError, ValueError, EOFError, RecursionError, *_FORMAT_ERRORS) as error:
        raise InputError(f"Cannot read {source}: {first_line(error)}") from error
