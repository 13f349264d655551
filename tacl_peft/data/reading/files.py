"""Files to tables, a chunk at a time. In text files every cell stays text, so `007` survives."""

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
import clevercsv

from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.expansion import check_gzip, check_zip
from tacl_peft.data.reading.grid import read_workbook
from tacl_peft.data.reading.json_rows import read_json
from tacl_peft.data.reading.separated import read_lines, read_separated
from tacl_peft.data.reading.table import CHUNK_ROWS, Table, checked, from_dataset, joined
from tacl_peft.errors import InputError, first_line

SUFFIXES = (".csv", ".tsv", ".json", ".jsonl", ".parquet", ".xlsx")  # what a folder offers
_ALSO = (".txt", ".ndjson", ".xlsm")
_NO_HINTS = Hints()
_OF_FORMATS = zlib.error, zipfile.BadZipFile, clevercsv.Error
_HEAD_BYTES = 16 * 2**20  # that decide the encoding, so that a file of any length can stream
# Typed ASCII can pass for HZ or UTF-7, and UTF-8 may follow it. Only these hold no other bytes.
_SEVEN_BIT = ("utf-8", "utf-16-le", "utf-16-be", "iso2022_jp_2")


def stem_of(path: Path) -> str:
    return _unzipped(path).stem


def is_data(path: Path) -> bool:
    """Say whether a file holds rows. A hidden one does not, nor an open spreadsheet's lock."""
    return _unzipped(path).suffix.lower() in SUFFIXES and not path.name.startswith((".", "~$"))


def _unzipped(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() == ".gz" else path


def read_file(path: Path, hints: Hints = _NO_HINTS) -> Table:
    return joined(read_chunks(path, hints))


def read_chunks(path: Path, hints: Hints = _NO_HINTS) -> Iterator[Table]:
    suffix = _unzipped(path).suffix.lower()
    if suffix not in SUFFIXES + _ALSO and not hints.lines:
        raise InputError(
            f"Cannot read {path}: its name should end in {', '.join(SUFFIXES)} or .txt, "
            "with or without .gz. Save it as one of those."
        )
    opener: Any = open if _unzipped(path) == path else gzip.open
    with _explained(str(path)), opener(path, "rb") as file:
        if opener is gzip.open:
            check_gzip(path)
        yield from read_stream(file, str(path), suffix, hints)


def read_stream(file: IO[bytes], source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    """Read an open file in chunks. With no `suffix`, as on stdin, its first line says how."""
    empty = True
    with _explained(source):
        for chunk in _chunks(file, source, suffix, hints):
            empty = False
            yield checked(chunk)
    if empty:
        message = f"{source} has no rows. It needs column names, and then a row for each text."
        raise InputError(message if suffix else f"{message} If each line is a text, give --lines.")


def _chunks(file: Any, source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    if suffix == ".parquet":
        return _read_parquet(file, source)
    if suffix in (".xlsx", ".xlsm"):
        check_zip(Path(source), file)
        return read_workbook(file, source, hints)
    is_live = hints.lines and not file.seekable()
    text = _decoded(file if is_live else io.BufferedReader(file, _HEAD_BYTES))
    lines = (line.replace("\0", "") for line in text)  # some exports pad their cells with it
    if hints.lines:
        chunks = read_lines(lines, source, lambda: is_live and _is_idle(file))
    else:
        chunks = _parsed(lines, source, suffix, hints)
    return (replace(chunk, encoding=text.encoding) for chunk in chunks)


def _decoded(file: Any) -> io.TextIOWrapper:
    head = file.peek()
    found = chardet.detect(
        head,
        max_bytes=_HEAD_BYTES,
        include_encodings=_SEVEN_BIT if head.isascii() else None,
        prefer_superset=True,
        no_match_encoding="utf-8",
    )
    return io.TextIOWrapper(file, found["encoding"] or "utf-8")


def _is_idle(pipe: IO[bytes]) -> bool:
    return os.name == "nt" or not select([pipe], [], [], 0)[0]  # Windows cannot be asked


def _parsed(lines: Iterator[str], source: str, suffix: str, hints: Hints) -> Iterator[Table]:
    if not suffix:
        first = next(lines, "")
        lines = chain([first], lines)
        suffix = ".jsonl" if first.startswith(("{", "[{", "[\n")) else ""
    if "json" in suffix:
        return read_json(lines, source, suffix)
    return read_separated(lines, source, suffix, hints)


def _read_parquet(file: IO[bytes], source: str) -> Iterator[Table]:
    from datasets import Dataset
    from pyarrow import parquet

    contents, done = parquet.ParquetFile(file), 0
    classes = from_dataset(source, Dataset(contents.schema_arrow.empty_table(), fingerprint="-"))
    for batch in contents.iter_batches(CHUNK_ROWS):
        yield Table(source, batch.to_pydict(), classes=classes.classes, start=done)
        done += len(batch)


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except UnicodeDecodeError as error:
        raise InputError(
            f"{source} is not text, or mixes encodings: {error.object[error.start :][:20]!r} is "
            f"not {error.encoding}. Save it as UTF-8. A spreadsheet's name should end in .xlsx."
        ) from error
    except (OSError, ValueError, EOFError, RecursionError, *_OF_FORMATS) as error:
        raise InputError(f"Cannot read {source}: {first_line(error)}") from error
