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
    steps_of = _tree_of(setup, 0).stages.full_steps
    stages = [Stage(own.tasks, steps_of(own.tasks)) for own in inputs.stages]
    stages.sort(key=lambda stage: stage.name)  # so that the order of `tasks` changes nothing
    chosen = [stages for _ in inputs.target.parts]
    if config.strategy in ("halving", "greedy"):  # the others do not go through them in order
        samples = {
            name: inputs.sources.read(name, 0, SAMPLE_ROWS) for name in inputs.sources.by_name
        }
        chosen = [_likeliest(request, stages, part.pool, samples) for part in inputs.target.parts]
    return [request.make_strategy(make_graph(own, config.depth, config.edges)) for own in chosen]


def _likeliest(
    request: Request, stages: Sequence[Stage], pool: Rows, samples: Mapping[str, Rows]
) -> list[Stage]:
    """Sort the stages for one pool, and cut those of `default` to `halving.likeliest`."""
    config, spared = request.config, spared_of(request.config, stages)
    ranked, dropped = likeliest_first(stages, pool, samples, spared), set()
    if config.halving.likeliest and config.strategy == "halving" and config.edges is None:
        optional = list(filter(request.lineup.is_optional, ranked))
        alike = [s for s in optional if same_shape(pool, samples[s.tasks[-1]])] or optional
        others = [stage for stage in alike if stage.name not in spared]
        dropped = {*optional} - {*alike} | {*others[config.halving.likeliest :]}
    return [s for s in (ranked if config.order == "likeliest" else stages) if s not in dropped]
