"""The format `merged`: a stock classifier. The other formats say how they differ from it."""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tacl_peft.data.task import Task
from tacl_peft.engine.base import SAFELY, Base
from tacl_peft.exporting.classifiers import Classifier, Predictor, Unmerged
from tacl_peft.exporting.cleaning import with_cleaning
from tacl_peft.exporting.manifest import Manifest
from tacl_peft.exporting.run_model import RunModel
from tacl_peft.exporting.snippet import classifying
from tacl_peft.outputs import Quantised

CPU = torch.device("cpu")


class Merged:
    library, has_head, needs_base = "transformers", True, False
    requirements = "torch transformers"  # for pip, of the code on the card

    def check(self, model: RunModel) -> None:
        """Refuse, before any work, a model that this format cannot hold."""

    def write(self, model: RunModel, folder: Path) -> Base:
        """Write the weights, and give the base whose tokenizer goes with them."""
        base = model.merged()
        base.model.save_pretrained(folder)
        return base

    def write_tokenizer(self, tokenizer: Any, folder: Path) -> None:
        with_cleaning(tokenizer).save_pretrained(folder)
        # transformers 4 knows an edited tokenizer only by its older name, which 5 takes too.
        path = folder / "tokenizer_config.json"
        settings = json.loads(path.read_bytes())
        if settings.get("tokenizer_class") == "TokenizersBackend":
            settings["tokenizer_class"] = "PreTrainedTokenizerFast"
            path.write_text(json.dumps(settings, indent=2) + "\n", encoding="utf-8")

    def shrink(self, model: RunModel, folder: Path) -> Quantised | None:
        """Make the checked folder smaller, and say what that cost."""
        return None

    def load(
        self, folder: Path, task: Task, device: torch.device, base: str | None = None
    ) -> Predictor:
        """Load an export. `base` is the place of the base, for a format that `needs_base`."""
        model = AutoModelForSequenceClassification.from_pretrained(folder, **SAFELY)
        return with_tokenizer(model, folder, task, device)

    def to_compare(self, model: RunModel, folder: Path) -> tuple[Predictor, Unmerged]:
        """Give the export reloaded, and the run's own model, which have to answer alike."""
        return self.load(folder, model.task, CPU, model.base_location), Unmerged(model, CPU)

    def usage(self, folder: str, manifest: Manifest) -> str:
        """Give the code for the card."""
        return f"""\
from transformers import pipeline

classify = pipeline("text-classification", {folder!r})
{classifying(manifest.task, manifest.threshold)}"""


def with_tokenizer(model: Any, folder: Path, task: Task, device: torch.device) -> Classifier:
    tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
    return Classifier(task, model.eval().to(device), tokenizer)
