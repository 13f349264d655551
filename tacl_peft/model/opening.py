"""Opening the model in a run or in an export, ready to predict.

torch and pydantic are imported only where they are needed, so that an ONNX export answers at once.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from tacl_peft.console import log
from tacl_peft.data.task import Task, choose_task
from tacl_peft.errors import InputError, TaclError, first_line
from tacl_peft.model.export_header import MANIFEST, ExportHeader, read_header
from tacl_peft.model.loaded import Predictor
from tacl_peft.model.onnx_session import BATCH_TOKENS, Session

if TYPE_CHECKING:
    from tacl_peft.model.manifest import Manifest
    from tacl_peft.model.run_model import RunModel


class SavedModel:
    """The model that a run ships, or an export. Its weights are not read until `load`.

    `task` names one of a multi-task run's, and `base` is the place of a base that has moved.
    """

    def __init__(self, path: Path, task: str | None, base: str | None) -> None:
        self.path, self._base = path, base
        self._opened: RunModel | ExportHeader
        if (path / MANIFEST).is_file():
            self._opened, self.files = _read_export(path, base), [path / MANIFEST]
            choose_task(path, [self._opened.task], task)
            self.min_score = self._opened.min_score
        else:
            self._opened = _read_run(path, task, base)
            self.files, self.min_score = self._opened.run.files(), None
        self.task: Task = self._opened.task

    @cached_property
    def source(self) -> "RunModel | Manifest":
        """All that is known of the model: its run, or an export's whole manifest."""
        from tacl_peft.model.manifest import Manifest
        from tacl_peft.runs.records import read_record

        if isinstance(self._opened, ExportHeader):
            return read_record(self.path / MANIFEST, Manifest)
        return self._opened

    def load(self, device_name: str) -> Predictor:
        opened = self._opened
        if not (isinstance(opened, ExportHeader) and opened.layout.startswith("onnx")):
            return self._load_in_torch(device_name)
        if device_name not in ("auto", "cpu"):
            log.warning(f"An ONNX export runs on the CPU. For {device_name}, export as merged.")
        with _reading(self.path):
            return Session(self.path, self.task, 1 if opened.rounds_by_batch else BATCH_TOKENS)

    def _load_in_torch(self, device_name: str) -> Predictor:
        from tacl_peft.engine.hardware import choose_device, fresh_torch
        from tacl_peft.engine.memory import moving_to
        from tacl_peft.model.formats import Adapter, Merged
        from tacl_peft.model.predictors import Classifier, Unmerged
        from tacl_peft.model.run_model import location_of

        with fresh_torch():
            source, device = self._opened, choose_device(device_name)
            if isinstance(source, ExportHeader):
                base = source.base_folder and str((self.path / source.base_folder).resolve())
                base = location_of(self._base) if self._base else base
                form = Adapter() if source.layout == "adapter" else Merged()
                with _reading(self.path), moving_to(device):
                    return form.load(self.path, self.task, device, base)
            source.warn_if_a_draft()
            if source.view.variant.texts_apart:
                return Unmerged(source, device)
            merged = source.merged()
            with moving_to(device):
                return Classifier(self.task, merged.model.to(device), merged.tokenizer)


@contextmanager
def _reading(export: Path) -> Iterator[None]:
    try:
        yield
    except TaclError:
        raise
    except Exception as error:  # the Hub client and each file format raise their own kinds
        raise InputError(f"Cannot load {export}: {first_line(error)}\nExport it again.") from error


def _read_export(path: Path, base: str | None) -> ExportHeader:
    header = read_header(path)
    if header.layout == "encoder":
        raise InputError(f"{path} is an encoder, with no head. Export with --format merged.")
    if base and header.layout != "adapter":
        raise InputError(f"--base is for a run or an adapter, and {path} is whole. Leave it out.")
    return header


def _read_run(path: Path, task: str | None, base: str | None) -> "RunModel":
    from tacl_peft.model.run_model import RunModel
    from tacl_peft.runs.folder import RunFolder

    folder = RunFolder(path)
    if not (folder.exists() or folder.has_only_a_draft()):
        fault = f"has neither run.json nor {MANIFEST}" if path.is_dir() else "is not a folder"
        raise InputError(f"{path} {fault}. Give the folder of a run or an export.")
    return RunModel(path, None, task, base)
