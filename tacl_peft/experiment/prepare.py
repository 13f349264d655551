"""From a request to an experiment: its rows, a base for each fold, and the graph to search."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from tacl_peft.config.schema import Config
from tacl_peft.console import log
from tacl_peft.curriculum import MLM, Curriculum, Stage
from tacl_peft.data.labels import label_texts
from tacl_peft.data.leaks import row_hash
from tacl_peft.data.sources import Sources
from tacl_peft.data.target import Part, Target
from tacl_peft.data.task import LabelledRow, Rows
from tacl_peft.engine.hardware import fresh_torch
from tacl_peft.engine.job import Trained
from tacl_peft.errors import InputError, check_known
from tacl_peft.experiment import setup
from tacl_peft.experiment.grown_nodes import GrownNodes, nodes_for, usable_nodes
from tacl_peft.experiment.inputs import read_inputs, read_sources, usable_stages
from tacl_peft.experiment.request import Request
from tacl_peft.files import is_occupied
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import Draft, Identity, Start, Unfinished
from tacl_peft.searching.cost_model import CostModel, Speed, measure_speed
from tacl_peft.searching.probes import PROBES, NodeProbe
from tacl_peft.searching.protocols import Graph
from tacl_peft.searching.strategies import (
    SAMPLE_ROWS,
    StrategyFactory,
    likeliest_stages,
    make_graph,
)
from tacl_peft.training.bases import Bases
from tacl_peft.training.fold import Fold, halves_of
from tacl_peft.training.processes import Processes
from tacl_peft.training.run import Run
from tacl_peft.training.teachers import Teachers

_DRAFT_ROWS = 512  # the most, so that the first model takes seconds


@dataclass(frozen=True)
class Experiment:
    """All that a run of `search` or `train` works on."""

    config: Config  # with the precision settled
    run: Run
    identity: Identity
    stored_identity: Identity  # the same, unless the run is of an earlier format
    target: Target
    sources: Sources
    folds: list[Fold]  # that of the whole pool, and then the outer folds
    final_fold: Fold  # trains the models that the run keeps; it may be the first of `folds`
    make_strategy: StrategyFactory | None  # None if the curriculum is given
    graphs: list[Graph]  # for each fold
    probes: dict[str, NodeProbe]
    curriculum: Curriculum  # that was given
    cut_rows: int  # of the pool, which are longer than the base reads
    labelled_rows: list[LabelledRow]  # that `final_fold` trains on
    seen_rows: int  # test rows that are left out, since a grown node has trained on them
    _speeds: dict[Start, Speed] = field(default_factory=dict)

    @property
    def starts(self) -> list[Start]:
        return self.identity.starts

    def cost_model(self, number: int) -> CostModel:
        """Give the cost model of one of `folds`. Each start is timed once."""
        fold, start = self.folds[number], self.starts[number]
        if start not in self._speeds:
            self._speeds[start] = measure_speed(fold)
        return CostModel(fold, self._speeds[start])

    def by_start(self, numbers: Sequence[int]) -> list[list[int]]:
        """Group some of `folds` by their start, so that a base loads once and trains them all."""
        groups = ([n for n in numbers if self.starts[n] == s] for s in dict.fromkeys(self.starts))
        return list(filter(None, groups))


@contextmanager
def prepare(request: Request, drafts: bool = False) -> Iterator[Experiment]:
    """Read the rows and choose the bases. With `drafts`, the run gets its first model meanwhile."""
    probes = _probes(request) if request.make_strategy else {}
    processes = Processes(request.config.device)
    request = setup.check_request(request, processes)
    config, folder = request.config, request.folder
    with fresh_torch(), closing(Sources()) as sources, _no_draft_if_refused(folder, processes):
        inputs = read_inputs(request)
        target, task = inputs.target, inputs.target.task
        if request.make_strategy and not all(halves_of(p.pool, config.seed) for p in target.parts):
            request = _without_a_search(request)
        available = nodes_for(request)
        read_sources(request, inputs, sources, optional=False)
        bases = Bases(config, processes.device, [inputs.sample], request.needs_mlm)
        unlabelled = inputs.texts_to_label(config.self_train)
        teachers = Teachers() if unlabelled and config.mode == "lora" else None  # else too large
        run = Run(folder, config, processes, request.started, bases.take_usage)
        selector = setup.base_selector(request, bases)

        def make_fold(start: Start, pool: Rows) -> Fold:
            names = label_texts(task, inputs.descriptions)
            return Fold(config, task, pool, names, partial(bases.engine, start), bases.cache)

        def fold_with_tree(start: Start, part: Part) -> Fold:
            fold = make_fold(start, part.pool)
            rows, nodes = (inputs.text_for_mlm(part), task.name, part.pool), grown.by_start[start]
            fold.tree = setup.make_tree(config, fold.engine, sources, run.node_usage, *rows, nodes)
            fold.number, fold.unlabelled, fold.teachers = part.fold, unlabelled, teachers
            return fold

        def first_draft() -> None:
            if start := selector.first_start():
                folder.draft.unlink(missing_ok=True)
                offer_fitted_head(run, make_fold(start, target.whole.pool), start, ())

        # A run that is in the folder stays as it is, until this one has passed its checks.
        if drafts and not (request.resumed or request.force):
            processes.from_first(first_draft)
        pools = [part.pool for part in target.parts]

        def choose_starts() -> list[Start]:
            if len(pools[0]) <= len(task.kind.classes):  # ridge could leave no row out
                return [selector.by_language()]
            return selector.for_each(pools, make_fold)

        starts = setup.settle_starts(request, processes, choose_starts)
        # Format 1 may have cut a tiny target into another number of folds.
        starts = (starts + starts[:1] * len(pools))[: len(pools)]
        grown = usable_nodes(available, request, starts, target)
        if _needs_no_sources(request, grown):
            request = replace(request, specs=request.specs.without_optional())
        read_sources(request, inputs, sources, optional=True)  # which may take minutes to download
        stages, digests = usable_stages(request, sources), inputs.digests()
        identity = setup.identify(request, processes, [task], digests, sources, stages, starts)
        identity = replace(identity, descriptions=inputs.descriptions, grown=grown.ids())
        stored_identity = setup.check_resumed(request, processes, identity, [target])
        cut_rows = setup.check_base(bases.engine(starts[0]), starts[0], [task], [inputs.sample])
        target = target.without_scoring(grown.seen) if grown.seen else target
        folds = list(map(fold_with_tree, starts, target.parts))
        final_fold = folds[0]
        if target.final_rows is not target.whole.pool:
            final_fold = fold_with_tree(starts[0], Part(target.final_rows, target.test.take([])))
        yield Experiment(
            config,
            run,
            identity,
            stored_identity,
            target,
            sources,
            folds,
            final_fold,
            request.make_strategy,
            _graphs(request, stages, sources, folds) if request.make_strategy else [],
            probes,
            () if request.make_strategy else stages,
            cut_rows,
            inputs.labelled_rows(),
            len(inputs.target.test) - len(target.test),
        )


def _without_a_search(request: Request) -> Request:
    log.info("There are too few labelled rows to tell curricula apart, so none is searched.")
    return replace(request, make_strategy=None, specs=replace(request.specs, sources=[], stages=()))


def _needs_no_sources(request: Request, grown: GrownNodes) -> bool:
    """Say whether this is a CPU's default search, in which grown nodes stand for the sources."""
    config = request.config
    is_default = not config.tasks and config.effort == "quick" and config.depth == 1
    return request.command == "search" and is_default and all(grown.by_start.values())


def _probes(request: Request) -> dict[str, NodeProbe]:
    """Give the probes by name, with the user's own among them."""
    probes, settings = dict(PROBES), request.config.probe
    if request.custom_probe:
        probes[settings.name] = request.custom_probe
    for name in settings.name, settings.screen:
        check_known("probe", name, probes)
    return probes


def _graphs(
    request: Request, stages: Sequence[Stage], sources: Sources, folds: Sequence[Fold]
) -> list[Graph]:
    """Give each fold a graph, with the stages in the order in which they suit its pool."""
    config, steps_of = request.config, folds[0].tree.stages.full_steps
    # By name, so that the order of `tasks` changes nothing.
    stages = sorted((Stage(s.tasks, steps_of(s.tasks)) for s in stages), key=lambda s: s.name)
    orders = [stages for _ in folds]
    # The other strategies do not go through them in order.
    if stages and config.strategy in ("halving", "greedy"):
        samples = {name: sources.read(name, 0, SAMPLE_ROWS) for name in sources.by_name}
        optional = list(filter(request.specs.is_optional, stages))
        orders = [likeliest_stages(config, stages, optional, fold.pool, samples) for fold in folds]
    graphs = []
    for order, fold in zip(orders, folds, strict=True):
        able = [stage for stage in order if stage.name != MLM or fold.engine().has_word_head()]
        if len(able) < len(order) and fold.number is None:
            log.info(f"Left out the stage {MLM}: the base has no masked-language head.")
        grown = [Stage((name,)) for name in fold.tree.grown]
        graphs.append(make_graph(able, config.depth, config.edges, grown))
    return graphs


def draft_of(fold: Fold, start: Start, curriculum: Curriculum, fine_tuned: bool) -> Draft:
    """Describe a model of this fold, for `Run.offer`."""
    stages = fold.tree.describe(curriculum) if curriculum else []
    model = Unfinished(fold.config.mode, start.pooling, stages, fine_tuned)
    hashes = sorted(map(row_hash, fold.pool.texts))
    return Draft(fold.task, start, fold.config.to_stored(), model, hashes)


def offer_fitted_head(run: Run, fold: Fold, start: Start, curriculum: Curriculum) -> None:
    """Offer a curriculum's node, with a fitted head, as the run's draft. Call on rank 0 only."""

    def fitted() -> Trained:
        rows = fold.first_rows(_DRAFT_ROWS)
        weights = fold.node_weights(curriculum, rows)
        node = fold.tree.node(curriculum) if curriculum else None
        return None if weights is None else fold.fit_head(node, weights, rows.train)

    run.offer(draft_of(fold, start, curriculum, fine_tuned=False), fitted)


@contextmanager
def _no_draft_if_refused(folder: RunFolder, processes: Processes) -> Iterator[None]:
    """Leave nothing behind of a command that is refused before its run begins."""
    had_folder, had_draft = folder.path.exists(), folder.draft.exists()
    try:
        yield
    except InputError:
        if processes.is_first and folder.draft.exists() and not (had_draft or folder.exists()):
            folder.draft.unlink()
            if not (had_folder or is_occupied(folder.path)):
                folder.path.rmdir()
        raise
