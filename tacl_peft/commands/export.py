"""The command `export`. The folder appears only once it has passed its check."""

from pathlib import Path

from safetensors import SafetensorError

from tacl_peft.console import log, status
from tacl_peft.data.out_of_scope import check_one_class
from tacl_peft.engine.torch_state import fresh_torch
from tacl_peft.errors import InputError, TaclError, check_known, first_line
from tacl_peft.exporting.card import model_card
from tacl_peft.exporting.classifiers import check_alike
from tacl_peft.exporting.formats import FORMATS
from tacl_peft.exporting.manifest import MANIFEST, Manifest
from tacl_peft.exporting.run_model import RunModel
from tacl_peft.files import (
    check_movable,
    check_writable,
    follow_umask,
    is_occupied,
    move_aside,
    write_text,
    written_whole,
)
from tacl_peft.outputs import Export, FormatName, Threshold
from tacl_peft.runs.records import write_record
from tacl_peft.runs.result import Arm, Result
from tacl_peft.views.wording import OPTIMISTIC


@fresh_torch()
def write_export(
    run: Path,
    output: Path,
    name: FormatName,
    pick: Arm | None,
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
    threshold = None if min_accuracy is None else _threshold(model, form.has_head, min_accuracy)
    model.warn_if_a_draft()
    _check_output(run, output, force)
    status().phase = "Exporting"
    with written_whole(output.resolve()) as folder:
        try:
            base = form.write(model, folder)
        except SafetensorError as error:  # as it reports a full disk
            raise TaclError(f"Cannot write {output}: {first_line(error)}") from error
        form.write_tokenizer(base.tokenizer, folder)
        difference = check_alike(*form.to_compare(model, folder))
        quantised = form.shrink(model, folder)
        described = model.task, base.max_length, model.result, threshold, quantised
        write_record(folder / MANIFEST, manifest := Manifest(name, model.pick, *described))
        write_text(folder / "README.md", model_card(manifest, base.name, base.prompt, output))
        follow_umask(folder)
        move_aside(output)
        if output.exists():
            output.resolve().rmdir()  # an empty folder, which Windows would not replace
    return Export(output, name, model.task.name, model.pick, difference, threshold, quantised)


def _threshold(model: RunModel, has_head: bool, accuracy: float) -> Threshold:
    """Choose it on the run's test rows, which the model did not train on."""
    if not 0 < accuracy < 1:
        raise InputError(f"--min-accuracy needs a number between 0 and 1, found {accuracy:g}.")
    check_one_class(model.task, "--min-accuracy")
    if not (has_head and model.pick and isinstance(model.result, Result)):
        raise InputError(
            "--min-accuracy needs the classifier of a finished search or train, with its test "
            "rows. Leave it out, and try thresholds with evaluate --min-score."
        )
    threshold = model.run.tested_rows().replies(model.pick).reaching(accuracy)
    if not threshold.out_of_scope:
        log.warning(OPTIMISTIC)
    return threshold


def _check_output(run: Path, output: Path, force: bool) -> None:
    if run.resolve().is_relative_to(output.resolve()):
        raise InputError(f"{output} holds the run itself. Choose another -o.")
    if is_occupied(output) and not force:
        raise InputError(f"{output} exists. Choose another -o, or move it aside with --force.")
    check_movable(output)
    check_writable(output.parent)
