"""Opening the model in a run or in an export, ready to predict."""

from pathlib import Path
from types import MappingProxyType

import torch

from tacl_peft.data.task import Task
from tacl_peft.engine.hardware import choose_device, fresh_torch
from tacl_peft.engine.memory import moving_to
from tacl_peft.errors import InputError, TaclError, first_line
from tacl_peft.model.formats import Adapter, Encoder, Merged
from tacl_peft.model.manifest import MANIFEST, Manifest
from tacl_peft.model.onnx_formats import Onnx, OnnxInt8
from tacl_peft.model.predictors import Classifier, Predictor, Unmerged
from tacl_peft.model.run_model import RunModel, choose_task, location_of
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.records import read_record

FORMATS = MappingProxyType(
    {
        "merged": Merged(),
        "adapter": Adapter(),
        "encoder": Encoder(),
        "onnx": Onnx(),
        "onnx-int8": OnnxInt8(),
    }
)


class SavedModel:
    """The model that a run ships, or an export. Its weights are not read until `load`.

    `task` names one of a multi-task run's, and `base` is the place of a base that has moved.
    """

    def __init__(self, path: Path, task: str | None, base: str | None) -> None:
        self.path, self._base, folder = path, base, RunFolder(path)
        self.source: RunModel | Manifest
        if folder.exists() or folder.has_only_a_draft():
            self.source, self.files = RunModel(path, None, task, base), folder.files()
            self.min_score = None
        else:
            self.source, self.files = _read_manifest(path), [path / MANIFEST]
            choose_task(path, [self.source.task], task)
            self.min_score = self.source.threshold.min_score if self.source.threshold else None
        self.task: Task = self.source.task

    @fresh_torch()
    def load(self, device_name: str) -> Predictor:
        device = choose_device(device_name)
        if isinstance(self.source, Manifest):
            return self._load_export(self.source, device)
        self.source.warn_if_a_draft()
        if self.source.view.variant.texts_apart:
            return Unmerged(self.source, device)
        merged = self.source.merged()
        with moving_to(device):
            return Classifier(self.task, merged.model.to(device), merged.tokenizer)

    def _load_export(self, manifest: Manifest, device: torch.device) -> Predictor:
        path, form, base = self.path, FORMATS[manifest.layout], self._base
        if base and not form.needs_base:
            raise InputError(
                f"--base is for a run or an adapter, and {path} is whole. Leave it out."
            )
        if base:
            base = location_of(base)
        elif manifest.base_folder:
            base = str((path / manifest.base_folder).resolve())
        try:
            with moving_to(device):
                return form.load(path, manifest.task, device, base)
        except TaclError:
            raise
        except Exception as error:  # the Hub client and each file format raise their own kinds
            message = f"Cannot load {path}: {first_line(error)}\nExport it again."
            raise InputError(message) from error


def _read_manifest(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        fault = f"has neither run.json nor {MANIFEST}" if path.is_dir() else "is not a folder"
        raise InputError(f"{path} {fault}. Give the folder of a run or an export.")
    manifest = read_record(path / MANIFEST, Manifest)
    if not FORMATS[manifest.layout].has_head:
        raise InputError(f"{path} is an encoder, with no head. Export with --format merged.")
    return manifest
