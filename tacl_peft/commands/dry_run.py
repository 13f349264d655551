"""`--dry-run`. It loads all that the run needs, and writes nothing but the Hub's cache."""

from tacl_peft.commands.parts import routes_of, tools_of
from tacl_peft.commands.setup.prepare import prepared
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.strategy import rules_of
from tacl_peft.commands.setup.target_inputs import read_target_inputs
from tacl_peft.evaluation.verdict import detectable_gain
from tacl_peft.outputs import Plan
from tacl_peft.searching.forecast import Forecast
from tacl_peft.searching.plan import plan_steps, rehearse


def plan_run(request: Request) -> Plan:
    with prepared(request, read_target_inputs) as setup:
        for start in dict.fromkeys(setup.identity.starts):
            setup.bases.engine(start)
        config, target, sources = request.config, setup.inputs.target, setup.inputs.sources
        route, start = routes_of(setup)[0], setup.identity.starts[0]
        trials = [] if isinstance(route, tuple) else rehearse(route, rules_of(config))
        winner = route if isinstance(route, tuple) else tuple(route.best())
        steps, final_seconds = plan_steps(trials, winner, target, Forecast(*tools_of(setup, 0)))
        return Plan(
            target=target.task.name,
            model=start.model,
            pooling=start.pooling,
            strategy=config.strategy,
            sources={name: source.rows for name, source in sources.by_name.items()},
            skipped=sources.skipped,
            steps=steps,
            seconds=sum(step.seconds for step in steps),
            final_seconds=final_seconds,
            time_limit=config.time_limit,
            detectable_gain=detectable_gain(len(target.test), len(target.folds)),
        )
