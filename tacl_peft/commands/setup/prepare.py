"""From a request to its rows, its base and its folder. The run begins with `opened`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import torch

from tacl_peft.commands.setup import wiring
from tacl_peft.commands.setup.inputs import Inputs
from tacl_peft.commands.setup.lineup import Lineup
from tacl_peft.commands.setup.older_splits import digests_as_stored, restart_unless_finished
from tacl_peft.commands.setup.request import Request
from tacl_peft.console import log, status
from tacl_peft.data.sources import Sources
from tacl_peft.data.task import Rows, Task
from tacl_peft.engine import hardware
from tacl_peft.engine.base import Base
from tacl_peft.engine.hardware import fresh_torch
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.text_fit import check_language, measure_lengths
from tacl_peft.errors import InputError
from tacl_peft.files import check_writable
from tacl_peft.model.manifest import is_classifier
from tacl_peft.runs.identity import SPLIT_RULE, Identity, Start
from tacl_peft.runs.journal import Entry, Journal, read_entries
from tacl_peft.training.bases import Bases
from tacl_peft.training.ledger import Ledger
from tacl_peft.training.ranks import Ranks
from tacl_peft.training.stages import Stages
from tacl_peft.training.starts import Contest
from tacl_peft.training.tree import Tally, Tree

Read = TypeVar("Read", bound=Inputs)

_CUTS_TO_WARN_OF = 0.05  # of a pool


@dataclass(frozen=True)
class Setup(Generic[Read]):
    request: Request  # with the precision settled
    inputs: Read
    identity: Identity
    bases: Bases
    ranks: Ranks
    cut: int  # rows of the pools that are longer than the first start reads
    stored_rows: dict[str, str]  # the digests that the run has; under an older rule, other splits'
    tally: Tally = field(default_factory=Tally)

    def engine(self, number: int = 0) -> Engine:
        """Give the engine of that start. It lets go of another base, so keep one at a time."""
        return self.bases.engine(self.identity.starts[number])

    def tree(
        self, engine: Engine, text: Rows, target: str | None = None, pool: Rows | None = None
    ) -> Tree:
        config, sources = self.request.config, self.inputs.sources
        stages = Stages(wiring.stage_settings(config), engine.base, sources, text, target, pool)
        return Tree(engine, stages, wiring.store_of(config), self.tally)

    @contextmanager
    def opened(self) -> Iterator[tuple[Journal, Ledger]]:
        """Start or resume the run, in the first process, and hold its lock."""
        request, ranks, run = self.request, self.ranks, self.request.run
        with ExitStack() as held:

            def open_run() -> list[Entry]:
                as_stored = replace(self.identity, rows=self.stored_rows)
                held.enter_context(run.opened(request.config, as_stored, request.force))
                if as_stored != self.identity:
                    restart_unless_finished(run, request.config, self.identity)
                return read_entries(run.journal)

            journal = Journal(ranks.from_first(open_run), run.journal if ranks.is_first else None)
            yield journal, Ledger(journal, ranks, self.tally, request.started)


@contextmanager
def prepared(
    request: Request,
    read: Callable[[Request, Sources], Read],
    first_model: Callable[[Read, Contest], None] | None = None,
) -> Iterator[Setup[Read]]:
    """Check and load all that a run needs. `read` reads the command's rows, and fills `Sources`."""
    ranks, device = Ranks(request.config.device), hardware.choose_device(request.config.device)
    precision = ranks.from_first(lambda: _settle(request, device))
    config = request.config.model_copy(update={"precision": precision})
    request = replace(request, config=config)
    with fresh_torch(), closing(Sources(config.half_leaks)) as sources:
        if not request.earlier:
            _refuse_classifiers(config.named_models(), config.revision)
        inputs = read(request, sources)
        bases = wiring.bases_of(config, device, request.lineup.has_mlm, inputs.pools)
        contest = wiring.contest_of(config, device, bases, request.started)
        if first_model:
            ranks.from_first(lambda: first_model(inputs, contest))
        inputs = inputs.with_optional_sources(request)
        _check_names(request.lineup, inputs)
        status().phase = "Choosing the start"
        identity, stored_rows = ranks.from_first(lambda: _identify(request, inputs, contest))
        if any(rows != identity.rows for rows in ranks.share(inputs.digests)):
            raise InputError("The processes read different rows. Give each the same files.")
        start = identity.starts[0]
        cut = sum(
            _check_texts(bases.engine(start).base, start, *own)
            for own in zip(inputs.tasks, inputs.pools, strict=True)
        )
        prompt = f" with the prompt {start.prompt!r}" if start.prompt else ""
        log.info(
            f"Model {start.model}{prompt}, pooling {start.pooling}, mode {config.mode}, "
            f"{bases.engine(start).backend.name} back end."
        )
        yield Setup(request, inputs, identity, bases, ranks, cut, stored_rows)


def _refuse_classifiers(models: list[str], revision: str | None) -> None:
    if exports := [name for name in models if name != "auto" and is_classifier(name, revision)]:
        raise InputError(
            f"{exports[0]} is an exported classifier. As a base it would lose its head, and may "
            "have trained on the new test rows. To add rows to an old model, put them in its file, "
            "and run: tacl-peft train --from RUN --target grown.csv\n"
            "For a base that has only its curriculum, export with --format encoder."
        )


def _check_texts(base: Base, start: Start, task: Task, pool: Rows) -> int:
    """Say how the base suits a pool's texts, and count those that it cuts."""
    check_language(base.tokenizer, pool.texts, start.model)
    cut = measure_lengths(base.tokenizer, pool.texts).over(base.max_length)
    message = f"{cut:,} of {len(pool):,} texts of {task.name} are cut at {base.max_length} tokens"
    if cut <= _CUTS_TO_WARN_OF * len(pool):
        log.info(f"{message}.")
    elif base.max_length < base.most_length:
        more = f"--set max_length={base.most_length}"
        log.warning(f"{message} in training. To train on more of them, more slowly: {more}")
    else:
        log.warning(f"{message}, the most that {start.model} takes.")
    return cut


def _check_names(lineup: Lineup, inputs: Inputs) -> None:
    for stage in filter(lineup.is_against_names, inputs.stages):
        for name in stage.tasks[1:]:
            if not inputs.sources.by_name[name].task.kind.classes:
                raise InputError(f"{name} is a regression, so it has no names for {stage.name}.")


def _settle(request: Request, device: torch.device) -> str:
    """Check the folders, and fix the precision: a run keeps the one that it began with."""
    request.run.check_usable(request.input_paths(), request.force)
    store, wanted = request.config.store_folder(), request.config.precision
    check_writable(store / request.config.mode)
    if wanted == "auto" and request.earlier and (old := request.run.config_if_any()):
        wanted = old.precision
        if not (hardware.is_native(wanted, device) or request.run.has_result_for(request.config)):
            raise InputError(
                f"{request.run.path} began in {wanted}, which {device} can only emulate, up to 100 "
                "times slower. Go on where it began, start anew with --force, or accept the wait "
                f"with --set precision={wanted}."
            )
    elif wanted == "auto" and request.older:
        # The older run's stages are in the store under its precision, so another trains them anew.
        inherited = request.older.config().precision
        wanted = inherited if hardware.is_native(inherited, device) else "auto"
    precision = hardware.choose_precision(wanted, device)
    log.info(f"Device {hardware.describe(device)}, precision {precision}, store {store}")
    return precision


def _starts(request: Request, inputs: Inputs, contest: Contest) -> list[Start]:
    run, named = request.run.path, request.config.named_models()
    if request.earlier:
        given = named if len(named) == 1 else []
        starts = [start.found(run, *given) for start in request.earlier.starts]
        # Under an older rule, a tiny target may have had another number of folds.
        return (starts + starts[:1] * inputs.model_count)[: inputs.model_count]
    return [own.seen_from(run) for own in inputs.choose_starts(contest)]


def _identify(
    request: Request, inputs: Inputs, contest: Contest
) -> tuple[Identity, dict[str, str]]:
    """Say what the run is made from, and give its stored digests. An old one is compared here."""
    stages = [stage.name for stage in inputs.stages]
    identity = Identity(
        request.command,
        inputs.tasks,
        inputs.digests,
        sorted(stages) if request.searches else stages,
        _starts(request, inputs, contest),
        request.defaults,
        inputs.sources.skipped,
        SPLIT_RULE,
        inputs.descriptions,
        request.custom_code,
    )
    if not request.earlier:
        return identity, identity.rows
    rows = digests_as_stored(request, inputs, request.earlier)
    request.run.check_same(request.config, replace(identity, rows=rows))
    return identity, rows
