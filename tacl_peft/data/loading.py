"""Load the tables of a spec from a file, a folder, the Hub or a Python object."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tacl_peft.console import log
from tacl_peft.data.catalogue.conforming import conform, hints_for
from tacl_peft.data.catalogue.downloads import LOCAL_VARIABLE, fetch, files_in, split_repository
from tacl_peft.data.catalogue.public_tasks import CATALOGUE, GLUE_REPOSITORY, GLUE_VARIABLE
from tacl_peft.data.reading.files import read_chunks, read_file
from tacl_peft.data.reading.table import Table, is_table, joined, table_of, text_of
from tacl_peft.data.spec import Spec
from tacl_peft.data.task import Task
from tacl_peft.errors import InputError, cause_of

Objects = Mapping[str, Any]  # Datasets and DataFrames from Python, by name
Splits = Mapping[str, Callable[[], Table]]

_VALIDATION_SPLITS = ("validation", "validation_matched", "dev")


class Origin:
    """The splits of one data set. Each is downloaded and read on first use, then cached."""

    def __init__(self, spec: Spec, objects: Objects, like: Task | None = None) -> None:
        """Open the data. `like` is a task whose columns these rows should have."""
        if like:
            spec = replace(spec, hints=replace(spec.hints, expected=like.text_columns))
        self._spec = spec
        self.hints = hints_for(spec.public, spec.hints) if spec.public else spec.hints
        self._splits = _open_splits(spec, objects)
        self._tables: dict[str, Table] = {}

    def train(self) -> Table:
        if "train" not in self._splits and len(self._splits) > 1:
            raise InputError(
                f"{self._spec.location} has no train split, only {', '.join(self._splits)}. "
                "Save the split that you want as a file."
            )
        return self._table("train" if "train" in self._splits else next(iter(self._splits)))

    def validation(self) -> Table | None:
        """Read the labelled validation split, if there is one beside the training rows."""
        for split in _VALIDATION_SPLITS:
            if split in self._splits and "train" in self._splits:
                table = self._table(split)
                labels = table.columns.get(self.hints.label or "label")
                if labels is None or set(map(text_of, labels)) - {"", "-1", "-1.0"}:
                    return table
        return None

    def to_score(self) -> Table:
        """Read the rows to evaluate on: the validation split, or else the training split."""
        return self.validation() or self.train()

    def chunks(self) -> Iterator[Table]:
        """Yield the rows of `to_score` in chunks. A file is streamed."""
        if self._spec.origin == "file":
            return read_chunks(Path(self._spec.location), self.hints)
        return iter([self.to_score()])

    def _table(self, split: str) -> Table:
        if split not in self._tables:
            table, public = self._splits[split](), self._spec.public
            if not len(table):
                raise InputError(f"{table.source} has no rows.")
            if self._spec.origin == "file":
                log.info(f"Read {table.origin()}.")
            self._tables[split] = conform(table, public, self._spec.hints) if public else table
        return self._tables[split]


def _open_splits(spec: Spec, objects: Objects) -> Splits:
    place = spec.copy or spec
    if place.origin == "file":
        return {"train": partial(read_file, Path(place.location), spec.hints)}
    if place.origin == "folder":
        files = files_in(Path(place.location), CATALOGUE[spec.location])
        return {split: partial(_read_shards, paths) for split, paths in files.items()}
    if place.origin == "catalogue":
        paths = CATALOGUE[spec.location].files.by_split
        return {split: partial(_download, spec, split) for split in paths}
    data = _load_hf(spec, place.location) if place.origin == "hf" else _in_memory(spec, objects)
    return {
        split: partial(table_of, rows, (), f"{spec.name} ({split})" if len(data) > 1 else spec.name)
        for split, rows in data.items()
    }


def _read_shards(paths: Sequence[Path]) -> Table:
    first, *others = map(read_file, paths)
    if not others:
        return first
    for other in others:
        if set(other.columns) != set(first.columns):
            raise InputError(
                f"{first.source} and {other.source} are parts of one split, but have different "
                "columns. Move away the one that does not belong."
            )
    source = f"{first.source} and {len(others)} more"
    return replace(joined([first, *others]), source=source, lines=None, classes=first.classes)


def _download(spec: Spec, split: str) -> Table:
    files = CATALOGUE[spec.location].files
    try:
        path = fetch(files, split)
    except Exception as error:  # the Hub client and its HTTP library share no exception type
        advice = (
            f"Without a network, put a copy in FOLDER/{spec.location}, and set local or "
            f"{LOCAL_VARIABLE} to FOLDER."
        )
        if files.repository == GLUE_REPOSITORY:
            advice += f" Or set {GLUE_VARIABLE} to a local copy of {GLUE_REPOSITORY}."
        raise InputError(
            f"Cannot load {spec.location} from {files.repository} ({files.by_split[split]}, at "
            f"{files.revision}). {cause_of(error)}\n{advice}"
        ) from error
    # Use the catalogue's class names, not the file's, and the task's name, not the cache's path.
    table = read_file(path)
    label = CATALOGUE[spec.location].label_column
    classes = {name: names for name, names in table.classes.items() if name != label}
    return replace(table, source=f"{spec.name} ({split})", classes=classes)


def _in_memory(spec: Spec, objects: Objects) -> Mapping[str, Any]:
    data = objects.get(spec.location)
    splits = data if isinstance(data, Mapping) else {"train": data}
    if not all(map(is_table, splits.values())):
        raise InputError(
            f"Expected a Dataset or DataFrame for {spec.name!r}, found {type(data).__name__}. "
            "Pass one from Python, or save it as a file."
        )
    return splits


def _load_hf(spec: Spec, location: str) -> Mapping[str, Any]:
    from datasets import load_dataset

    repository, config = split_repository(location)
    folder = Path(repository).expanduser()
    try:
        return load_dataset(str(folder.resolve()) if folder.is_dir() else repository, config)
    except Exception as error:  # the Hub client and the file parsers share no exception type
        advice = (
            f"Check that this folder holds a copy of {spec.location}."
            if spec.copy
            else "Check hf:REPO[:CONFIG] and your connection to the Hub. REPO may be a folder."
        )
        raise InputError(
            f"Cannot load the data set {location}: {cause_of(error)}\n{advice}"
        ) from error
