"""Direct fine-tuning from the fitted head, against one that is fitted under a far higher penalty.

    python -m benchmarks.choices.heads intfloat/e5-small-v2 cola@1024 sst5@400

A cell is one draw of one tuning target on one base, at the rate of a quick search.
"""

from dataclasses import replace
from pathlib import Path

import click

from benchmarks.common import cells
from benchmarks.common.bench import bench
from tacl_peft.engine.loop import Engine

PENALTY_FACTORS = {"fitted": 1, "weak": 100}


def compare_heads(search):
    base, recipe, test = search.engine.base, search.engine.recipe, search.part.test
    (rate,), scores = search.config.final_rates(base.name), {}
    for name, factor in PENALTY_FACTORS.items():
        fit = replace(recipe.fit, logistic_penalty=factor * recipe.fit.logistic_penalty)
        engine = Engine(base, replace(recipe, fit=fit), search.engine.device)
        finals = list(engine.train([search.final_job({}, rate, search.config.seed)]))
        predictions = test.kind.decide(engine.predict(finals, base.tokenize(test.texts))[0])
        scores[name] = cells.scored(search.task, test.labels, [predictions])
    return scores


@click.command(help=__doc__)
@click.argument("model")
@click.argument("targets", nargs=-1)
def main(model, targets):
    settings = cells.SETTINGS | {"effort": "quick", "folds": 1, "tasks": "boolq", "grown": False}
    for target in targets:
        path = cells.RESULTS / f"heads/{Path(model).name}-{target}.json"
        if not path.exists():
            with bench({"target": target, "model": model}, settings) as search:
                cells.save(path, {"model": model, "target": target, **compare_heads(search)})


if __name__ == "__main__":
    main()
