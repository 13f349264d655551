"""The catalogue's data files, from the Hub or from GitHub, through the Hub client's cache."""

import re
import time
from functools import lru_cache
from http import HTTPStatus
from pathlib import Path

from tacl_peft.data.catalogue.description import Files
from tacl_peft.errors import first_line
from tacl_peft.files import written_whole

_GITHUB = "https://raw.githubusercontent.com"
_PATIENCE_SECONDS = 5


def fetch(files: Files, split: str) -> Path:
    """Download a split's file. One in the cache costs no request, so it loads offline too."""
    download = _from_github if files.host == "github" else _from_hub
    return download(files.repository, files.revision, files.by_split[split])


def _from_hub(repository: str, revision: str, path: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, path, revision=revision, repo_type="dataset")
    if isinstance(cached, str):
        return Path(cached)
    _check_reach("The Hub", constants.ENDPOINT)
    return Path(hf_hub_download(repository, path, revision=revision, repo_type="dataset"))


def _from_github(repository: str, commit: str, path: str) -> Path:
    from huggingface_hub import constants, get_session

    cached = Path(constants.HF_ASSETS_CACHE, "tacl-peft", repository, commit, path)
    if not cached.is_file():
        _check_reach("GitHub", _GITHUB)
        url = f"{_GITHUB}/{repository}/{commit}/{path}"
        response = get_session().get(url, timeout=_PATIENCE_SECONDS)
        response.raise_for_status()
        with written_whole(cached) as temporary:
            temporary.write_bytes(response.content)
    return cached


def _check_reach(name: str, address: str) -> None:
    if fault := _outage(address, minute=int(time.monotonic() // 60)):
        raise ConnectionError(f"{name} cannot be reached: {fault}")


@lru_cache(maxsize=2)
def _outage(address: str, minute: int) -> str | None:
    """Say why a host is down, if it is. One try a minute spares each file the client's retries."""
    from huggingface_hub import get_session

    try:
        status = get_session().head(address, timeout=_PATIENCE_SECONDS).status_code
    except Exception as error:  # each version of the client has its own HTTP library
        return first_line(error)
    return f"it answers with status {status}" if status >= HTTPStatus.BAD_GATEWAY else None


def split_repository(location: str) -> tuple[str, str | None]:
    """Split `REPO:CONFIG`. A colon that a slash follows belongs to a Windows drive."""
    match = re.fullmatch(r"(.+):([^:/\\]+)", location)
    return (match[1], match[2]) if match else (location, None)
