"""Self-training, and a first model from the labels' names alone."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.data.kinds import Classification, Multilabel
from tacl_peft.training import self_training
from tests import tiny
from tests.experiment.test_label_names import MEANINGS
from tests.screens import summary

CLASSES = tuple(MEANINGS)
MEAN = {"pooling": "mean", "final.seeds": 1, "final.steps": None}


@pytest.fixture
def inbox(tmp_path):
    rows = pd.read_csv(tiny.write_task(tmp_path / "inbox.csv", 150, CLASSES, seed=9))
    rows[["text"]].to_csv(tmp_path / "inbox.csv", index=False)
    return tmp_path / "inbox.csv"


@pytest.fixture
def students(monkeypatch):
    """For each round of each student: the real rows' texts, and the guessed rows."""
    seen, fit = [], self_training._fit_head

    def watched(fold, real, guessed, features):
        seen.append((real.texts, guessed))
        return fit(fold, real, guessed, features)

    monkeypatch.setattr(self_training, "_fit_head", watched)
    return seen


@pytest.mark.slow
def test_unlabelled_texts_help_a_few_rows(run, inputs, inbox, tmp_path):
    options = {"target": f"{inputs.target}@12", "test": inputs.fresh, "curriculum": []}
    plain, result = run("plain", MEAN, **options), run("run", MEAN, unlabelled=inbox, **options)
    student = result.candidates.pop("self-trained")
    assert result.candidates == plain.candidates and student.test > plain.test.shipped
    assert (result.self_training.teacher, result.self_training.texts) == (plain.verdict.ship, 150)
    export = tacl_peft.export(tmp_path / "run", tmp_path / "model", pick="self-trained")
    assert tacl_peft.evaluate(export.path, inputs.fresh).score == pytest.approx(student.test)
    assert "**self-trained** model" in (export.path / "README.md").read_text()


@pytest.mark.slow
def test_a_teacher_is_not_trained_again(run, inbox, ships):
    ships("direct")
    options = {"curriculum": [], "folds": 2}
    plain, result = run("plain", MEAN, **options), run("run", MEAN, unlabelled=inbox, **options)
    assert result.cost.train_tokens == plain.cost.train_tokens > 0


@pytest.mark.slow
def test_no_held_out_or_test_text_is_self_trained_on(default_run, inputs, inbox, students):
    labelled = pd.read_csv(inputs.target)
    mixed = pd.concat([pd.read_csv(inbox), labelled[["text"]].map(str.upper)])
    result = default_run(unlabelled=mixed)  # on a base with no masked-language head
    assert len(students) == 3 * (2 + 1 + len(result.folds)) and result.self_training.texts == 150
    guessed = {text for _, rows in students for (text,) in rows.texts}
    assert guessed and guessed <= set(pd.read_csv(inbox).text)
    assert [len(real) for real, _ in students[:9:3]] == [48, 48, 96]


@pytest.mark.slow
def test_the_pool_turns_down_a_student_that_is_misled(run, inputs, inbox, monkeypatch):
    def misled(kind, probabilities, share):
        chosen, labels = surest(kind, probabilities, share)
        return chosen, (labels + 1) % 3

    surest = self_training._surest
    monkeypatch.setattr(self_training, "_surest", misled)
    monkeypatch.setattr(self_training, "_SHARES", [1])
    result = run(curriculum=[], unlabelled=inbox, settings=MEAN)
    assert result.verdict.ship == result.self_training.teacher
    assert result.candidates["self-trained"].test < result.test.shipped


@pytest.mark.slow
def test_a_student_of_the_curriculum_names_its_stages(run, inputs, inbox, ships, tmp_path):
    ships("curriculum")
    run(curriculum=inputs.sources[:1], unlabelled=inbox)
    export = tacl_peft.export(tmp_path / "run", tmp_path / "model", pick="self-trained")
    card = (export.path / "README.md").read_text()
    assert "after the curriculum below" in card and "was not trained on it" not in card


@pytest.mark.slow
def test_several_labels_a_row_are_guessed_in_their_proportions(run, tmp_path, students):
    target = tiny.write_tagged(tmp_path / "tags.jsonl", 60)
    truth = pd.read_json(tiny.write_tagged(tmp_path / "more.jsonl", 120, seed=1), lines=True)
    result = run(target=target, unlabelled=truth[["text"]], curriculum=[], settings=MEAN)
    guessed, labels = students[-1][1], dict(zip(truth.text, truth.labels, strict=True))
    pairs = zip(guessed.texts, guessed.kind.decode(guessed.labels), strict=True)
    assert np.mean([set(labels[text]) == set(tags) for (text,), tags in pairs]) > 0.4
    assert "self-trained" in result.candidates


def test_a_regression_goes_on_without(run, inputs, inbox, caplog):
    result = run(target=inputs.sources[1], unlabelled=inbox, curriculum=[])
    assert not result.self_training and "is a regression" in caplog.text


def test_each_class_gives_its_own_surest_rows():
    probabilities = np.array([[0.9, 0.1], [0.99, 0.01], [0.4, 0.6], [0.45, 0.55]])
    chosen, labels = self_training._surest(Classification(("a", "b")), probabilities, 0.5)
    assert (chosen.tolist(), labels.tolist()) == ([1, 2], [0, 1])
    logits, prior = np.arange(8.0).reshape(4, 2), np.array([0.25, 0.5])
    shares = self_training._aligned(Multilabel(("a", "b")), logits, prior)
    assert (shares > 0.5).sum(0).tolist() == [1, 2]


@pytest.fixture
def day_zero(run, inbox):
    options = {"target": None, "describe": MEANINGS, "unlabelled": inbox, "settings": MEAN}
    return lambda output="run", **changes: run(output, **options | changes)


@pytest.mark.slow
def test_names_and_texts_give_a_model_and_no_score(day_zero, inputs, inbox, tmp_path):
    result, run = day_zero(), tmp_path / "run"
    assert (result.test, result.verdict.ship, result.trained_rows) == (None, "self-trained", 0)
    assert (
        "no score" in summary(result, tmp_path) and "no score" in (run / "report.html").read_text()
    )
    assert day_zero() == result == tacl_peft.show(run, quiet=True)
    model = tacl_peft.export(run, tmp_path / "model").path
    assert "**This model has no score**" in (model / "README.md").read_text()
    assert tacl_peft.evaluate(model, inputs.fresh).score > 0.55  # where chance is a third
    assert len(tacl_peft.review(run, unlabelled=inbox, rows=5)) == 5
    for refused, message in (
        (lambda: tacl_peft.review(run), "give --unlabelled"),
        (lambda: tacl_peft.predict(run, ["ba"], explain=True), "no labelled rows"),
        (lambda: tacl_peft.export(run, tmp_path / "sure", min_accuracy=0.9), "test rows"),
    ):
        with pytest.raises(tacl_peft.InputError, match=message):
            refused()
    tested = day_zero("tested", test=inputs.fresh)
    assert tested.test.shipped == pytest.approx(tacl_peft.evaluate(run, inputs.fresh).score)


def test_the_command_takes_names_with_empty_descriptions(inputs, tmp_path):
    (tmp_path / "labels.csv").write_text("label,description\nba be,\nda de,\nfa fe,fa fi fo\n")
    pd.read_csv(inputs.fresh).assign(note="ba be bi").to_csv(tmp_path / "in.csv", index=False)
    words = ["search", f"--describe={tmp_path}/labels.csv", f"--unlabelled={tmp_path}/in.csv"]
    words += ["--text=note,text", "--label=topic", f"--model={inputs.model}", f"-o{tmp_path}/run"]
    done = CliRunner().invoke(main, [*words, "--json"])
    assert done.exit_code == 0 and json.loads(done.stdout)["test"] is None, done.output
    (task,) = json.loads((tmp_path / "run/run.json").read_text())["tasks"]
    assert (task["text_columns"], task["label_column"]) == (["note", "text"], "topic")
    assert task["classes"] == ["ba be", "da de", "fa fe"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"describe": {"bug": "", "Bug": ""}}, "only one label"),
        ({"unlabelled": pd.DataFrame({"text": ["", " "]})}, "no text|No column"),
        ({"unlabelled": None}, "--describe labels.csv and --unlabelled"),
        ({"kind": "regression"}, "needs labelled rows"),
    ],
)
def test_day_zero_says_what_it_lacks_and_writes_nothing(day_zero, tmp_path, changes, message):
    with pytest.raises(tacl_peft.InputError, match=message):
        day_zero(**changes)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(("rows", "is_tested"), [(3, False), (6, False), (7, False), (9, True)])
def test_a_few_rows_a_class_all_train(default_run, inputs, tmp_path, rows, is_tested):
    few = pd.read_csv(inputs.target).head(rows)
    result = default_run(target=few)
    assert (result.trained_rows, bool(result.test), result.trials) == (rows, is_tested, 0)
    assert tacl_peft.load(tmp_path / "run").predict(few) == list(few.label)
