"""One of a run's models, and its way into a stock `transformers` model."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from torch import nn

from tacl_peft.config.resolve import resolve_config
from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.data.task import Task, choose_task
from tacl_peft.engine import adapters, task_vectors
from tacl_peft.engine.base import Base, load_base
from tacl_peft.engine.heads import HeadAnatomy, set_stock_pooling, stock_head
from tacl_peft.engine.job import Lora, Pooling, Recipe, Weights
from tacl_peft.errors import InputError, check_known
from tacl_peft.model.task_view import TaskView
from tacl_peft.model.variants import VARIANTS
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import Draft, Unfinished
from tacl_peft.runs.migration import upgrade_config
from tacl_peft.runs.predictions import TestedRows
from tacl_peft.runs.records import read_record
from tacl_peft.runs.result import MultitaskResult, Result, stages_behind
from tacl_peft.store import DamagedError, read_with_notes


class RunModel:
    """One model of a run, or its draft. It goes by the run's own settings, and needs no store."""

    def __init__(
        self, path: Path, pick: str | None, task: str | None, base: str | None = None
    ) -> None:
        """Read the run. `base` is where its base is now, if that has moved."""
        self.run = RunFolder(path)
        self.result: Result | MultitaskResult | Unfinished
        self._draft: Weights | None = None
        if self.run.has_only_a_draft() and not pick:
            # In one read, since a run that is under way may replace it.
            self._draft, notes = self._read(self.run.draft)
            draft = read_record(self.run.draft, Draft, notes["draft"])
            self.result, self._start, tasks = draft.model, draft.start, [draft.task]
            self.config = resolve_config(upgrade_config(draft.settings, self.run.draft))
            self._draft_pool = draft.pool
        else:
            self.result, identity = self.run.result(), self.run.identity()
            self.config, self._start, tasks = self.run.config(), identity.starts[0], identity.tasks
        self._start = self._start.relocated(path)
        if base:
            self._start = replace(self._start, location=location_of(base))
        self.recipe = recipe_of(self.config, "fp32", self._start.pooling)
        self.pick = self._candidate(pick)
        # A target's model is that of `heads`, for one task.
        variant = VARIANTS["heads" if self.pick else self.config.multitask.variant]
        self.view = TaskView.all_of(variant, tasks)[choose_task(path, tasks, task)]
        self.task = self.view.task

    def _candidate(self, pick: str | None) -> str | None:
        """Name the model to load: `pick`, or else the one that ships."""
        if isinstance(self.result, MultitaskResult):
            if pick:
                raise InputError(
                    f"{self.run.path} is a multi-task run, which has one model. Leave out --pick."
                )
            return None
        if isinstance(self.result, Unfinished):
            on_base = "direct" if self.result.fine_tuned else "frozen"
            return "curriculum" if self.result.stages else on_base
        if pick == "curriculum" and not self.result.stages:
            # An empty curriculum is direct fine-tuning.
            pick = "direct" if "direct" in self.result.candidates else "frozen"
        if pick:
            check_known("pick", pick, self.result.candidates)
        return pick or self.result.verdict.ship

    def warn_if_a_draft(self) -> None:
        if self._draft:
            log.warning(f"{self.run.path} has no verdict yet. This is its best model so far.")

    @property
    def base_location(self) -> str:
        """The base's Hub name, or the absolute path of its folder."""
        return self._start.location

    @cached_property
    def tested(self) -> TestedRows:
        """The test rows of a finished search or train."""
        return self.run.tested_rows()

    def input_paths(self) -> list[Path]:
        return [*self.run.files(), Path(self.base_location, "config.json")]

    def trained_hashes(self) -> list[str] | None:
        """Give a hash of each row that the model trained on, if the run has recorded them."""
        if isinstance(self.result, Unfinished):
            return self._draft_pool
        if isinstance(self.result, MultitaskResult):
            return self.run.tested_tasks().pools.get(self.task.name)
        return self.tested.pool

    def load_base(self) -> Base:
        """Load the base as it predicts, with no cut that it does not need."""
        return self.load_training_base().uncut

    def load_training_base(self) -> Base:
        """Load the original weights in fp32, whatever precision the run trained in."""
        start = self._start
        if start.is_missing:
            raise InputError(
                f"The base of {self.run.path}, {start.location}, is gone. "
                "Give its new place with --base."
            )
        length = start.max_length or self.config.most_tokens()
        base = load_base(start.location, length, start.prompt, start.revision)
        if change := start.change(base.fingerprint, base.digest):
            raise InputError(
                f"The {change} of {base.name} have changed since {self.run.path} was trained. Put "
                "the old ones back, name a copy with --base, or repeat the run with --force."
            )
        return self.view.with_tokenizer(base)

    def final(self) -> Weights:
        path = self.run.multitask_final
        if isinstance(self.result, Result) and self.pick:
            path = self.run.final_of(self.result, self.pick)
        return self.view.task_weights(self._draft or self._read(path)[0])

    def node(self) -> Weights:
        """Read the weights after the curriculum and before the target. Empty for direct.

        A multi-task run has no target, so there it is what the tasks have trained.
        """
        if self.pick is None:
            return self.final()
        stages = stages_behind(self.result, self.pick)
        return self._read(self.run.node(stages[-1].node))[0] if stages else {}

    def _read(self, path: Path) -> tuple[Weights, dict[str, str]]:
        try:
            return read_with_notes(path)
        except (FileNotFoundError, DamagedError) as error:
            cause = error if isinstance(error, DamagedError) else f"{path} is missing."
            raise InputError(f"{cause} Repeat the run's command to train it again.") from error

    def merge(self, base: Base, weights: Weights) -> None:
        adapters.merge(base, self.recipe.lora, weights)
        task_vectors.fold(base, weights)

    def merged(self) -> Base:
        base, weights = self.load_base(), self.final()
        self.merge(base, weights)
        attach_head(base.model, base.head, self.task, weights)
        set_stock_pooling(base.model, self.recipe.pooling)
        return base


def recipe_of(config: Config, precision: str, pooling: Pooling = "first") -> Recipe:
    """Give a run's settings as the engine takes them."""
    lora = Lora(config.lora.rank, float(config.lora.alpha), config.lora.layers)
    return Recipe(
        lora=lora if config.mode == "lora" else None,
        head="random" if config.as_published else "fitted",
        precision=precision,
        warmup=float(config.warmup),
        weight_decay=float(config.weight_decay),
        clip=float(config.clip),
        pooling=pooling,
    )


def location_of(base: str) -> str:
    """Give the absolute path of a `--base` that is on disk, or else its Hub name."""
    folder = Path(base).expanduser()
    return str(folder.resolve()) if folder.exists() else base


def label_options(task: Task) -> dict[str, Any]:
    """Give what a stock config needs to answer in the user's labels."""
    names = task.kind.output_names(task.label_column)
    return {
        "id2label": dict(enumerate(names)),
        "label2id": {name: number for number, name in enumerate(names)},
        "problem_type": task.kind.problem_type,
    }


def attach_head(model: Any, anatomy: HeadAnatomy, task: Task, weights: Weights) -> None:
    model.set_submodule(anatomy.classifier, nn.Linear(anatomy.width, task.kind.outputs))
    head = stock_head(anatomy, weights)
    for name in anatomy.modules:
        adapters.assign(dict(model.get_submodule(name).named_parameters(prefix=name)), head)
    model.num_labels = task.kind.outputs
    model.config.update(label_options(task))
