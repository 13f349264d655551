"""`train --from`: what the older run's model says of rows that it has never met."""

import numpy as np

from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.commands.trained_rows import trained_on
from tacl_peft.console import log
from tacl_peft.data.leaks import has_hash, row_hash
from tacl_peft.data.splits import split_groups
from tacl_peft.errors import InputError
from tacl_peft.evaluation.growth import FEWEST_ROWS, OldAnswers, in_new_classes
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.folder import RunFolder


def ask_older_model(setup: Setup[TargetInputs], old: RunFolder) -> OldAnswers | None:
    """Have it answer the target's own test rows, or else the rows that were added.

    Gives None if it cannot be told which rows it trained on.
    """
    target = setup.inputs.target
    task, pool, test = target.task, target.whole.pool, target.whole.test
    start, old_start = setup.identity.starts[0], old.identity().starts[0]
    place = start.location if start.fingerprint == old_start.fingerprint else None
    model = RunModel(old.path, None, None, place)
    # Classes may grow into several labels a row.
    kinds = {model.task.kind.name, "multilabel"} if model.task.kind.classes else {"regression"}
    if task.kind.name not in kinds or task.is_pair != model.task.is_pair:
        raise InputError(
            f"{old.path} is a {model.task.kind.name} of {', '.join(model.task.text_columns)}, and "
            f"{task.name} a {task.kind.name} of {', '.join(task.text_columns)}. Settle the file "
            "with --text, --label and --kind, or search anew."
        )
    if (is_trained := trained_on(model, pool)) is None:
        log.warning(
            f"{old.path} does not record its rows, and its file has changed. "
            "So the new model will not be compared with it."
        )
        return None
    is_added = ~(is_trained | has_hash(pool.texts, set(map(row_hash, model.tested.texts))))
    # Both models would have seen the near-copy of an old row.
    groups = split_groups(pool)
    rows, numbers = pool, np.flatnonzero(~np.isin(groups, groups[~is_added]))
    if target.has_own_test and (is_seen := trained_on(model, test)) is not None:
        unseen = np.intersect1d(task.in_scope(test), np.flatnonzero(~is_seen))
        if len(unseen) >= FEWEST_ROWS:
            rows, numbers = test, unseen
    asked = rows.take(numbers)
    logits = Unmerged(model, setup.engine().device).logits(asked.texts)
    predictions, is_new = in_new_classes(asked, model.task, logits)
    return OldAnswers(int(is_added.sum()), rows is test, numbers, predictions, is_new)
