"""The catalogue's data files, from the Hub or from GitHub, through the Hub client's cache."""

import re
import time
from functools import lru_cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

from tacl_peft.data.catalogue.description import Files
from tacl_peft.files import written_whole
from tacl_peft.hub import cause_of, status_of

_GITHUB = "https://raw.githubusercontent.com"
_PATIENCE_SECONDS, _FIRST_WAIT_SECONDS, _RETRIES = 5, 1.0, 3


def fetch(files: Files, split: str) -> Path:
    """Download a split's file. One in the cache costs no request, so it loads offline too."""
    download = _from_github if files.host == "github" else _from_hub
    return download(files.repository, files.revision, files.by_split[split])


def _from_hub(repository: str, revision: str, path: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    cached = try_to_load_from_cache(repository, path, revision=revision, repo_type="dataset")
    if isinstance(cached, str):
        return Path(cached)
    _check_reach("The Hub", constants.ENDPOINT)
    download = partial(hf_hub_download, repository, path, revision=revision, repo_type="dataset")
    try:
        return Path(download())
    except LocalEntryNotFoundError:
        raise  # the client has tried again already
    except Exception as error:  # which it does not after a server error on the file's own request
        if (status_of(error) or 0) < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        return Path(download())


def _from_github(repository: str, commit: str, path: str) -> Path:
    from huggingface_hub import constants

    cached = Path(constants.HF_ASSETS_CACHE, "tacl-peft", repository, commit, path)
    if not cached.is_file():
        _check_reach("GitHub", _GITHUB)
        response = _request("GET", f"{_GITHUB}/{repository}/{commit}/{path}")
        response.raise_for_status()
        with written_whole(cached) as temporary:
            temporary.write_bytes(response.content)
    return cached


def _request(method: Literal["GET", "HEAD"], url: str) -> Any:
    """Ask, and ask again after a failure that may pass."""
    from huggingface_hub.utils import http_backoff

    waits: dict[str, Any] = {"max_retries": _RETRIES, "base_wait_time": _FIRST_WAIT_SECONDS}
    return http_backoff(method, url, timeout=_PATIENCE_SECONDS, **waits)


def _check_reach(name: str, address: str) -> None:
    if fault := _outage(address, minute=int(time.monotonic() // 60)):
        raise ConnectionError(f"{name} cannot be reached: {fault}")


@lru_cache(maxsize=2)
def _outage(address: str, minute: int) -> str | None:
    """Say why a host is down, if it is. One check a minute spares each file its own retries."""
    try:
        _request("HEAD", address)
    except Exception as error:  # each version of the client has its own HTTP library
        return cause_of(error)
    return None


def split_repository(location: str) -> tuple[str, str | None]:
    """Split `REPO:CONFIG`. A colon that a slash follows belongs to a Windows drive."""
    match = re.fullmatch(r"(.+):([^:/\\]+)", location)
    return (match[1], match[2]) if match else (location, None)
