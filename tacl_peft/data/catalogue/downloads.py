"""Locate the files of a public task: download them from the Hub or GitHub, or find a local copy."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache, partial
from http import HTTPStatus
from pathlib import Path
from typing import Any, Literal

from tacl_peft.data.catalogue.description import Files, PublicTask
from tacl_peft.data.catalogue.public_tasks import CATALOGUE, GLUE, GLUE_VARIABLE
from tacl_peft.data.reading.files import is_data, stem_of
from tacl_peft.errors import InputError, cause_of, status_of, suggest
from tacl_peft.files import written_whole

Local = Mapping[str, str] | str | None  # a path for each public task, or one folder of copies

LOCAL_VARIABLE = "TACL_PEFT_LOCAL"
_GITHUB = "https://raw.githubusercontent.com"
_TIMEOUT_SECONDS = 5


@dataclass(frozen=True)
class Copy:
    origin: Literal["file", "hf", "folder"]
    location: str


def fetch(files: Files, split: str) -> Path:
    """Download a split's file. A cached file needs no request, so it also loads offline."""
    download = _from_github if files.host == "github" else _from_hub
    return download(files.repository, files.revision, files.by_split[split])


def _from_hub(repository: str, revision: str, path: str) -> Path:
    from huggingface_hub import constants, hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import LocalEntryNotFoundError

    cached = try_to_load_from_cache(repository, path, revision=revision, repo_type="dataset")
    if isinstance(cached, str):
        return Path(cached)
    _check_reachable("The Hub", constants.ENDPOINT)
    download = partial(hf_hub_download, repository, path, revision=revision, repo_type="dataset")
    try:
        return Path(download())
    except LocalEntryNotFoundError:
        raise  # the client has already retried
    except Exception as error:  # it does not retry a 5xx on the file request, so retry once here
        if (status_of(error) or 0) < HTTPStatus.INTERNAL_SERVER_ERROR:
            raise
        return Path(download())


def _from_github(repository: str, commit: str, path: str) -> Path:
    from huggingface_hub import constants

    cached = Path(constants.HF_ASSETS_CACHE, "tacl-peft", repository, commit, path)
    if not cached.is_file():
        _check_reachable("GitHub", _GITHUB)
        response = _request("GET", f"{_GITHUB}/{repository}/{commit}/{path}")
        response.raise_for_status()
        with written_whole(cached) as temporary:
            temporary.write_bytes(response.content)
    return cached


def _request(method: Literal["GET", "HEAD"], url: str) -> Any:
    """Send a request, and retry transient failures with exponential backoff."""
    from huggingface_hub.utils import http_backoff

    return http_backoff(method, url, timeout=_TIMEOUT_SECONDS, max_retries=3, base_wait_time=1.0)


def _check_reachable(name: str, address: str) -> None:
    if cause := _outage(address, minute=int(time.monotonic() // 60)):
        raise ConnectionError(f"{name} cannot be reached: {cause}")


@lru_cache(maxsize=2)
def _outage(address: str, minute: int) -> str | None:
    """Return why a host is down, or None. Cached per `minute`, so not every file retries."""
    try:
        _request("HEAD", address)
    except Exception as error:  # the HTTP library depends on the client's version
        return cause_of(error)
    return None


def split_repository(location: str) -> tuple[str, str | None]:
    """Split `REPO:CONFIG`. A colon with a slash after it belongs to a Windows drive."""
    match = re.fullmatch(r"(.+):([^:/\\]+)", location)
    return (match[1], match[2]) if match else (location, None)


def find_copies(local: Local) -> dict[str, Copy]:
    """Find local copies by task name, from the `local` setting or else the environment."""
    if isinstance(local, Mapping):
        return {name: _explicit_copy(name, task) for name, task in local.items()}
    setting = LOCAL_VARIABLE if local is None else "local"
    location = os.environ.get(LOCAL_VARIABLE) if local is None else local
    if not location:
        return {}
    folder = _require_folder(location, setting)
    return {
        name: Copy("folder", str(folder / name)) for name in CATALOGUE if (folder / name).is_dir()
    }


def glue_copy(name: str) -> Copy | None:
    location = os.environ.get(GLUE_VARIABLE)
    if not location or name not in GLUE:
        return None
    folder = _require_folder(location, GLUE_VARIABLE)
    if (folder / name).is_dir():
        return Copy("folder", str(folder / name))
    return Copy("hf", f"{folder}:{name}")  # the dataset card lists the files


def files_in(folder: Path, public: PublicTask) -> dict[str, list[Path]]:
    """Find each split's files, by file name or by their path in the task's repository."""
    splits: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if is_data(file):
            splits.setdefault(stem_of(file).partition("-")[0], []).append(file)
    for split, path in public.files.by_split.items():
        if (folder / path).is_file():
            splits.setdefault(split, [folder / path])
    if "train" not in splits:
        contents = ", ".join(sorted(file.name for file in folder.iterdir())[:5]) or "nothing"
        raise InputError(
            f"Expected training rows in {folder}, found {contents}. "
            "Name their file as on the Hub: train.csv, or train-00000-of-00001.parquet."
        )
    return splits


def _explicit_copy(name: str, task: str) -> Copy:
    if name not in CATALOGUE:
        raise InputError(
            f"local names {name!r}, which is not in the catalogue. {suggest(name, CATALOGUE)}"
        )
    if task.startswith("hf:"):
        location = task.removeprefix("hf:")
        _require_folder(split_repository(location)[0], f"local.{name}")
        return Copy("hf", location)
    path = Path(task).expanduser()
    if not path.is_file():
        actual = "a folder" if path.is_dir() else "nothing"
        raise InputError(
            f"local.{name} needs a file, but found {actual} at {path.absolute()}. "
            "Check the path; a folder in the Hub's layout is written hf:FOLDER[:CONFIG]."
        )
    return Copy("file", str(path))


def _require_folder(location: str, setting: str) -> Path:
    path = Path(location).expanduser()
    if not path.is_dir():
        actual = "a file" if path.exists() else "nothing"
        raise InputError(
            f"{setting} needs a folder, but found {actual} at {path.absolute()}. "
            "Check the path, or leave it out to use the Hub."
        )
    return path
