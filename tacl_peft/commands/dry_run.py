"""`--dry-run`. It loads all that the run needs, and writes nothing but the Hub's cache."""

import time

from tacl_peft.commands.foresight import Foresight
from tacl_peft.commands.setup.prepare import prepared
from tacl_peft.commands.setup.request import Request
from tacl_peft.commands.setup.target_inputs import read_target_inputs
from tacl_peft.evaluation.verdict import detectable_gain
from tacl_peft.outputs import Plan, Step


def plan_run(request: Request) -> Plan:
    with prepared(request, read_target_inputs) as setup:
        config, target, sources = request.config, setup.inputs.target, setup.inputs.sources
        (whole, *folds), start = Foresight(setup).plans(), setup.identity.starts[0]
        steps = [*whole.steps, Step("finals", 0, 0, whole.finals)]
        if folds:
            theirs = [step for fold in folds for step in fold.steps]
            counts = sum(step.trials for step in theirs), sum(step.stages for step in theirs)
            steps.append(Step(f"{len(folds)} outer folds", *counts, sum(f.seconds for f in folds)))
        steps.append(Step("setting up, as just now", 0, 0, time.perf_counter() - request.started))
        return Plan(
            target=target.task.name,
            model=start.model,
            pooling=start.pooling,
            strategy=config.strategy,
            sources={name: source.rows for name, source in sources.by_name.items()},
            skipped=sources.skipped,
            steps=steps,
            seconds=sum(step.seconds for step in steps),
            final_seconds=sum(part.finals for part in (whole, *folds)),
            time_limit=config.time_limit,
            detectable_gain=detectable_gain(len(target.test), len(target.folds)),
            effort=config.effort,
        )
