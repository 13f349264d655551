"""The export formats that `transformers` and `peft` load: `merged`, `adapter` and `encoder`."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from tokenizers import Regex, normalizers
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from tacl_peft.console import log
from tacl_peft.data.reading.table import text_of
from tacl_peft.data.task import Task
from tacl_peft.engine import adapters
from tacl_peft.engine.base import SAFELY, Base
from tacl_peft.engine.heads import head_of, native_pooling, set_stock_pooling, without_head
from tacl_peft.engine.prompts import generic
from tacl_peft.errors import InputError
from tacl_peft.files import shareable
from tacl_peft.model.loaded import Predictor
from tacl_peft.model.manifest import Manifest
from tacl_peft.model.predictors import UNCLEAN, Classifier, Unmerged
from tacl_peft.model.run_model import RunModel, attach_head, label_options
from tacl_peft.model.snippets import classifying
from tacl_peft.outputs import Quantised

CPU = torch.device("cpu")
_SPACE = r"[\s\x1c-\x1f]+"  # as Python's `strip` has it


class Merged:
    """The whole model for `transformers`, and the base class of the other formats."""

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
        # text-embeddings-inference cuts texts by this file, and else at the base's positions.
        length = json.dumps({"max_seq_length": tokenizer.model_max_length})
        (folder / "sentence_bert_config.json").write_text(length + "\n", encoding="utf-8")

    def finish(self, model: RunModel, folder: Path) -> Quantised | None:
        """Change the folder once it has passed its check. If that rounds it, say at what cost."""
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


class Adapter(Merged):
    """The LoRA weights and the head, for `peft`."""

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
        if (native := native_pooling(base.model.config)) != model.recipe.pooling:
            raise InputError(
                f"This run has pooling {model.recipe.pooling}, which takes a change to {base.name} "
                "that no adapter can hold. Try --format merged, or train with "
                f"--set pooling={native}."
            )
        attach_head(base.model, base.head, model.task, weights)
        # Unless it is named here, peft loses the dense layer. It saves `classifier` by itself.
        paths = (
            path.removeprefix(f"{base.model.base_model_prefix}.") for path in base.head.modules
        )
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


class Encoder(Merged):
    """The base with the curriculum merged in, and no head."""

    has_head = False

    def check(self, model: RunModel) -> None:
        model.run.result()  # or refuses a draft, which has no node apart from its head

    def write(self, model: RunModel, folder: Path) -> Base:
        base = model.load_base()
        if node := model.node():
            model.merge(base, node)
        else:
            log.warning("There is no curriculum to merge, so this encoder is the base as it was.")
        base.model.base_model.save_pretrained(folder)
        return base

    def to_compare(self, model: RunModel, folder: Path) -> tuple[Classifier, Unmerged]:
        """Give both sides the final's head and pooling, since the export has none."""
        reloaded, unmerged = self.load(folder, model.task, CPU), Unmerged(model, CPU)
        assert isinstance(reloaded, Classifier)
        attach_head(reloaded.model, unmerged.engine.base.head, model.task, unmerged.weights)
        set_stock_pooling(reloaded.model, model.recipe.pooling)
        node = model.node() or unmerged.engine.backend.root(0)
        unmerged.weights = without_head(node) | head_of(unmerged.weights)
        return reloaded, unmerged

    def usage(self, folder: str, manifest: Manifest) -> str:
        return f"""\
from transformers import AutoModel, AutoTokenizer

path = {folder!r}
model, tokenizer = AutoModel.from_pretrained(path), AutoTokenizer.from_pretrained(path)
inputs = tokenizer("Your text.", truncation=True, return_tensors="pt")
print(model(**inputs).last_hidden_state.shape)"""


def with_cleaning(tokenizer: Any) -> Any:
    """Make a tokenizer trim and normalise texts as training did, unless it does so already."""
    raw, clean = (tokenizer(list(texts))["input_ids"] for texts in (UNCLEAN, map(text_of, UNCLEAN)))
    if raw == clean or not hasattr(tokenizer, "backend_tokenizer"):
        return tokenizer
    backend = copy.deepcopy(tokenizer.backend_tokenizer)
    steps = [
        normalizers.Replace(Regex(rf"\A{_SPACE}|{_SPACE}\z"), ""),
        normalizers.Replace(Regex(r"\r\n?"), "\n"),
        normalizers.NFC(),
    ]
    existing = [] if backend.normalizer is None else [backend.normalizer]
    backend.normalizer = normalizers.Sequence(steps + existing)
    return generic(backend, tokenizer)
