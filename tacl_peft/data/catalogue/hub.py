"""Data files from the Hub, through its cache."""

import re
import time
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path

from tacl_peft.errors import first_line

_PATIENCE_SECONDS = 5


def fetch(repository: str, revision: str, path: str) -> Path:
    """Download a file. One in the cache costs no request, so it loads offline too."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, path, revision=revision, repo_type="dataset")
    if isinstance(cached, str):
        return Path(cached)
    if fault := _outage(minute=int(time.monotonic() // 60)):
        raise ConnectionError(f"The Hub cannot be reached: {fault}")
    return Path(hf_hub_download(repository, path, revision=revision, repo_type="dataset"))


@lru_cache(maxsize=1)
def _outage(minute: int) -> str | None:
    """Say why the Hub is down, if it is. One try a minute spares each file the client's retries."""
    from huggingface_hub import constants, get_session

    try:
        status = get_session().head(constants.ENDPOINT, timeout=_PATIENCE_SECONDS).status_code
    except Exception as error:  # each version of the client has its own HTTP library
        return first_line(error)
    return f"it answers with status {status}" if status >= HTTPStatus.BAD_GATEWAY else None


def split_repository(location: str) -> tuple[str, str | None]:
    """Split `REPO:CONFIG`. A colon that a slash follows belongs to a Windows drive."""
    match = re.fullmatch(r"(.+):([^:/\\]+)", location)
    return (match[1], match[2]) if match else (location, None)
