"""`CurriculumClassifier`, as scikit-learn uses it."""

import copy
import gc
import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_val_score, cross_validate

import tacl_peft
from tests import tiny
from tests.conftest import QUICK


@pytest.fixture
def estimator(inputs):
    settings = QUICK | {"pooling": "mean", "final.seeds": 1, "depth": 1}
    options = {"tasks": inputs.sources[:1], "strategy": "greedy", "settings": settings}
    return tacl_peft.CurriculumClassifier(model=inputs.model, device="cpu", **options)


def test_it_takes_the_keywords_of_search():
    own = tacl_peft.CurriculumClassifier().get_params()
    about_a_file = {"target", "sheet", "header", "dry_run"}
    assert set(inspect.signature(tacl_peft.search).parameters) - set(own) == about_a_file


def test_labels_come_back_as_they_were_given_and_the_run_goes_with_it(estimator, inputs, tmp_path):
    rows = pd.read_csv(inputs.target)
    y = rows.label.map({"billing": 10, "bug": 9, "question": -1})
    with pytest.raises(NotFittedError):
        estimator.predict(rows.text)
    fitted = clone(estimator).fit(rows.text, y)
    assert fitted.classes_.tolist() == [-1, 9, 10] and fitted.result_.test.rows == 24
    said = fitted.predict(list(rows.text))
    assert (said == fitted.classes_[fitted.predict_proba(rows.text).argmax(1)]).all()
    assert fitted.score(rows.text, y) == np.mean(said == y) > 0.8
    exported = tacl_peft.load(fitted.export(tmp_path / "model").path)
    assert exported.predict(rows.text) == list(map(str, said))
    run = fitted.run_
    del fitted
    gc.collect()
    assert not run.exists()


@pytest.mark.slow
def test_cross_validation(estimator, inputs):
    rows = pd.read_csv(inputs.target)
    assert min(cross_val_score(estimator, rows[["text"]], rows.label, cv=2)) > 0.6


@pytest.mark.slow
def test_scores_of_pairs_and_several_labels(estimator, inputs, tmp_path):
    rows = pd.read_csv(inputs.sources[1])
    pairs = list(zip(rows.text_a, rows.text_b, strict=True))
    estimator.fit(pairs, rows.label)
    assert estimator.score(pairs, rows.label) == r2_score(rows.label, estimator.predict(pairs)) > 0

    rows = pd.read_json(tiny.write_tagged(tmp_path / "tags.jsonl"), lines=True)
    said = estimator.fit(rows.text, rows.labels).predict(rows.text)
    marks = pd.DataFrame(
        {own: [int(own in row) for row in rows.labels] for own in estimator.classes_}
    )
    assert np.mean(said == marks.to_numpy()) > 0.7
    assert (estimator.fit(rows.text, marks).predict(rows.text) == said).all()


@pytest.mark.parametrize("force", [False, True])
def test_each_fit_to_one_output_keeps_its_own_run(estimator, inputs, tmp_path, force):
    rows = pd.read_csv(inputs.target)
    estimator.set_params(output=tmp_path / "run", force=force)
    found = cross_validate(estimator, rows.text, rows.label, cv=2, return_estimator=True)
    assert np.isfinite(found["test_score"]).all() and len(list(tmp_path.glob("*/result.json"))) == 2
    first = found["estimator"][0]
    exported = tacl_peft.load(first.export(tmp_path / "model").path)
    assert exported.predict_proba("ba da") == pytest.approx(first.predict_proba("ba da"), abs=1e-4)


def test_a_copy_exports_once_the_original_has_gone_and_holds_no_row(estimator, inputs, tmp_path):
    rows = pd.read_csv(inputs.target)
    fitted = clone(estimator).fit((text for text in rows.text), iter(rows.label))
    assert fitted.result_.test.rows == 24
    pickled, copied, run = pickle.dumps(fitted), copy.deepcopy(fitted), fitted.run_
    expected = fitted.predict_proba("ba da")
    del fitted
    gc.collect()
    assert not run.exists() and not any(text.encode() in pickled for text in rows.text)
    for name, again in ("pickled", pickle.loads(pickled)), ("copied", copied):
        model = tacl_peft.load(again.export(tmp_path / name, min_accuracy=0.5).path)
        assert model.predict_proba("ba da") == pytest.approx(expected, abs=1e-4)


def test_a_sparse_matrix_is_several_labels(estimator, inputs):
    rows = pd.read_csv(inputs.target)
    marks = csr_array(pd.get_dummies(rows.label).to_numpy(int))
    assert estimator.fit(rows.text, marks).predict(rows.text).shape == (96, 3)
    assert estimator.score(rows.text, marks) == estimator.score(rows.text, marks.toarray())
