"""Several labels a row, calibration and rows that are out of scope.

    python -m benchmarks.scores.tickets FOLDER DATA

DATA has a folder for each target, with train-*.parquet and validation-*.parquet, and for the two
chatbots out_of_scope-*.parquet. Each cell is `train` with no curriculum, or SetFit on its rows.
"""

from dataclasses import asdict, replace
from itertools import product
from pathlib import Path

import click
import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, KFold

import tacl_peft
from benchmarks.common import cells, rivals
from tacl_peft.model.predictors import Unmerged
from tacl_peft.model.run_model import RunModel
from tacl_peft.runs.folder import RunFolder

TAGGED, CHATBOTS = ("nlupp_banking", "go_emotions"), ("sofmattress", "powerplay11")
TARGETS = *TAGGED, *CHATBOTS
OTHER = "NO_NODES_DETECTED"
SETTINGS = {"effort": "quick", "test_rows": 1000, "final.seeds": 1}
METHODS = {"ours": TARGETS, "setfit": TAGGED}
ACCURACIES, DRAWS = (0.7, 0.8, 0.9), 20


def inputs(data, target):
    (train,) = data.glob(f"{target}/train-*")
    live = [*data.glob(f"{target}/validation-*"), *data.glob(f"{target}/out_of_scope-*")]
    test = pd.concat(map(pd.read_parquet, live)) if target in CHATBOTS else live[0]
    return {"target": f"{target}={train}@400", "test": test}


def ours(given, target, model, folder):
    other = OTHER if target in CHATBOTS else None
    places = {"output": folder, "store": folder.parent / "store"}
    result = tacl_peft.train(**given, **places, other=other, model=model, settings=SETTINGS)
    task, pool, test = rivals.rows_of(**given)
    tested = RunFolder(folder).tested_rows()
    rows = np.flatnonzero(np.array(tested.labels) != tested.other) if other else slice(None)
    direct = np.array(tested.predictions["direct"])
    scored = cells.scored(task, np.array(tested.labels)[rows], direct[:, rows])
    cell = {"result": asdict(result), **scored}
    if other:
        replies = tested.replies("direct")
        if not tested.other_is_class:
            cell["frozen auroc"] = frozen_aurocs(folder, pool, test, replies.out_of_scope)
        cell["min accuracy"] = {wanted: tried_on_halves(replies, wanted) for wanted in ACCURACIES}
    return cell


def frozen_aurocs(folder, pool, test, out_of_scope):
    """Of logistic regression's best probability, and of the cosine with the nearest pool row."""
    engine = Unmerged(RunModel(folder, None, None), torch.device("cpu")).engine
    x, live = (
        torch.nn.functional.normalize(engine.features([{}], engine.base.tokenize(rows.texts))[0])
        for rows in (pool, test)
    )
    search = GridSearchCV(
        LogisticRegression(max_iter=2000, class_weight="balanced"),
        {"C": [1, 10, 100, 1000, 10000]},
        scoring="f1_macro",
        cv=KFold(4, shuffle=True, random_state=0),
    )
    scores = search.fit(x, pool.labels).predict_proba(live).max(1)
    return {
        "logistic": roc_auc_score(~out_of_scope, scores),
        "nearest": roc_auc_score(~out_of_scope, (live @ x.T).amax(1)),
    }


def tried_on_halves(replies, wanted):
    """Choose a threshold on half of the rows. Give what it does on the rest, unless refused."""

    def part(rows):
        taken = {name: getattr(replies, name)[rows] for name in ("labels", "predictions", "scores")}
        return replace(replies, **taken)

    found = []
    for draw in range(DRAWS):
        order = np.random.default_rng(draw).permutation(len(replies.labels))
        first, second = map(part, np.array_split(order, 2))
        try:
            found.append(asdict(second.at(first.reaching(wanted).min_score)))
        except tacl_peft.InputError:
            found.append(None)
    return found


def setfit(given, model, folder):
    python, versions = rivals.environment(folder.parent / "setfit", rivals.PACKAGES["setfit"])
    task, pool, test = rivals.rows_of(**given)
    said = np.array([rivals.predict(python, "setfit", 0, pool, test, folder, model)], np.int8)
    return {"versions": versions, **cells.scored(task, test.labels, said)}


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.argument("data", type=Path)
@click.option("-m", "--model", default=cells.MINILM, show_default=True)
@click.option("--targets", default=",".join(TARGETS), show_default=True)
@click.option("--methods", default=",".join(METHODS), show_default=True)
def main(folder, data, model, targets, methods):
    for method, target in product(methods.split(","), targets.split(",")):
        own = folder / f"{Path(model).name}-{target}-{method}"
        path = cells.RESULTS / f"tickets/{own.name}.json"
        if path.exists() or target not in METHODS[method]:
            continue
        given = inputs(data, target)
        cell = setfit(given, model, own) if method == "setfit" else ours(given, target, model, own)
        cells.save(path, {"model": model, "target": target, "method": method, **cell})


if __name__ == "__main__":
    main()
