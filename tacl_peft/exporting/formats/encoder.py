"""The format `encoder`: the base with the curriculum merged in, and no head."""

from pathlib import Path

from tacl_peft.console import log
from tacl_peft.engine.base import Base
from tacl_peft.engine.heads.forward import head_of
from tacl_peft.engine.pooling import set_stock_pooling
from tacl_peft.exporting.classifiers import Classifier, Unmerged
from tacl_peft.exporting.formats.merged import CPU, Merged
from tacl_peft.exporting.manifest import Manifest
from tacl_peft.exporting.run_model import RunModel, attach_head


class Encoder(Merged):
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
        encoder = {name: tensor for name, tensor in node.items() if name not in head_of(node)}
        unmerged.weights = encoder | head_of(unmerged.weights)
        return reloaded, unmerged

    def usage(self, folder: str, manifest: Manifest) -> str:
        return f"""\
from transformers import AutoModel, AutoTokenizer

path = {folder!r}
model, tokenizer = AutoModel.from_pretrained(path), AutoTokenizer.from_pretrained(path)
inputs = tokenizer("Your text.", truncation=True, return_tensors="pt")
print(model(**inputs).last_hidden_state.shape)"""
