"""`train --from`: what the older run's model says of the rows that have been added since."""

from contextlib import suppress

from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.stored_target import read_again
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.console import log
from tacl_peft.data.leaks import row_hash
from tacl_peft.data.task import Rows
from tacl_peft.errors import InputError
from tacl_peft.evaluation.growth import Added, added_to, as_added
from tacl_peft.exporting.classifiers import Unmerged
from tacl_peft.exporting.run_model import RunModel
from tacl_peft.runs.folder import RunFolder


def ask_older_model(setup: Setup[TargetInputs], old: RunFolder) -> Added | None:
    """Give its answers, or None if it cannot be told which rows it trained on."""
    task, pool = setup.inputs.target.task, setup.inputs.target.whole.pool
    start, old_start = setup.identity.starts[0], old.identity().starts[0]
    place = start.location if start.fingerprint == old_start.fingerprint else None
    model = RunModel(old.path, None, None, place)
    if (task.kind.name, task.is_pair) != (model.task.kind.name, model.task.is_pair):
        raise InputError(
            f"{old.path} is a {model.task.kind.name} of {', '.join(model.task.text_columns)}, and "
            f"{task.name} a {task.kind.name} of {', '.join(task.text_columns)}. Name the columns "
            "with --text and --label, or search anew."
        )
    if (known := _rows_met(old, pool)) is None:
        log.warning(
            f"{old.path} does not record its rows, and its file has changed. "
            "So the new model will not be compared with it."
        )
        return None
    rows = added_to(pool, known)
    logits = Unmerged(model, setup.engine().device).logits(pool.take(rows).texts)
    return as_added(pool, rows, model.task, logits)


def _rows_met(old: RunFolder, pool: Rows) -> set[str] | None:
    """Give the hashes of the rows that a run trained or was tested on."""
    tested = old.tested_rows()
    known = {row_hash(tuple(texts)) for texts in tested.texts}
    if tested.pool is not None:
        return known | {*tested.pool}
    with suppress(InputError):
        return known | set(map(row_hash, read_again(old)[0].whole.pool.texts))
    if not old.search_result().folds or old.config().test_rows:
        return None
    # Outer folds tested every row, but for those of classes that were too small.
    small = {name for number, name in enumerate(tested.classes) if number not in tested.labels}
    labels = pool.kind.decode(pool.labels)
    return known | {
        row_hash(own) for own, label in zip(pool.texts, labels, strict=True) if label in small
    }
