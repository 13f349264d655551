"""The format `adapter`: the LoRA weights and the head, for `peft`."""

from pathlib import Path
from typing import Any

import torch

from tacl_peft.data.task import Task
from tacl_peft.engine import adapters
from tacl_peft.engine.base import SAFELY, Base
from tacl_peft.engine.pooling import own_pooling
from tacl_peft.errors import InputError
from tacl_peft.exporting.formats.merged import Merged
from tacl_peft.exporting.manifest import Manifest
from tacl_peft.exporting.run_model import RunModel, attach_head, label_options
from tacl_peft.exporting.snippet import classifying


class Adapter(Merged):
    library = "peft"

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
        adapters.assign(adapters.peft_parameters(base.model.base_model), weights)
        wrapped.save_pretrained(str(folder), save_embedding_layers=False)
        return base

    def _load_model(self, folder: Path, task: Task) -> Any:
        from peft import AutoPeftModelForSequenceClassification

        options = {"dtype": torch.float32, "ignore_mismatched_sizes": True, **label_options(task)}
        options["return_dict"] = True
        return AutoPeftModelForSequenceClassification.from_pretrained(
            str(folder), **options, **SAFELY
        )

    def usage(self, folder: str, manifest: Manifest) -> str:
        task = manifest.task
        return f"""\
from peft import AutoPeftModelForSequenceClassification
from transformers import pipeline

path = {folder!r}
model = AutoPeftModelForSequenceClassification.from_pretrained(
    path,
    num_labels={task.kind.outputs},
    id2label={label_options(task)["id2label"]!r},
    problem_type="{task.kind.problem_type}",
    dtype="float32",
    return_dict=True,
    ignore_mismatched_sizes=True,
)
classify = pipeline("text-classification", model=model.merge_and_unload(), tokenizer=path)
{classifying(task, manifest.threshold)}"""
