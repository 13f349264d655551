"""Bytes to lines of text."""

import codecs
import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

import chardet

from tacl_peft.errors import InputError

_HEAD_BYTES = 16 * 2**20  # that decide the encoding, so that a file of any length can stream
_BLOCK_BYTES = 2**16


def lines_of(file: IO[bytes], source: str) -> Iterator[str]:
    """Decode a file's lines. All but perhaps the last end in a line feed, whatever ended them."""
    head = file.read(_HEAD_BYTES)
    # The superset of ASCII that chardet prefers is Windows-1252, which would garble later UTF-8.
    found = chardet.detect(head, prefer_superset=not head.isascii(), max_bytes=_HEAD_BYTES)
    encoding = "utf-8" if found["encoding"] == "ascii" else found["encoding"]
    if encoding is None:
        raise InputError(f"{source} is not text. If it is a spreadsheet, its name should be .xlsx.")
    blocks = (iter(partial(part.read, _BLOCK_BYTES), b"") for part in (io.BytesIO(head), file))
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), translate=True)
    rest, done = "", 0
    try:
        for block in chain(*blocks, [b""]):
            # Some exports pad their cells with NUL, which is no part of a text.
            *lines, rest = (rest + decoder.decode(block, not block).replace("\0", "")).split("\n")
            yield from (f"{line}\n" for line in lines)
            done += len(lines)
    except UnicodeDecodeError as error:
        line = done + 1 + error.object[: error.start].count(b"\n")
        raise InputError(
            f"{source}, line {line}, is not {encoding}, as the file's start is. Save it as UTF-8."
        ) from error
    if rest:
        yield rest
