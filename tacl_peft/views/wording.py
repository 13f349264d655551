"""What the terminal, the report and the model card all say of a result."""

import sys
from collections.abc import Sequence
from functools import cache
from statistics import fmean
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from tacl_peft.config.published import CHECKPOINTS
from tacl_peft.console import duration, printable
from tacl_peft.curriculum import brief, spell
from tacl_peft.errors import some_of
from tacl_peft.files import FORMAT, shareable
from tacl_peft.outputs import Against, Evaluation, Quantised, Threshold
from tacl_peft.runs.journal import EndedEpoch, Trial
from tacl_peft.runs.result import (
    FEWEST_TO_COMPARE,
    SELF_TRAINED,
    Cost,
    FinalsSize,
    Growth,
    MultitaskResult,
    OutOfScope,
    Result,
    TrainedStage,
    stages_behind,
)
from tacl_peft.views import tables

OPTIMISTIC = (
    "No test row was out of scope, so these shares are optimistic: live traffic has such rows. "
    "Give some with --test, and name their label with --other."
)
_RIVAL_FEATURES = {"tfidf": "TF-IDF", "frozen": "the frozen base"}
_NAMES = {"tfidf": "TF-IDF", "frozen": "frozen base"}
_REWARDS = {
    "ridge": "a linear model on it explains {reward:.1%} of the labels",
    "score": "after a short fine-tuning it scores {reward:.1%}",
    "loss": "after a short fine-tuning its loss is {less:.4f}; lower is better",
    "calibrated": "after a short fine-tuning its calibrated loss is {less:.4f}; lower is better",
}
_FEW_ROWS = "With only {} test rows, the interval itself cannot be trusted."
_MOST_NAMES = 12


def points(score: float, sign: str = "") -> str:
    return f"{100 * score:{sign}.1f}"


def verdict_sentence(result: Result) -> str:
    """Give the verdict. If a rival beat the model that ships, that comes first."""
    if not result.test:
        return (
            "This model has no score, since there were no rows to test it on. "
            f"{_ship_sentence(result)} To score it, label some texts and use evaluate."
        )
    ours, rivals = result.test.shipped, result.test.baselines
    best = max(rivals, key=rivals.__getitem__, default=None)
    if best is None or round(100 * rivals[best], 1) <= round(100 * ours, 1):
        return f"{_against_direct(result)} {_ship_sentence(result)}"
    return (
        f"A linear model on {_RIVAL_FEATURES[best]} beat ours, {points(rivals[best])} to "
        f"{points(ours)}. {_against_direct(result)} {_ship_sentence(result)}"
    )


def _against_direct(result: Result) -> str:
    verdict = result.verdict
    if verdict.outcome == "direct":
        if "direct" not in result.candidates and not result.trained_rows:
            return "The model has seen no labelled row."
        cause = "No curriculum beat direct fine-tuning in the search"
        if result.stopped and result.trials <= 1:
            cause = "The search had to stop before it tried a curriculum"
        return f"{cause if result.strategy else 'No curriculum was tried'}."
    finding = {
        "better": "The curriculum is better than direct fine-tuning",
        "worse": "The curriculum is worse than direct fine-tuning",
        "unclear": "It is unclear whether the curriculum helps",
    }[verdict.outcome]
    delta, low, high = (points(x, "+") for x in (verdict.delta, verdict.low, verdict.high))
    gain = f"{delta} points (95% interval {low} to {high})"
    return f"{finding}: {gain}."


def _ship_sentence(result: Result) -> str:
    ship, candidates = result.verdict.ship, result.candidates
    if candidates[ship].pool is None or len(candidates) == 1:
        return f"Ship the {ship} model."
    if ship == "direct":
        return "Ship the direct model, as chosen on your training rows."
    if ship == SELF_TRAINED:
        return f"Ship the {ship} model, which was not clearly behind on your training rows."
    if ship == "curriculum":
        return f"Ship the {ship} model, which was clearly ahead on your training rows."
    return f"Ship the {ship} model, the simplest that was not clearly behind on your training rows."


def against_sentence(scored: Evaluation, against: Against) -> str:
    finding = {
        "better": f"It is better than {against.model}",
        "worse": f"It is worse than {against.model}",
        "unclear": f"These rows cannot tell it from {against.model}",
    }[against.outcome]
    delta, low, high = (points(x, "+") for x in (against.delta, against.low, against.high))
    text = (
        f"{finding}: {points(scored.score)} against {points(against.score)}, {delta} points "
        f"(95% interval {low} to {high})."
    )
    return text if scored.rows >= FEWEST_TO_COMPARE else f"{text} {_FEW_ROWS.format(scored.rows)}"


def self_training_sentence(result: Result) -> str:
    assert result.self_training
    teacher = (
        f"the {result.self_training.teacher} model" if result.trained_rows else "the labels' names"
    )
    return f"{result.self_training.texts:,} unlabelled texts, labelled by {teacher}"


def growth_sentence(growth: Growth, metric: str) -> str:
    added = f"{growth.rows:,} added row{'s' if growth.rows != 1 else ''}"
    if growth.old is None or growth.new is None or growth.low is None or growth.high is None:
        if growth.compared not in (None, growth.rows):
            added += f", of which {growth.compared:,} are no near-copy of an old one"
        return f"With {added}, there are too few to tell whether this model beats the older one."
    finding = {
        "better": "This model is better than the older one",
        "worse": "This model is worse than the older one",
    }.get(growth.outcome, "These rows cannot tell this model from the older one")
    rows = f"{added}, each held out in turn"
    if growth.on_test_rows:
        rows = f"{growth.compared:,} test rows"
    elif growth.compared not in (None, growth.rows):
        rows = f"the {growth.compared:,} of {added} that are no near-copy of an old one"
    text = (
        f"{finding}: {metric} {points(growth.new)} against {points(growth.old)} on {rows} "
        f"(95% interval of the gain {points(growth.low, '+')} to {points(growth.high, '+')})."
    )
    if growth.in_new_classes:
        text += f" Of those, {growth.in_new_classes:,} have a class that the older model lacks."
    return text


def curve_sentence(result: Result) -> str:
    *_, half, whole = result.learning_curve
    finding = "More labels would probably help."
    if whole.score - half.score < 0.01 or whole.low <= half.high:
        finding = "That shows no clear gain from more labels."
    return (
        f"From {half.rows:,} to {whole.rows:,} rows, the estimate went from {points(half.score)} "
        f"to {points(whole.score)}. {finding}"
    )


def cautions(result: Result) -> list[str]:
    if not (test := result.test):
        return []
    notes = [
        f"The {candidate} model is constant: one answer for every row."
        for candidate in test.constant
    ]
    if max(scores.test or 0 for scores in result.candidates.values()) <= test.majority:
        notes.append("No model beats giving the same answer for every row.")
    if result.curriculum and test.rows < FEWEST_TO_COMPARE:
        notes.append(_FEW_ROWS.format(test.rows))
    if test.near_copies:
        notes.append(
            f"{test.near_copies:,} test rows have a near-copy in training, so rows that are new "
            "to the model may score lower."
        )
    if test.seen:
        notes.append(f"The scores leave out {test.seen:,} of the rows: a grown node has seen them.")
    if test.out_of_scope:
        notes.append(_out_of_scope(test.out_of_scope))
    if result.shrunk:
        notes.append(f"To fit the time limit, {_size_words(result.shrunk)}.")
    if result.trained_on_test_rows:
        notes.append(
            "The scores are those of the procedure: the shipped model is trained on all rows. "
            "Rows of a training file can overstate live traffic: give some with --test."
        )
    return notes


def _size_words(size: FinalsSize) -> str:
    if size.share < 1:
        return f"finals ran with {size.share:.0%} of their steps"
    if not size.seeds:
        return "nothing was fine-tuned"
    return "there were fewer finals, each with all its steps"


def _out_of_scope(other: OutOfScope) -> str:
    if other.auroc is None:
        return f"The test rows cannot show how well the model finds {other.label!r}."
    text = (
        f"The shipped model's score finds the {other.rows:,} rows of {other.label!r} with an "
        f"AUROC of {other.auroc:.3f}."
    )
    if other.is_class:
        return text
    return f"{text} The scores leave those out: they are right once export --min-accuracy abstains."


def calibration_sentence(result: Result, candidate: str) -> str:
    assert result.test
    before, after = result.test.calibration_error[candidate]
    text = f"Its calibration error on the test rows is {after:.3f}."
    if (temperature := result.calibration[candidate].temperature) != 1:
        text += f" It was {before:.3f}, before the pool chose a temperature of {temperature:.2f}."
    if result.calibration[candidate].cuts:
        text += (
            " That is over every label of every row, and before the thresholds were folded in. "
            "They shift its scores so that 0.5 is the cut, so those are no longer probabilities."
        )
    return text


def threshold_sentence(threshold: Threshold) -> str:
    text = (
        f"From a score of {threshold.min_score:g} up, it answers {threshold.answered:.1%} of "
        f"{threshold.rows:,} rows"
    )
    if threshold.accuracy is not None:
        text += f", and {threshold.accuracy:.1%} of those are right"
    outside = f" Of all the rows, {threshold.out_of_scope:,} are out of scope."
    return f"{text}.{outside if threshold.out_of_scope else ''}"


def quantised_sentence(int8: Quantised) -> str:
    (large, small), (slow, fast) = int8.bytes, int8.milliseconds
    text = (
        f"In int8 it takes {small / 1e6:.1f} MB and {fast:.1f} ms for a row, against "
        f"{large / 1e6:.1f} MB and {slow:.1f} ms."
    )
    if not int8.rows:
        return f"{text} This run keeps no test rows, so check its score with evaluate."
    if int8.trained_on:
        if int8.changed is not None:
            text += f" Of {int8.rows:,} training rows, {int8.changed} change their label."
        return f"{text} New rows may lose more, so check its score with evaluate."
    changed = "" if int8.changed is None else f"{int8.changed:,} change their label, and "
    before, after = map(points, int8.scores)
    scores = f"{int8.metric} goes from {before} to {after}"
    return f"{text} Of {int8.rows:,} test rows, {changed}{scores}."


def how_tested(result: Result) -> str:
    test = result.test
    assert test
    if result.folds:
        return f"{test.rows:,} rows, each tested once in {len(result.folds)} outer folds"
    return f"{test.rows:,} test rows, " + (
        f"mean of {test.seeds} seeds" if test.seeds > 1 else "1 seed"
    )


def score_table(result: Result) -> list[tuple[str, float, str, str]]:
    """List each model's name and test score, and in words its interval and its pool score."""
    test = result.test
    assert test
    scores = {name: scores.test or 0.0 for name, scores in reversed(result.candidates.items())}
    table = []
    for name, score in (scores | test.baselines | {"best constant": test.majority}).items():
        pool = result.candidates[name].pool if name in result.candidates else None
        notes = [] if pool is None else [f"{points(pool)} on the pool"]
        notes += ["ships"] if name == result.verdict.ship else []
        ends = " to ".join(map(points, test.intervals.get(name, ())))
        table.append((_NAMES.get(name, name), score, ends, "; ".join(notes)))
    return table


def score_rows(result: Result) -> list[list[str]]:
    rows = [[name, f"{score:.4f}", ends, note] for name, score, ends, note in score_table(result)]
    return [[f"On {how_tested(result)}", result.metric, "95% interval, in points", ""], *rows]


def stage_rows(result: Result | MultitaskResult) -> list[Sequence[object]]:
    numbered = enumerate(result.stages, 1)
    rows = [
        (n, "+".join(stage.tasks), stage.rows, stage.steps, stage.licence) for n, stage in numbered
    ]
    return [["Stage", "Task", "Rows", "Steps", "Licence of its data"], *rows]


def task_rows(result: MultitaskResult) -> list[list[str]]:
    rows = [["Task", "Metric", "Score", "Best constant", "Test rows", "Licence of its data"]]
    for name, task in result.details.items():
        scores = (f"{score:.4f}" for score in (result.tasks[name], task.majority))
        rows.append([name, task.metric, *scores, str(task.test_rows), task.licence])
    return rows


def facts(result: Result) -> dict[str, str]:
    path = " > ".join([*_root(result.model), *map(brief, result.curriculum), result.target])
    is_shipped = bool(stages_behind(result, result.verdict.ship))
    lines = {"Path": path if is_shipped or not result.stages else f"{path} (does not ship)"}
    lines |= _model(result, result.stages if is_shipped else [])
    if result.self_training:
        lines["Self-training"] = self_training_sentence(result)
    if result.strategy:
        lines["Search"] = f"{result.strategy}, {result.effort}, {result.trials} trials"
    if result.stopped:
        lines["Search"] += f", ended by its {result.stopped.replace('_', ' ')}"
    if result.folds and result.curriculum and result.strategy:
        lines["In the folds"] = "; ".join(
            " > ".join(map(brief, f.curriculum)) or "direct" for f in result.folds
        )
    if result.skipped:
        lines["Not loaded"] = ", ".join(result.skipped)
    if result.unreached:
        lines["Never reached"] = some_of(result.unreached, _MOST_NAMES)
    if len(result.unreached) > _MOST_NAMES:
        lines["Never reached"] += " (see result.json)"
    if result.test and (errors := result.test.calibration_error.get(result.verdict.ship)):
        lines["Calibration error"] = f"{errors[1]:.3f}; without the temperature, {errors[0]:.3f}"
    if result.cut and result.max_length:
        lines["Texts cut"] = (
            f"{result.cut:,} of the pool, at {result.max_length} tokens in training"
        )
    lines["Leaks removed"] = f"{result.leaks_removed} source rows"
    return lines | _cost(result.cost)


def _root(model: str) -> list[str]:
    """Name a published checkpoint as the first step of a path, with what it brought."""
    if model not in CHECKPOINTS:
        return []
    return [f"{model.rpartition('/')[2]} (trained on {CHECKPOINTS[model].trained_on})"]


def base_sentence(model: str) -> str:
    """Say what a published checkpoint brought. Of any other base nothing is known."""
    if not (checkpoint := CHECKPOINTS.get(model)):
        return ""
    return f"The base was trained on {checkpoint.trained_on}. Its licence is {checkpoint.licence}."


def _model(result: Result | MultitaskResult, stages: Sequence[TrainedStage]) -> dict[str, str]:
    precision = result.cost.precision
    lines = {
        "Model": f"{shareable(result.model)} ({result.mode}, {precision}, pooling {result.pooling})"
    }
    licences = [  # a joint stage's names its tasks itself
        stage.licence if stage.first_row is None else f"{stage.tasks[-1]}: {stage.licence}"
        for stage in stages
    ]
    if isinstance(result, MultitaskResult):
        licences += [f"{name}: {task.licence}" for name, task in result.details.items()]
    return lines | ({"Licences": "; ".join(dict.fromkeys(licences))} if licences else {})


def _cost(cost: Cost) -> dict[str, str]:
    return {
        "Cost": f"{duration(cost.seconds)}, {cost.train_tokens:,} tokens, "
        f"{cost.stages_trained} stages trained, {cost.stages_reused} reused"
    }


def multitask_sentence(result: MultitaskResult) -> str:
    return (
        f"One model for {len(result.tasks)} tasks has a mean score of {points(result.score)} "
        f"(95% interval {points(result.low)} to {points(result.high)})."
    )


def multitask_cautions(result: MultitaskResult) -> list[str]:
    return [
        f"On {name}, it does not beat giving the same answer for every row."
        for name, score in result.tasks.items()
        if score <= result.details[name].majority
    ]


def multitask_facts(result: MultitaskResult) -> dict[str, str]:
    return {
        "Path": " > ".join([*_root(result.model), *result.curriculum, "+".join(result.tasks)]),
        **_model(result, result.stages),
        "Training": f"variant {result.variant}, sampler {result.sampler}; "
        f"kept epoch {result.best_epoch} of {len(result.epochs)}",
        "Leaks removed": f"{result.leaks_removed} rows",
        **_cost(result.cost),
    }


def trial_sentence(number: int, trial: Trial) -> str:
    return f"Trial {number}: {brief(spell(trial.stages, steps=True))}: {_reward_words(trial)}"


def leader_words(trial: Trial) -> str:
    return f"best so far {brief(spell(trial.stages))}: {_reward_words(trial)}"


def _reward_words(trial: Trial) -> str:
    words = f"no reward from {trial.probe}"
    if trial.reward is not None:
        words = _REWARDS.get(trial.probe, "{probe} {reward:.4f}").format(
            probe=trial.probe, reward=trial.reward, less=-trial.reward
        )
    if trial.reward is not None and trial.constant:
        words += ", but constant: one answer for every row"
    return words


def epoch_sentence(ended: EndedEpoch) -> str:
    each = ", ".join(f"{name} {points(score)}" for name, score in ended.scores.items())
    mean = points(fmean(ended.scores.values()))
    return f"Epoch {ended.epoch}: {mean} on the validation rows ({each})."


def about_points(gain: float) -> str:
    whole = round(100 * gain)
    return f"about {whole} points" if whole > 1 else "about 1 point"


def sensitivity(test_rows: int, gain: float) -> str:
    return (
        f"With {test_rows:,} test rows, the verdict can detect a gain of {about_points(gain)}. "
        "A smaller one will often be unclear."
    )


def render(template: str, **parts: Any) -> str:
    """Fill a template of a report or of the card. It can call this module as `wording`."""
    shared = {"format": FORMAT, "wording": sys.modules[__name__]}
    return printable(_templates().get_template(f"{template}.jinja").render(shared | parts))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("tacl_peft.views"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"points": points, "plain": tables.plain, "table": tables.markdown}
    return templates
