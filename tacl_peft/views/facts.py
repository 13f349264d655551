"""The small tables of a result: its scores, its stages, and the facts of its run."""

from collections.abc import Sequence
from dataclasses import dataclass

from tacl_peft.config.published import CHECKPOINTS
from tacl_peft.console import duration
from tacl_peft.curriculum import brief
from tacl_peft.errors import some_of
from tacl_peft.files import shareable
from tacl_peft.runs.result import Cost, MultitaskResult, Result, TrainedStage, stages_behind
from tacl_peft.views.wording import points, self_training_sentence

SAME_ANSWER = "One answer for every row"
_GLOSSES = {
    "self-trained": "unlabelled texts too",
    "curriculum": "other tasks first",
    "direct": "plain fine-tuning",
    "frozen": "only a head trained",
    "tfidf": "a baseline",
}
_MOST_NAMES = 12


@dataclass(frozen=True)
class ScoreLine:
    name: str
    score: float
    interval: str = ""
    on_training_rows: str = ""
    ships: bool = False


def score_lines(result: Result) -> list[ScoreLine]:
    """List the candidates, the most elaborate first, and then the baselines."""
    test, lines = result.test, []
    assert test
    scores = {name: scores.test or 0.0 for name, scores in reversed(result.candidates.items())}
    for name, score in (scores | test.baselines).items():
        pool = result.candidates[name].pool if name in result.candidates else None
        shown = f"{'TF-IDF' if name == 'tfidf' else name} ({_GLOSSES[name]})"
        ends = " to ".join(map(points, test.intervals.get(name, ())))
        held_out = "" if pool is None else points(pool)
        lines.append(ScoreLine(shown, score, ends, held_out, name == result.verdict.ship))
    return [*lines, ScoreLine(SAME_ANSWER.lower(), test.majority)]


def score_rows(result: Result) -> list[list[str]]:
    rows = [
        [x.name, points(x.score), x.interval, x.on_training_rows, "ships" * x.ships]
        for x in score_lines(result)
    ]
    return [["Model", result.metric, "95% interval", "On training rows", ""], *rows]


def stage_rows(result: Result | MultitaskResult) -> list[Sequence[object]]:
    rows = [
        (n, ", ".join(stage.tasks), stage.rows, stage.steps, stage.licence)
        for n, stage in enumerate(result.stages, 1)
    ]
    return [["Stage", "Task", "Rows", "Steps", "Licence of its data"], *rows]


def task_rows(result: MultitaskResult) -> list[list[str]]:
    rows = [["Task", "Metric", "Score", SAME_ANSWER, "Test rows", "Licence of its data"]]
    for name, task in result.details.items():
        scores = map(points, (result.tasks[name], task.majority))
        rows.append([name, task.metric, *scores, f"{task.test_rows:,}", task.licence])
    return rows


def in_brief(result: Result) -> dict[str, str]:
    """Give the facts that fit on a first screen. One with nothing to say is left out."""
    base, is_shipped = result.model.rpartition("/")[2], _curriculum_ships(result)
    path = " > ".join([base, *map(brief, result.curriculum), result.target])
    search = f"{result.strategy}, {result.trials} trials" if result.strategy else ""
    if result.stopped:
        search += f", ended by its {result.stopped.replace('_', ' ')}"
    lines = {
        "Path": path if is_shipped or not result.stages else f"{path} (does not ship)",
        "Self-training": self_training_sentence(result) if result.self_training else "",
        "Search": search,
        "Not loaded": ", ".join(result.skipped),
        "Never reached": some_of(result.unreached, _MOST_NAMES),
        "Time": duration(result.cost.seconds),
    }
    if len(result.unreached) > _MOST_NAMES:
        lines["Never reached"] += " (see result.json)"
    return _filled(lines)


def in_detail(result: Result) -> dict[str, str]:
    lines = in_brief(result) | _model(result, result.stages if _curriculum_ships(result) else [])
    lines["Effort"] = result.effort
    if result.folds and result.curriculum and result.strategy:
        paths = (" > ".join(map(brief, fold.curriculum)) or "direct" for fold in result.folds)
        lines["In the folds"] = "; ".join(paths)
    if result.test and (errors := result.test.calibration_error.get(result.verdict.ship)):
        lines["Calibration error"] = f"{errors[1]:.3f}; without the temperature, {errors[0]:.3f}"
    if result.cut and result.max_length:
        lines["Texts cut"] = f"{result.cut:,}, at {result.max_length} tokens in training"
    if result.leaks_removed:
        lines["Leaks removed"] = f"{result.leaks_removed:,} source rows that repeat yours"
    return _filled(lines | _work(result.cost))


def multitask_in_brief(result: MultitaskResult) -> dict[str, str]:
    base, tasks = result.model.rpartition("/")[2], "+".join(result.tasks)
    return {
        "Path": " > ".join([base, *map(brief, result.curriculum), tasks]),
        "Training": f"variant {result.variant}, sampler {result.sampler}; "
        f"kept epoch {result.best_epoch} of {len(result.epochs)}",
        "Time": duration(result.cost.seconds),
    }


def multitask_in_detail(result: MultitaskResult) -> dict[str, str]:
    lines = multitask_in_brief(result) | _model(result, result.stages)
    if result.leaks_removed:
        lines["Leaks removed"] = f"{result.leaks_removed:,} rows"
    return _filled(lines | _work(result.cost))


def _curriculum_ships(result: Result) -> bool:
    return bool(stages_behind(result, result.verdict.ship))


def _filled(lines: dict[str, str]) -> dict[str, str]:
    return {name: words for name, words in lines.items() if words}


def _model(result: Result | MultitaskResult, stages: Sequence[TrainedStage]) -> dict[str, str]:
    licences = [  # a joint stage's names its tasks itself
        stage.licence if stage.first_row is None else f"{stage.tasks[-1]}: {stage.licence}"
        for stage in stages
    ]
    if isinstance(result, MultitaskResult):
        licences += [f"{name}: {task.licence}" for name, task in result.details.items()]
    settings = f"{result.mode}, {result.cost.precision}, pooling {result.pooling}"
    checkpoint = CHECKPOINTS.get(result.model)
    return {
        "Model": f"{shareable(result.model)} ({settings})",
        "Base trained on": checkpoint.trained_on if checkpoint else "",
        "Licences": "; ".join(dict.fromkeys(licences)),
    }


def _work(cost: Cost) -> dict[str, str]:
    stages = f"; {cost.stages_trained} stages trained, {cost.stages_reused} reused"
    has_stages = bool(cost.stages_trained or cost.stages_reused)
    return {"Cost": f"{cost.train_tokens:,} tokens{stages * has_stages}" * bool(cost.train_tokens)}
