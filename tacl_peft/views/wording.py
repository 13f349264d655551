"""What the terminal, the report and the model card all say of a result."""

from collections.abc import Sequence
from statistics import fmean

from tacl_peft.console import duration
from tacl_peft.curriculum import brief, spell
from tacl_peft.errors import some_of
from tacl_peft.files import shareable
from tacl_peft.outputs import Quantised, Threshold
from tacl_peft.runs.journal import EndedEpoch, Trial
from tacl_peft.runs.result import Arm, Cost, Growth, MultitaskResult, OutOfScope, Result

OPTIMISTIC = (
    "No test row was out of scope, so these shares are optimistic: live traffic has such rows. "
    "Give some with --test, and name their label with --other."
)
_RIVAL_FEATURES = {"tfidf": "TF-IDF", "frozen": "the frozen base"}
_RIVAL_NAMES = {"tfidf": "TF-IDF", "frozen": "frozen base"}
_REWARDS = {
    "ridge": "a linear model on it explains {reward:.1%} of the labels",
    "score": "after a short fine-tuning it scores {reward:.1%}",
    "loss": "after a short fine-tuning its loss is {less:.4f}; lower is better",
    "calibrated": "after a short fine-tuning its calibrated loss is {less:.4f}; lower is better",
}
_MOST_NAMES = 12
_FEWEST_ROWS = 30  # below about this, a bootstrap's interval is too narrow


def points(score: float, sign: str = "") -> str:
    return f"{100 * score:{sign}.1f}"


def verdict_sentence(result: Result) -> str:
    """Give the verdict. If a rival beat the model that ships, that comes first."""
    ours, rivals = getattr(result.test, result.verdict.ship), result.test.baselines
    best = max(rivals, key=rivals.__getitem__, default=None)
    if best is None or round(100 * rivals[best], 1) <= round(100 * ours, 1):
        return _against_direct(result)
    return (
        f"A linear model on {_RIVAL_FEATURES[best]} beat ours, {points(rivals[best])} to "
        f"{points(ours)}. {_against_direct(result)}"
    )


def _against_direct(result: Result) -> str:
    verdict = result.verdict
    if verdict.outcome == "direct":
        cause = "No curriculum beat direct fine-tuning in the search"
        if result.stopped and result.trials <= 1:
            cause = "The search had to stop before it tried a curriculum"
        return f"{cause if result.strategy else 'No curriculum was given'}. Ship the direct model."
    finding = {
        "better": "The curriculum is better than direct fine-tuning",
        "worse": "The curriculum is worse than direct fine-tuning",
        "unclear": "It is unclear whether the curriculum helps",
    }[verdict.outcome]
    delta, low, high = (points(own, "+") for own in (verdict.delta, verdict.low, verdict.high))
    gain = f"{delta} points (95% interval {low} to {high})"
    return f"{finding}: {gain}. Ship the {verdict.ship} model."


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
    test = result.test
    notes = [f"The {arm} model is constant: one answer for every row." for arm in test.constant]
    if max(test.curriculum, test.direct) <= test.majority:
        notes.append("No model beats giving the same answer for every row.")
    if result.curriculum and test.rows < _FEWEST_ROWS:
        notes.append(f"With only {test.rows} test rows, the interval itself cannot be trusted.")
    if test.near_copies:
        notes.append(
            f"{test.near_copies:,} test rows have a near-copy in training, so rows that are new "
            "to the model may score lower."
        )
    if test.out_of_scope:
        notes.append(_out_of_scope(test.out_of_scope))
    sizes = result.shrunk, *(fold.shrunk for fold in result.folds)
    if shares := [size.share for size in sizes if size]:
        how = (
            "fewer seeds or rates"
            if min(shares) == 1
            else f"as few as {min(shares):.0%} of their steps"
        )
        notes.append(f"To fit the time limit, finals ran with {how}.")
    if result.folds:
        notes.append(
            "The scores are those of the procedure: the shipped model is trained on all rows. "
            "Folds of a training file can overstate live traffic: give some with --test."
        )
    return notes


def _out_of_scope(found: OutOfScope) -> str:
    if found.auroc is None:
        return f"The test rows cannot show how well the model finds {found.label!r}."
    text = (
        f"The shipped model's score finds the {found.rows:,} rows of {found.label!r} with an "
        f"AUROC of {found.auroc:.3f}."
    )
    if found.is_class:
        return text
    return f"{text} The scores leave those out: they are right once export --min-accuracy abstains."


def calibration_sentence(result: Result, arm: Arm) -> str:
    before, after = result.test.calibration_error[arm]
    own, text = result.calibration[arm], f"Its calibration error on the test rows is {after:.3f}."
    if own.temperature != 1:
        text += (
            f" It was {before:.3f}, before the pool chose a temperature of {own.temperature:.2f}."
        )
    if own.cuts:
        text += (
            " That is over every label of every row, and before the thresholds were folded in. "
            "They shift its scores so that 0.5 is the cut, so those are no longer probabilities."
        )
    return text


def threshold_sentence(found: Threshold) -> str:
    text = (
        f"From a score of {found.min_score:g} up, it answers {found.answered:.1%} of "
        f"{found.rows:,} rows"
    )
    if found.accuracy is not None:
        text += f", and {found.accuracy:.1%} of those are right"
    outside = f" Of all the rows, {found.out_of_scope:,} are out of scope."
    return f"{text}.{outside if found.out_of_scope else ''}"


def quantised_sentence(found: Quantised) -> str:
    (large, small), (slow, fast) = found.bytes, found.milliseconds
    text = (
        f"In int8 it takes {small / 1e6:.1f} MB and {fast:.1f} ms for a row, against "
        f"{large / 1e6:.1f} MB and {slow:.1f} ms."
    )
    if not found.rows:
        return f"{text} This run keeps no test rows, so check its score with evaluate."
    if found.trained_on:
        if found.changed is not None:
            text += f" Of {found.rows:,} training rows, {found.changed} change their label."
        return f"{text} New rows may lose more, so check its score with evaluate."
    changed = "" if found.changed is None else f"{found.changed:,} change their label, and "
    before, after = map(points, found.scores)
    scores = f"{found.metric} goes from {before} to {after}"
    return f"{text} Of {found.rows:,} test rows, {changed}{scores}."


def how_tested(result: Result) -> str:
    test = result.test
    if result.folds:
        return f"{test.rows:,} rows, each tested once in {len(result.folds)} outer folds"
    return f"{test.rows:,} test rows, " + (
        f"mean of {test.seeds} seeds" if test.seeds > 1 else "1 seed"
    )


def scores(result: Result) -> dict[str, float]:
    rivals = {_RIVAL_NAMES[name]: score for name, score in result.test.baselines.items()}
    found = {"direct": result.test.direct, **rivals, "best constant": result.test.majority}
    return {"curriculum": result.test.curriculum, **found} if result.curriculum else found


def intervals(result: Result) -> dict[str, str]:
    """Give the 95% interval of each of our own models, in points."""
    return {arm: " to ".join(map(points, ends)) for arm, ends in result.test.intervals.items()}


def score_rows(result: Result) -> list[list[str]]:
    ranges = intervals(result)
    rows = [[name, f"{own:.4f}", ranges.get(name, "")] for name, own in scores(result).items()]
    return [[f"On {how_tested(result)}", result.metric, "95% interval, in points"], *rows]


def stage_rows(result: Result | MultitaskResult) -> list[Sequence[object]]:
    numbered = enumerate(result.stages, 1)
    rows = [(n, "+".join(own.tasks), own.rows, own.steps, own.licence) for n, own in numbered]
    return [["Stage", "Task", "Rows", "Steps", "Licence of its data"], *rows]


def task_rows(result: MultitaskResult) -> list[list[str]]:
    rows = [["Task", "Metric", "Score", "Best constant", "Test rows", "Licence of its data"]]
    for name, own in result.details.items():
        found = (f"{score:.4f}" for score in (result.tasks[name], own.majority))
        rows.append([name, own.metric, *found, str(own.test_rows), own.licence])
    return rows


def facts(result: Result) -> dict[str, str]:
    found = {"Path": " > ".join([*map(brief, result.curriculum), result.target]), **_model(result)}
    if result.strategy:
        found["Search"] = f"{result.strategy}, {result.effort}, {result.trials} trials"
    if result.stopped:
        found["Search"] += f", ended by its {result.stopped.replace('_', ' ')}"
    if result.folds and result.curriculum and result.strategy:
        found["In the folds"] = "; ".join(
            " > ".join(map(brief, f.curriculum)) or "direct" for f in result.folds
        )
    if result.skipped:
        found["Not loaded"] = ", ".join(result.skipped)
    if result.unreached:
        found["Never reached"] = some_of(result.unreached, _MOST_NAMES)
    if len(result.unreached) > _MOST_NAMES:
        found["Never reached"] += " (see result.json)"
    if errors := result.test.calibration_error.get(result.verdict.ship):
        found["Calibration error"] = f"{errors[1]:.3f}; without the temperature, {errors[0]:.3f}"
    if result.cut and result.max_length:
        found["Texts cut"] = (
            f"{result.cut:,} of the pool, at {result.max_length} tokens in training"
        )
    found["Leaks removed"] = f"{result.leaks_removed} source rows"
    return found | _cost(result.cost)


def _model(result: Result | MultitaskResult) -> dict[str, str]:
    precision = result.cost.precision
    found = {
        "Model": f"{shareable(result.model)} ({result.mode}, {precision}, pooling {result.pooling})"
    }
    licences = [  # a joint stage's names its tasks itself
        own.licence if own.first_row is None else f"{own.tasks[-1]}: {own.licence}"
        for own in result.stages
    ]
    if isinstance(result, MultitaskResult):
        licences += [f"{name}: {own.licence}" for name, own in result.details.items()]
    return found | ({"Licences": "; ".join(dict.fromkeys(licences))} if licences else {})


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
        "Path": " > ".join([*result.curriculum, "+".join(result.tasks)]),
        **_model(result),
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
    found = f"no reward from {trial.probe}"
    if trial.reward is not None:
        found = _REWARDS.get(trial.probe, "{probe} {reward:.4f}").format(
            probe=trial.probe, reward=trial.reward, less=-trial.reward
        )
    if trial.reward is not None and trial.constant:
        found += ", but constant: one answer for every row"
    return found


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
