"""What each part of the target searches: which stages, and in what order."""

from collections.abc import Mapping, Sequence

from tacl_peft.commands.setup.prepare import Setup
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.strategy import make_graph, spared_of
from tacl_peft.commands.setup.target_inputs import TargetInputs
from tacl_peft.curriculum import Curriculum, Stage
from tacl_peft.data.task import Rows
from tacl_peft.searching.likeness import SAMPLE_ROWS, likeliest_first, same_shape
from tacl_peft.searching.strategies.graph import Strategy
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner

Route = Strategy | Curriculum  # to a part's winner: a search for it, or the one that was given


def tools_of(setup: Setup[TargetInputs], number: int) -> tuple[Tree, Tuner]:
    """Give what trains the stages, and what trains the target, for one part of the target."""
    tuner = setup.inputs.tuner(setup.engine(number), setup.inputs.target.parts[number].pool)
    return _tree_of(setup, number), tuner


def _tree_of(setup: Setup[TargetInputs], number: int) -> Tree:
    inputs, part = setup.inputs, setup.inputs.target.parts[number]
    text = inputs.text_for_mlm(part)
    return setup.tree(setup.engine(number), text, inputs.target.task.name, part.pool)


def routes_of(setup: Setup[TargetInputs]) -> list[Route]:
    """Give each part of the target a new strategy, or the curriculum that was given."""
    request, inputs, config = setup.request, setup.inputs, setup.request.config
    if not (request.searches and request.make_strategy):
        return [inputs.stages for _ in inputs.target.parts]
    steps_of, sources = _tree_of(setup, 0).stages.full_steps, inputs.sources
    stages = [Stage(own.tasks, steps_of(own.tasks)) for own in inputs.stages]
    samples = {n: sources.read(n, 0, min(s.rows, SAMPLE_ROWS)) for n, s in sources.by_name.items()}
    chosen = [_to_search(request, stages, part.pool, samples) for part in inputs.target.parts]
    return [request.make_strategy(make_graph(own, config.depth, config.edges)) for own in chosen]


def _to_search(
    request: Request, stages: Sequence[Stage], pool: Rows, samples: Mapping[str, Rows]
) -> list[Stage]:
    """Choose and sort the stages for one pool. The order of `tasks` changes nothing."""
    config, spared = request.config, spared_of(request.config, stages)
    chosen = likeliest_first(stages, pool, samples, spared)
    if config.halving.likeliest and config.strategy == "halving" and config.edges is None:
        # A source that the user has named is always tried.
        optional = [stage for stage in chosen if request.lineup.is_optional(stage)]
        alike = [s for s in optional if same_shape(pool, samples[s.tasks[-1]])] or optional
        others = [stage for stage in alike if stage.name not in spared]
        dropped = {*optional} - {*alike} | {*others[config.halving.likeliest :]}
        chosen = [stage for stage in chosen if stage not in dropped]
    return chosen if config.order == "likeliest" else sorted(chosen, key=lambda stage: stage.name)
