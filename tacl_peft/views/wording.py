"""The sentences that the terminal, the report and the model card say of a result."""

from statistics import fmean

from tacl_peft.config.published import CHECKPOINTS
from tacl_peft.data.task import Task
from tacl_peft.errors import some_of
from tacl_peft.outputs import Against, Evaluation, Quantised, Threshold
from tacl_peft.runs.journal import EndedEpoch
from tacl_peft.runs.result import (
    FEWEST_TO_COMPARE,
    SELF_TRAINED,
    FinalsSize,
    Growth,
    MultitaskResult,
    OutOfScope,
    Result,
)

OPTIMISTIC = (
    "No test row was out of scope, so these shares are optimistic: live traffic has such rows. "
    "Give some with --test, and name their label with --other."
)
_RIVAL_FEATURES = {"tfidf": "TF-IDF", "frozen": "the frozen base"}
_FEW_ROWS = "With only {} test rows, the interval itself cannot be trusted."


def points(score: float, sign: str = "") -> str:
    return f"{100 * score:{sign}.1f}"


def headline(result: Result, accuracy: float | None) -> str:
    """Say what ships, and how good it is."""
    ship, test = result.verdict.ship, result.test
    if not test:
        return f"Ship the {ship} model. It has no score, since there were no rows to test it on."
    return f"Ship the {ship} model: {score_words(result, ship, accuracy)}."


def score_words(result: Result, candidate: str, accuracy: float | None) -> str:
    assert result.test
    words = f"{result.metric} {points(result.candidates[candidate].test or 0)}"
    if ends := result.test.intervals.get(candidate):
        words += f" (95% interval {' to '.join(map(points, ends))})"
    if accuracy is not None and result.metric != "accuracy":
        words += f" and accuracy {points(accuracy)}"
    return f"{words}, on {how_tested(result)}"


def verdict_sentence(result: Result) -> str:
    """Say why that model ships, whether a baseline beat it, and whether the curriculum helped."""
    if not result.test:
        return f"{_why_it_ships(result)} To score it, label some texts and use evaluate.".strip()
    ours, rivals, beaten = result.test.shipped, result.test.baselines, ""
    best = max(rivals, key=rivals.__getitem__, default=None)
    if best and round(100 * rivals[best], 1) > round(100 * ours, 1):
        scores = f"{points(rivals[best])} to {points(ours)}"
        beaten = f"A linear model on {_RIVAL_FEATURES[best]} beat ours, {scores}."
    return " ".join(filter(None, [_why_it_ships(result), beaten, _against_direct(result)]))


def _against_direct(result: Result) -> str:
    verdict = result.verdict
    if verdict.outcome == "direct":
        if "direct" not in result.candidates and not result.trained_rows:
            return "The model has seen no labelled row."
        cause = "No curriculum beat direct fine-tuning in the search"
        if result.stopped and result.trials <= 1:
            cause = "The search had to stop before it tried a curriculum"
        return f"{cause}." if result.strategy else ""
    finding = {
        "better": "The curriculum is better than direct fine-tuning",
        "worse": "The curriculum is worse than direct fine-tuning",
        "unclear": "It is unclear whether the curriculum helps",
    }[verdict.outcome]
    delta, low, high = (points(x, "+") for x in (verdict.delta, verdict.low, verdict.high))
    gain = f"{delta} points (95% interval {low} to {high})"
    return f"{finding}: {gain}."


def _why_it_ships(result: Result) -> str:
    ship, candidates = result.verdict.ship, result.candidates
    if candidates[ship].pool is None or len(candidates) == 1:
        return ""
    reasons = {
        "frozen": "No fine-tuned model was clearly ahead of it",
        "curriculum": "It was clearly ahead",
        SELF_TRAINED: f"The {result.origin(ship)} model was not clearly ahead of it",
    }
    if "curriculum" in candidates:
        reasons["direct"] = "The curriculum was not clearly ahead of it"
    return f"{reasons.get(ship, 'It was chosen')} on your training rows."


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
        notes.append(
            f"The scores leave out {test.seen:,} of the rows: a pre-trained adapter has seen them."
        )
    if test.out_of_scope:
        notes.append(_out_of_scope(test.out_of_scope))
    if result.shrunk:
        notes.append(f"To fit the time limit, {_size_words(result.shrunk)}.")
    if result.trained_on_test_rows:
        notes.append(
            "After testing, the model trained on all rows. Live traffic may score lower than a "
            "training file: give some with --test."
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
        text += f" It was {before:.3f} before a temperature of {temperature:.2f} was folded in."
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
        return f"{test.rows:,} rows by {len(result.folds)}-fold cross-validation"
    return f"{test.rows:,} test rows" + (f", mean of {test.seeds} seeds" if test.seeds > 1 else "")


def base_sentence(model: str) -> str:
    """Say what a published checkpoint brought. Of any other base nothing is known."""
    if not (checkpoint := CHECKPOINTS.get(model)):
        return ""
    return f"The base was trained on {checkpoint.trained_on}. Its licence is {checkpoint.licence}."


def card_title(task: Task, has_head: bool) -> str:
    """Name a model by what it does, since its task may be called no more than `train`."""
    text = "Text-pair" if task.is_pair else "Text"
    if not has_head:
        return f"{text} encoder"
    if not task.kind.classes:
        return f"{text} regression model for {task.label_column}"
    return f"{text} classifier: {some_of(task.kind.classes)}"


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
