"""Bytes to lines of text."""

import io
from collections.abc import Iterator
from typing import Any

import chardet

from tacl_peft.errors import InputError

_HEAD_BYTES = 16 * 2**20  # that decide the encoding, so that a file of any length can stream


class Lines:
    """A file's lines. All but perhaps the last end in a line feed, whatever ended them."""

    def __init__(self, file: Any, source: str, is_live: bool = False) -> None:
        """Choose the encoding. Of a file that `is_live`, by as much as has arrived."""
        head = file.read1() if is_live else file.read(_HEAD_BYTES)
        # The superset of ASCII that chardet prefers is Windows-1252, which garbles later UTF-8.
        found = chardet.detect(head, prefer_superset=not head.isascii(), max_bytes=_HEAD_BYTES)
        if found["encoding"] is None:
            raise InputError(
                f"{source} is not text. If it is a spreadsheet, its name should be .xlsx."
            )
        self.encoding = "utf-8" if found["encoding"] == "ascii" else found["encoding"]
        self._bytes, self._source, self._done = _Rewound(head, file), source, 0

    def __iter__(self) -> Iterator[str]:
        try:
            for line in io.TextIOWrapper(io.BufferedReader(self._bytes), self.encoding):
                self._done += 1
                yield line.replace("\0", "")  # some exports pad their cells with it
        except UnicodeDecodeError as error:
            number = self._done + 1 + error.object[: error.start].count(b"\n")
            raise InputError(
                f"{self._source}, line {number}, is not {self.encoding}, as the file's start is. "
                "Save it as UTF-8."
            ) from error

    @property
    def would_wait(self) -> bool:
        """Whether the next line may have yet to arrive."""
        return self._done >= self._bytes.line_feeds


class _Rewound(io.RawIOBase):
    """A file from its start, though its head has been read. A pipe cannot seek back."""

    def __init__(self, head: bytes, rest: Any) -> None:
        self._head, self._rest, self.line_feeds = io.BytesIO(head), rest, 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        block = self._head.read(len(buffer)) or self._rest.read1(len(buffer))
        buffer[: len(block)] = block
        self.line_feeds += block.count(b"\n")
        return len(block)
