"""`tacl_peft.json`: what an export is, so that it can be used without its run."""

import hashlib
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tacl_peft.model.export_header import MANIFEST
from tacl_peft.outputs import FormatName, Quantised, Threshold
from tacl_peft.runs.identity import Unfinished
from tacl_peft.runs.records import StoredTask, read_record
from tacl_peft.runs.result import MultitaskResult, Result


@dataclass(frozen=True)
class Manifest:
    layout: FormatName  # the key `format` holds the file's version
    pick: str | None  # None for a multi-task run, which has one model
    task: StoredTask
    max_length: int
    result: Result | MultitaskResult | Unfinished
    threshold: Threshold | None = None  # under which the model abstains
    quantised: Quantised | None = None
    base_folder: str | None = None  # the way from an adapter's folder to a local base
    # Digests of the whole sets of rows that its run read, which tell nothing of any one row.
    training_files: list[str] = field(default_factory=list)
    run: str | None = None  # the folder that it was exported from, with no absolute path


def digest_of_rows(hashes: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(sorted(set(hashes))).encode()).hexdigest()[:32]


def is_classifier(model: str, revision: str | None) -> bool:
    """Say whether a folder or a Hub model is an export of ours that has a head."""
    from transformers.utils import cached_file

    try:
        path = cached_file(os.path.expanduser(model), MANIFEST, revision=revision)  # noqa: PTH111
    except OSError:  # most models have none
        return False
    return bool(path) and read_record(Path(path), Manifest).layout != "encoder"
