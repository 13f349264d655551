"""The steps that set any run up: its precision, its identity, its base and its tree."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tacl_peft.config.schema import Config
from tacl_peft.console import log, status
from tacl_peft.curriculum import MLM, Stage
from tacl_peft.data.sources import Sources
from tacl_peft.data.target import Target
from tacl_peft.data.task import Rows, Task
from tacl_peft.engine import hardware
from tacl_peft.engine.job import Examples
from tacl_peft.engine.loop import Engine
from tacl_peft.engine.text_fit import check_language, measure_lengths
from tacl_peft.errors import InputError
from tacl_peft.experiment.request import Request
from tacl_peft.files import FORMAT, check_writable
from tacl_peft.model.manifest import is_classifier
from tacl_peft.runs.grown import GrownNode
from tacl_peft.runs.identity import Identity, Start
from tacl_peft.runs.migration import as_format_1
from tacl_peft.store import Store
from tacl_peft.training.bases import Bases, BaseSelector
from tacl_peft.training.processes import Processes
from tacl_peft.training.stages import Stages
from tacl_peft.training.tree import NodeUsage, Tree

_CHOICE_SHARE = 0.2  # of a time limit, for the choice of a base
_CUTS_TO_WARN_OF = 0.05  # of a pool


def check_request(request: Request, processes: Processes) -> Request:
    """Check the folders and the bases' names, and settle the precision."""
    config, folder, device = request.config, request.folder, processes.device

    def check() -> str:
        folder.check_usable(request.input_paths(), request.force)
        check_writable(config.store_folder() / config.mode)
        wanted: str = config.precision
        if wanted == "auto" and request.parent_run:
            # The parent's stages are in the store under its precision.
            wanted = request.parent_run.config().precision
            wanted = wanted if hardware.is_native(wanted, device) else "auto"
        is_kept = wanted != "auto" and request.resumed and "precision" not in request.given
        if is_kept and not (hardware.is_native(wanted, device) or folder.has_result_for(config)):
            raise InputError(
                f"{folder.path} began in {wanted}, which {device} can only emulate, up to 100 "
                "times slower. Go on where it began, start anew with --force, or accept the wait "
                f"with --set precision={wanted}."
            )
        if not request.resumed:
            _refuse_classifiers(config.named_models(), config.revision)
        return hardware.choose_precision(wanted, device)

    precision, store = processes.from_first(check), config.store_folder()
    log.debug(f"Device {hardware.describe(device)}, precision {precision}, store {store}")
    return replace(request, config=config.model_copy(update={"precision": precision}))


def _refuse_classifiers(models: list[str], revision: str | None) -> None:
    if exports := [name for name in models if name != "auto" and is_classifier(name, revision)]:
        raise InputError(
            f"{exports[0]} is an exported classifier. As a base it would lose its head, and may "
            "have trained on the new test rows. To add rows to an old model, put them in its file, "
            "and run: tacl-peft train --from RUN --target grown.csv\n"
            "For a base that has only its curriculum, export with --format encoder."
        )


def base_selector(request: Request, bases: Bases) -> BaseSelector:
    """Give the selector of the config's bases, which keeps to its share of a time limit."""
    ends = request.started + _CHOICE_SHARE * (request.config.time_limit or math.inf)
    corpus = {name for spec in request.specs.tasks for name in spec.corpus}
    config, named = request.config, [task.task.strip() for task in request.config.tasks]
    wants_mlm = request.needs_mlm or MLM in named
    return BaseSelector(config, bases, corpus, wants_mlm, lambda: time.perf_counter() > ends)


def settle_starts(
    request: Request, processes: Processes, choose: Callable[[], list[Start]]
) -> list[Start]:
    """Give the run's starts. A resumed run keeps its own, and a new one chooses."""

    def starts() -> list[Start]:
        path, named = request.folder.path, request.config.named_models()
        if not request.resumed:
            return [start.seen_from(path) for start in choose()]
        new_place = named if len(named) == 1 else []
        return [start.relocated(path, *new_place) for start in request.resumed.starts]

    status().phase = "Choosing the start"
    return processes.from_first(starts)


def identify(
    request: Request,
    processes: Processes,
    tasks: list[Task],
    digests: dict[str, str],
    sources: Sources,
    stages: Sequence[Stage],
    starts: list[Start],
) -> Identity:
    """Record what the run is made from."""
    digests = digests | {f"source {name}": s.digest for name, s in sources.by_name.items()}
    if any(other != digests for other in processes.share(digests)):
        raise InputError("The processes read different rows. Give each the same files.")
    names = [stage.name for stage in stages]
    return Identity(
        request.command,
        tasks,
        digests,
        sorted(names) if request.command == "search" else names,
        starts,
        request.given,
        list(request.default_group),
        sources.skipped,
        custom_code=request.custom_code,
    )


def check_resumed(
    request: Request, processes: Processes, identity: Identity, targets: Sequence[Target]
) -> Identity:
    """Refuse a folder that holds another run. Give the identity as that folder would store it."""
    if request.resumed and request.resumed.format < FORMAT:
        identity = as_format_1(identity, request.resumed, targets, request.config)
    if request.resumed and processes.from_first(lambda: request.folder.is_complete(request.config)):
        identity = replace(identity, grown=request.resumed.grown)  # a later version may regrow them
    if request.resumed:
        processes.from_first(lambda: request.folder.check_same(request.config, identity))
    return identity


def check_base(engine: Engine, start: Start, tasks: Sequence[Task], pools: Sequence[Rows]) -> int:
    """Say how well the base suits each pool's texts, and count those that it cuts."""
    base, total = engine.base, 0
    for task, pool in zip(tasks, pools, strict=True):
        check_language(base.tokenizer, pool.texts, start.model)
        total += (cut := measure_lengths(base.tokenizer, pool.texts).over(base.max_length))
        news = f"{cut:,} of {len(pool):,} texts of {task.name} are cut at {base.max_length} tokens"
        if cut <= _CUTS_TO_WARN_OF * len(pool):
            (log.info if cut else log.debug)(f"{news}.")
        elif base.max_length < base.most_length:
            more = f"--set max_length={base.most_length}"
            log.warning(f"{news} in training. To train on more of them, more slowly: {more}")
        else:
            log.warning(f"{news}, the most that {start.model} takes.")
    prompt = f" with the prompt {start.prompt!r}" if start.prompt else ""
    log.info(f"Model {start.model}, on {hardware.describe(engine.device)}.")
    log.debug(
        f"It reads texts{prompt}, with pooling {start.pooling}, in mode "
        f"{'lora' if engine.recipe.lora else 'full'}, on the {engine.backend.name} back end."
    )
    return total


def make_tree(
    config: Config,
    engine: Callable[[], Engine],
    sources: Sources,
    usage: NodeUsage,
    text: Rows,
    target: str | None = None,
    pool: Rows | None = None,
    grown: Mapping[str, GrownNode] | None = None,
) -> Tree:
    """Make the tree of nodes on one base. `text`, `target` and `pool` are as for `Stages`."""

    def tokenize(*arguments: Any) -> Examples:
        return engine().base.tokenize(*arguments)

    cap = config.disk_cap if config.mode == "full" else None
    store = Store(config.store_folder(), config.mode, cap)
    stages = Stages(config, tokenize, sources, text, target, pool)
    return Tree(engine, stages, store, usage, grown or {})
