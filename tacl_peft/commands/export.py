"""The command `export`. The folder appears only once it has passed its check."""

import os
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from safetensors import SafetensorError

from tacl_peft.console import log, status
from tacl_peft.data.labels import check_one_class
from tacl_peft.data.leaks import row_hash
from tacl_peft.engine.hardware import fresh_torch
from tacl_peft.errors import InputError, TaclError, check_known, first_line
from tacl_peft.files import follow_umask, new_output, shareable, write_text
from tacl_peft.model.export_header import MANIFEST
from tacl_peft.model.formats import CPU, Adapter, Encoder, Merged
from tacl_peft.model.manifest import Manifest, digest_of_rows
from tacl_peft.model.onnx_formats import Onnx, OnnxInt8
from tacl_peft.model.predictors import check_alike
from tacl_peft.model.run_model import RunModel
from tacl_peft.outputs import Export, FormatName, Threshold
from tacl_peft.runs.identity import Unfinished
from tacl_peft.runs.records import write_record
from tacl_peft.runs.result import MultitaskResult, Result, stages_behind
from tacl_peft.views.findings import Findings, class_rows, findings_of
from tacl_peft.views.templating import render
from tacl_peft.views.wording import OPTIMISTIC

FORMATS = MappingProxyType(
    {
        "merged": Merged(),
        "adapter": Adapter(),
        "encoder": Encoder(),
        "onnx": Onnx(),
        "onnx-int8": OnnxInt8(),
    }
)


@fresh_torch()
def write_export(
    run: Path,
    output: Path,
    name: FormatName,
    pick: str | None,
    task: str | None,
    min_accuracy: float | None,
    base_place: str | None,
    force: bool,
) -> Export:
    check_known("format", name, FORMATS)
    form, model = FORMATS[name], RunModel(run, pick, task, base_place)
    if not form.has_head and model.pick and not pick:
        model = RunModel(run, "curriculum", task, base_place)  # or only the base would be left
    if model.view.variant.texts_apart:
        raise InputError(
            f"{run} is of the variant naive, which encodes each text alone, as no stock model "
            "does. Use predict on the run itself, or train another variant."
        )
    form.check(model)
    if min_accuracy is not None:
        _check_threshold(model, name, min_accuracy)
    model.warn_if_a_draft()
    status().phase = "Exporting"
    with new_output(output, model.input_paths(), force) as folder:
        try:
            base = form.write(model, folder)
        except SafetensorError as error:  # as it reports a full disk
            raise TaclError(f"Cannot write {output}: {first_line(error)}") from error
        form.write_tokenizer(base.tokenizer, folder)
        difference = check_alike(*form.to_compare(model, folder))
        quantised, threshold = form.finish(model, folder), None
        if min_accuracy is not None:
            threshold = _threshold(model, name, folder, min_accuracy)
        manifest = Manifest(
            layout=name,
            pick=model.pick,
            task=model.task,
            max_length=base.max_length,
            result=_without_paths(model.result),
            threshold=threshold,
            quantised=quantised,
            base_folder=_way_to(Path(base.name), output.resolve()) if form.needs_base else None,
            training_files=_training_files(model),
            run=shareable(run),
        )
        write_record(folder / MANIFEST, manifest)
        findings = Findings()
        if isinstance(model.result, Result) and model.pick:
            findings = findings_of(model.run, model.result, model.pick)
        card = model_card(manifest, findings, base.name, base.prompt, output)
        write_text(folder / "README.md", card)
        follow_umask(folder)
    usage = form.usage(output.as_posix(), manifest)
    return Export(
        output, name, model.task.name, model.pick, difference, threshold, quantised, usage
    )


def _check_threshold(model: RunModel, name: FormatName, accuracy: float) -> None:
    if not 0 < accuracy < 1:
        raise InputError(f"--min-accuracy needs a number between 0 and 1, found {accuracy:g}.")
    check_one_class(model.task, "--min-accuracy")
    if not (FORMATS[name].has_head and isinstance(model.result, Result) and model.result.test):
        raise InputError(
            "--min-accuracy needs the classifier of a finished search or train, with its test "
            "rows. Leave it out, and try thresholds with evaluate --min-score."
        )
    if name == "onnx-int8" and not _can_retest(model):
        raise InputError(
            f"int8 changes the scores, and {model.run.path} keeps no rows that its model did not "
            "train on, to measure them. Export with --format onnx, or train with --test."
        )


def _can_retest(model: RunModel) -> bool:
    """Say whether the run keeps test texts that its model never trained on."""
    is_apart = isinstance(model.result, Result) and not model.result.trained_on_test_rows
    return is_apart and bool(model.tested.texts)


def _threshold(model: RunModel, name: FormatName, folder: Path, accuracy: float) -> Threshold:
    """Choose it on the written model's answers to the test rows, or else on the run's."""
    tested = model.tested
    replies = tested.replies(model.pick or "direct")
    if _can_retest(model):
        written = FORMATS[name].load(folder, model.task, CPU, model.base_location)
        kind, logits = model.task.kind, written.logits(list(map(tuple, tested.texts))).astype(float)
        scores, _ = kind.claims(logits, replies.labels)
        replies = replace(replies, predictions=kind.decide(logits), scores=scores)
    threshold = replies.reaching(accuracy)
    if not threshold.out_of_scope:
        log.warning(OPTIMISTIC)
    return threshold


def _without_paths(
    result: Result | MultitaskResult | Unfinished,
) -> Result | MultitaskResult | Unfinished:
    if isinstance(result, Result):
        folds = [replace(fold, model=shareable(fold.model)) for fold in result.folds]
        return replace(result, model=shareable(result.model), folds=folds)
    if isinstance(result, MultitaskResult):
        return replace(result, model=shareable(result.model))
    return result


def _way_to(base: Path, output: Path) -> str | None:
    """Give the relative path of a local base. One that would show a home folder is cut short."""
    if not base.is_absolute():
        return None
    shared = next((folder for folder in output.parents if folder in base.parents), None)
    if shared is None or shared in (Path(base.anchor), *Path.home().parents):
        return f"../{base.name}"
    return Path(os.path.relpath(base, output)).as_posix()


def _training_files(model: RunModel) -> list[str]:
    """Give the digests of the training rows, alone and with the test rows that lay beside them."""
    trained = model.trained_hashes() or []
    tested = model.tested.texts if isinstance(model.result, Result) else []
    both = trained, [*trained, *map(row_hash, tested)]
    return sorted(set(map(digest_of_rows, both))) if trained else []


def model_card(manifest: Manifest, findings: Findings, base: str, prompt: str, output: Path) -> str:
    form, local = FORMATS[manifest.layout], Path(base).is_absolute()
    return render(
        "card.md",
        **vars(manifest),
        form=form,
        findings=findings,
        class_rows=class_rows(findings.classes),
        stages=stages_behind(manifest.result, manifest.pick),
        is_draft=isinstance(manifest.result, Unfinished),
        base=Path(base).name if local else base,
        prompt=prompt,
        on_hub=not local,
        usage=form.usage(shareable(output), manifest),
    )
