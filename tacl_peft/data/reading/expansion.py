"""A compressed file that would expand out of all proportion is refused before it is read."""

import gzip
import zipfile
from pathlib import Path
from typing import IO

from tacl_peft.errors import InputError

_MOST_TIMES, _ALWAYS_BYTES = 100, 50_000_000  # real texts expand 3 to 10 times


def check_gzip(path: Path) -> None:
    with gzip.open(path) as file:
        _check(path, file.seek(_limit(path) + 1))  # which holds none of what it passes


def check_zip(path: Path, file: IO[bytes]) -> None:
    """Go by the sizes that the archive states, since `zipfile` reads no more than those."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            _check(path, sum(member.file_size for member in archive.infolist()))


def _limit(path: Path) -> int:
    return max(_ALWAYS_BYTES, _MOST_TIMES * path.stat().st_size)


def _check(path: Path, size: int) -> None:
    if size > _limit(path):
        raise InputError(
            f"{path} expands to over {_ALWAYS_BYTES // 10**6} MB and over {_MOST_TIMES} times its "
            "size, which is the limit. If you trust it, save it uncompressed, as CSV."
        )
