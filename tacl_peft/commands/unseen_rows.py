"""Leaving out of an evaluation the rows that a model, or its grown node, has trained on."""

from pathlib import Path

import numpy as np

from tacl_peft.console import log
from tacl_peft.curriculum import GROWN
from tacl_peft.data.leaks import row_hash
from tacl_peft.data.task import Rows
from tacl_peft.errors import InputError
from tacl_peft.experiment.grown_nodes import available_nodes
from tacl_peft.experiment.inputs import trained_on
from tacl_peft.model.manifest import Manifest, digest_of_rows
from tacl_peft.model.opening import SavedModel
from tacl_peft.runs.grown import hashes_of
from tacl_peft.runs.result import stages_behind


def unseen_rows(model: SavedModel, rows: Rows, name: str) -> Rows:
    """Keep the rows that can score the model. `name` is their file's, for messages."""
    return _new_to_its_node(model, _new_to_the_model(model, rows, name), name)


def _new_to_the_model(model: SavedModel, rows: Rows, name: str) -> Rows:
    """Leave out the rows that the model trained on. An export knows only its run's whole file."""
    if isinstance(model.source, Manifest):
        if digest_of_rows(map(row_hash, rows.texts)) in model.source.training_files:
            raise InputError(
                f"{model.path} was trained on {name}, so a score on it would be too high. Give it "
                "other rows. Its card has its test score, and evaluate on its run leaves these out."
            )
        return rows
    if (is_trained := trained_on(model.source, rows)) is None:
        log.warning(
            f"{model.path} is too old to record its rows. Any that it trained on are scored too."
        )
        return rows
    if is_trained.all():
        raise InputError(
            f"{model.path} trained on every row of {name}, so none can score it. Give it other "
            f"rows. For its test score: tacl-peft show {model.path}"
        )
    return rows.take(np.flatnonzero(~is_trained))


def _new_to_its_node(model: SavedModel, rows: Rows, name: str) -> Rows:
    """Leave out the rows that the model's grown node trained on, if it started from one."""
    source, stages = model.source, stages_behind(model.source.result, model.source.pick)
    if not (stages and stages[0].tasks[0].startswith(GROWN)):
        return rows
    folder = None if isinstance(source, Manifest) else source.config.grown
    at_hand = available_nodes(
        folder if isinstance(folder, Path) and folder.expanduser().is_dir() else True
    )
    first, nodes = stages[0], [node for node in at_hand if node.id == stages[0].node]
    if not nodes:
        log.warning(f"{first.tasks[0]} is not at hand. Any rows that it trained on are scored too.")
        return rows
    if (is_seen := nodes[0].has_seen(hashes_of(rows.texts)).any(0)).all():
        raise InputError(
            f"{model.path} starts from {first.tasks[0]}, which trained on every row of {name}. "
            "Give it other rows."
        )
    return rows.take(np.flatnonzero(~is_seen))
