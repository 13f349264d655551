"""The format `adapter`: the LoRA weights and the head, for `peft`."""

from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification

from tacl_peft.data.task import Task
from tacl_peft.engine import adapters
from tacl_peft.engine.base import SAFELY, Base
from tacl_peft.engine.pooling import own_pooling
from tacl_peft.errors import InputError
from tacl_peft.exporting.classifiers import Predictor
from tacl_peft.exporting.formats.merged import Merged, with_tokenizer
from tacl_peft.exporting.manifest import Manifest
from tacl_peft.exporting.run_model import RunModel, attach_head, label_options
from tacl_peft.exporting.snippet import classifying
from tacl_peft.files import shareable


class Adapter(Merged):
    library, needs_base, requirements = "peft", True, "torch transformers peft"

    def check(self, model: RunModel) -> None:
        run, variant = model.run.path, model.view.variant
        if model.recipe.lora is None:
            raise InputError(
                f"{run} trained every weight, so it has no adapter. Try --format merged."
            )
        if variant.task_embedding or variant.task_attention:
            raise InputError(
                f"{run} has task vectors, which no adapter can hold. Try --format merged."
            )

    def write(self, model: RunModel, folder: Path) -> Base:
        from peft import get_peft_model

        base, weights, lora = model.load_base(), model.final(), model.recipe.lora
        assert lora is not None
        if (own := own_pooling(base.model.config)) != model.recipe.pooling:
            raise InputError(
                f"This run has pooling {model.recipe.pooling}, which takes a change to {base.name} "
                f"that no adapter can hold. Try --format merged, or train with --set pooling={own}."
            )
        attach_head(base.model, base.head, model.task, weights)
        # Unless it is named here, peft loses the dense layer. It saves `classifier` by itself.
        paths = (own.removeprefix(f"{base.model.base_model_prefix}.") for own in base.head.modules)
        saved = list(dict.fromkeys(path.partition(".")[0] for path in paths))
        config = adapters.peft_config(base, lora, task_type="SEQ_CLS", modules_to_save=saved)
        wrapped = get_peft_model(base.model, config, revision=base.revision)
        if Path(base.name).is_absolute():
            # With `./`, peft cannot take the folder's name for one on the Hub.
            config.base_model_name_or_path = f"./{shareable(base.name)}"
        adapters.assign(adapters.peft_parameters(base.model.base_model), weights)
        wrapped.save_pretrained(str(folder), save_embedding_layers=False)
        return base

    def load(
        self, folder: Path, task: Task, device: torch.device, base: str | None = None
    ) -> Predictor:
        from peft import PeftConfig, PeftModel

        config = PeftConfig.from_pretrained(str(folder))
        base = base or config.base_model_name_or_path
        if Path(base).is_absolute() and not Path(base).is_dir():
            raise InputError(f"The base of {folder} is not at {base}. Give its place with --base.")
        model = AutoModelForSequenceClassification.from_pretrained(
            base, revision=config.revision, **_head_options(task), **SAFELY
        )
        return with_tokenizer(PeftModel.from_pretrained(model, str(folder)), folder, task, device)

    def usage(self, folder: str, manifest: Manifest) -> str:
        options = "".join(f"    {k}={v!r},\n" for k, v in _head_options(manifest.task).items())
        base = "config.base_model_name_or_path"
        if manifest.base_folder:
            base = f'path + "/" + {manifest.base_folder!r}  # or wherever you keep that folder'
        return f"""\
from peft import PeftConfig, PeftModel
from transformers import AutoModelForSequenceClassification, pipeline

path = {folder!r}
config = PeftConfig.from_pretrained(path)
base = {base}
model = AutoModelForSequenceClassification.from_pretrained(
    base,
    revision=config.revision,
{options})
model = PeftModel.from_pretrained(model, path).merge_and_unload()
classify = pipeline("text-classification", model=model, tokenizer=path)
{classifying(manifest.task, manifest.threshold)}"""


def _head_options(task: Task) -> dict[str, Any]:
    """Give what loads the base with a head of the task's size, for the adapter to fill."""
    return {
        "num_labels": task.kind.outputs,
        "id2label": label_options(task)["id2label"],
        "problem_type": task.kind.problem_type,
        "dtype": "float32",
        "return_dict": True,
        "ignore_mismatched_sizes": True,
    }
