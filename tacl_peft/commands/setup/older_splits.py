"""The migration of runs that were stored under the first split rule.

Their digests are of rows that today's rule may put on other sides. So the rows are split once
more by that rule, only to tell whether they are the same rows. Nothing trains on that split.
"""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from tacl_peft.commands.setup.inputs import Inputs
from tacl_peft.commands.setup.multitask_inputs import MLM_TEXT, named_splits, split_tasks
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.target_inputs import POOL, TEST_ROWS, TargetInputs, splitting_of
from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.data.leaks import first_equal, letters_key
from tacl_peft.data.splits import draw, hold_out
from tacl_peft.data.target import Target, with_quarter_held
from tacl_peft.data.task import Rows
from tacl_peft.errors import InputError
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import SPLIT_RULE, Identity


def digests_as_stored(request: Request, inputs: Inputs, stored: Identity) -> dict[str, str]:
    """Give the digests that the run `stored` would have recorded for these inputs."""
    if stored.split_rule == SPLIT_RULE or stored.rows == inputs.digests:
        return inputs.digests
    if isinstance(inputs, TargetInputs):
        limit = request.lineup.tasks[0].limit
        return inputs.digests | target_digests(inputs.target, request.config, limit, stored.rows)
    log.addFilter(unheard := logging.Filter("nobody"))  # or the reading would be reported twice
    try:
        named = named_splits(split_tasks(request, _duplicates)[0])
    finally:
        log.removeFilter(unheard)
    digests = inputs.digests | {name: rows.digest() for name, rows in named.items()}
    return digests | {MLM_TEXT: stored.rows[MLM_TEXT]}  # which follows from the splits


def target_digests(
    target: Target, config: Config, limit: int | None, stored: Mapping[str, str]
) -> dict[str, str]:
    """Give the digests of a target's pool and test rows, under the first rule."""
    if target.folds:  # the pool has all the rows, and no order of folds
        return {POOL: target.whole.pool.digest(), TEST_ROWS: stored[TEST_ROWS]}
    part = target.whole
    if not target.has_own_test:
        how = replace(splitting_of(config), hold_out=partial(hold_out, grouping=_duplicates))
        part = with_quarter_held(target.rows, limit, how)
    elif part.pool.digest() != stored[POOL]:
        # Training also lost the rows that differed from a test row only in an emoji.
        tested = set(map(letters_key, part.test.texts))
        kept = [n for n, texts in enumerate(target.rows.texts) if letters_key(texts) not in tested]
        part = replace(part, pool=draw(target.rows.take(kept), limit, config.seed))
    return {POOL: part.pool.digest(), TEST_ROWS: part.test.digest()}


def restart_unless_finished(run: RunFolder, config: Config, identity: Identity) -> None:
    """Have a run whose splits differ from today's begin again, if it has any work left."""
    with suppress(InputError):  # its result is damaged
        tested = run.tested_tasks if identity.command == "multitask" else run.tested_rows
        if run.has_result_for(config) and run.has_weights(run.result()) and tested():
            return
    log.warning(f"{run.path} let near-copies straddle its splits, so it begins again on new ones.")
    run.restart(identity)


def _duplicates(rows: Rows) -> np.ndarray:
    return first_equal(list(map(letters_key, rows.texts)))
