"""Opening the model in a run or in an export, ready to predict."""

from pathlib import Path
from types import MappingProxyType

from tacl_peft.data.task import Task
from tacl_peft.engine.hardware import choose_device, fresh_torch
from tacl_peft.engine.memory import moving_to
from tacl_peft.errors import InputError, TaclError, first_line
from tacl_peft.model.formats import Adapter, Encoder, Merged
from tacl_peft.model.loaded import Answers, Model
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


def task_of(path: Path, name: str | None) -> Task:
    """Give the task that a run or export predicts, before its model loads."""
    if is_run(path):
        return RunModel(path, None, name).task
    tasks = [manifest_of(path).task]
    return tasks[choose_task(path, tasks, name)]


def own_min_score(path: Path) -> float | None:
    """Give the threshold that an export keeps, if it has one."""
    threshold = None if is_run(path) else manifest_of(path).threshold
    return threshold.min_score if threshold else None


def model_paths(path: Path) -> list[Path]:
    """List the files of a run or an export that no output may replace."""
    return RunFolder(path).files() if is_run(path) else [path / MANIFEST]


def load_model(path: Path, name: str | None, device: str, base: str | None) -> Model:
    predictor = open_classifier(path, task_of(path, name), device, base)
    return Model(predictor, Answers(None, own_min_score(path)))


@fresh_torch()
def open_classifier(path: Path, task: Task, device_name: str, base: str | None) -> Predictor:
    """Load the model. Of a run, it is the one that `export` would take."""
    device = choose_device(device_name)
    if is_run(path):
        trained = RunModel(path, None, task.name, base)
        trained.warn_if_a_draft()
        if trained.view.variant.texts_apart:
            return Unmerged(trained, device)
        merged = trained.merged()
        with moving_to(device):
            return Classifier(task, merged.model.to(device), merged.tokenizer)
    manifest = manifest_of(path)
    form = FORMATS[manifest.layout]
    if base and not form.needs_base:
        raise InputError(f"--base is for a run or an adapter, and {path} is whole. Leave it out.")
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
        raise InputError(f"Cannot load {path}: {first_line(error)}\nExport it again.") from error


def is_run(path: Path) -> bool:
    return RunFolder(path).exists() or RunFolder(path).has_only_a_draft()


def manifest_of(path: Path) -> Manifest:
    if not (path / MANIFEST).is_file():
        found = f"has neither run.json nor {MANIFEST}" if path.is_dir() else "is not a folder"
        raise InputError(f"{path} {found}. Give the folder of a run or an export.")
    manifest = read_record(path / MANIFEST, Manifest)
    if not FORMATS[manifest.layout].has_head:
        raise InputError(f"{path} is an encoder, with no head. Export with --format merged.")
    return manifest
