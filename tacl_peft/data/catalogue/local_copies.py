"""Local copies that stand in for the catalogue's Hub repositories."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from tacl_peft.data.catalogue.description import PublicTask
from tacl_peft.data.catalogue.downloads import split_repository
from tacl_peft.data.catalogue.public_tasks import CATALOGUE, GLUE, GLUE_VARIABLE
from tacl_peft.data.reading.files import is_data, stem_of
from tacl_peft.errors import InputError, suggest

LOCAL_VARIABLE = "TACL_PEFT_LOCAL"

Local = Mapping[str, str] | str | None  # a TASK for each of some public tasks, or one folder


@dataclass(frozen=True)
class Copy:
    origin: Literal["file", "hf", "folder"]
    location: str


def find_copies(local: Local) -> dict[str, Copy]:
    """Find the copies that a setting names, by the name of their public task."""
    if isinstance(local, Mapping):
        return {name: _named(name, task) for name, task in local.items()}
    setting = LOCAL_VARIABLE if local is None else "local"
    location = os.environ.get(LOCAL_VARIABLE) if local is None else local
    if not location:
        return {}
    folder = _folder(location, setting)
    return {
        name: Copy("folder", str(folder / name)) for name in CATALOGUE if (folder / name).is_dir()
    }


def glue_copy(name: str) -> Copy | None:
    location = os.environ.get(GLUE_VARIABLE)
    if not location or name not in GLUE:
        return None
    folder = _folder(location, GLUE_VARIABLE)
    if (folder / name).is_dir():
        return Copy("folder", str(folder / name))
    return Copy("hf", f"{folder}:{name}")  # its card says where the files are


def files_in(folder: Path, public: PublicTask) -> dict[str, list[Path]]:
    """Find each split's files: named after it, or lying as in the task's repository."""
    splits: dict[str, list[Path]] = {}
    for file in sorted(folder.iterdir()):
        if is_data(file):
            splits.setdefault(stem_of(file).partition("-")[0], []).append(file)
    for split, path in public.files.by_split.items():
        if (folder / path).is_file():
            splits.setdefault(split, [folder / path])
    if "train" not in splits:
        found = ", ".join(sorted(file.name for file in folder.iterdir())[:5]) or "nothing"
        raise InputError(
            f"Expected training rows in {folder}, found {found}. "
            "Name their file as on the Hub: train.csv, or train-00000-of-00001.parquet."
        )
    return splits


def _named(name: str, task: str) -> Copy:
    if name not in CATALOGUE:
        raise InputError(
            f"local names {name!r}, which is not in the catalogue. {suggest(name, CATALOGUE)}"
        )
    if task.startswith("hf:"):
        location = task.removeprefix("hf:")
        _folder(split_repository(location)[0], f"local.{name}")
        return Copy("hf", location)
    path = Path(task).expanduser()
    if not path.is_file():
        found = "a folder" if path.is_dir() else "nothing"
        raise InputError(
            f"local.{name} needs a file, but found {found} at {path.absolute()}. "
            "Check the path; a folder in the Hub's layout is written hf:FOLDER[:CONFIG]."
        )
    return Copy("file", str(path))


def _folder(location: str, setting: str) -> Path:
    path = Path(location).expanduser()
    if not path.is_dir():
        found = "a file" if path.exists() else "nothing"
        raise InputError(
            f"{setting} needs a folder, but found {found} at {path.absolute()}. "
            "Check the path, or leave it out to use the Hub."
        )
    return path
