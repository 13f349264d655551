"""Which rows a model has trained on, since no score may count them."""

from contextlib import suppress

import numpy as np

from tacl_peft.commands.setup.stored_target import read_again
from tacl_peft.data.leaks import has_hash, row_hash
from tacl_peft.data.task import Rows
from tacl_peft.errors import InputError
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.result import Result


def trained_on(model: RunModel, rows: Rows) -> np.ndarray | None:
    """Say for each row whether a run's model trained on it. None if an old run cannot tell."""
    if (hashes := model.trained_hashes()) is not None:
        return has_hash(rows.texts, set(hashes))
    if not isinstance(model.result, Result):
        return None
    # The first release recorded only the test rows.
    tested = model.tested
    is_tested = has_hash(rows.texts, set(map(row_hash, tested.texts)))
    with suppress(InputError):  # its file has changed
        is_read = has_hash(rows.texts, set(map(row_hash, read_again(model.run).rows.texts)))
        return is_read if model.result.folds else is_read & ~is_tested
    if not model.result.folds or model.run.config().test_rows:
        return None
    # Outer folds tested every row, but for those of classes that were too small.
    small = {name for number, name in enumerate(tested.classes) if number not in tested.labels}
    in_small = [number for number, name in enumerate(rows.classes) if name in small]
    return is_tested | np.isin(rows.kind.only_class(rows.labels), in_small)
