"""The model card. It holds label names and scores, and none of the user's rows."""

from pathlib import Path

from tacl_peft.exporting.formats import FORMATS
from tacl_peft.exporting.manifest import Manifest
from tacl_peft.files import shareable
from tacl_peft.runs.draft import Unfinished
from tacl_peft.views.rendering import render


def model_card(manifest: Manifest, base: str, prompt: str, output: Path) -> str:
    form, local = FORMATS[manifest.layout], Path(base).is_absolute()
    return render(
        "card.md",
        **vars(manifest),
        form=form,
        is_draft=isinstance(manifest.result, Unfinished),
        base=Path(base).name if local else base,
        prompt=prompt,
        on_hub=not local,
        usage=form.usage(shareable(output), manifest),
    )
