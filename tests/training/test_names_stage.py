"""Stages against the names of their labels."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import tacl_peft
from tacl_peft.training.stages import first_of_each_class, names_job
from tests import tiny


def job(classes=(3, 40), steps=4, batch=8, seed=0):
    tasks = [(tiny.examples(50, n, seed + n), tiny.examples(n, seed=n, longest=5)) for n in classes]
    return names_job(tasks, batch, steps, 2e-3, seed)


def test_a_batch_is_of_one_task_and_is_offered_its_own_names_among_some_of_that_task():
    made = job(steps=14)
    assert sorted(np.concatenate(made.batches)) == list(range(100))
    for rows, choices in zip(made.batches, made.choices, strict=True):
        assert set(made.examples.labels[rows]) <= set(choices)
        if rows.max() < 50:
            assert choices.tolist() == [0, 1, 2]
        else:
            assert rows.min() >= 50 and choices.min() >= 3 and len(choices) == 24


def test_a_class_gives_its_first_rows():
    assert first_of_each_class(np.array([1, 1, 0, 1, 2, 0, 0]), 2).tolist() == [0, 1, 2, 4, 5]


@pytest.mark.parametrize("backend", ["packed", "stock"])
def test_the_loss_is_that_of_cosines_against_the_names(backend):
    engine, made = tiny.engine(backend=backend, pooling="mean"), job()
    made = type(made)(**vars(made) | {"start": tiny.adapter(engine)})
    rows, choices = made.batches[2], made.choices[2]
    texts, names = (
        F.normalize(engine.features([made.start], own)[0])
        for own in (made.examples.take(rows), made.names.take(choices))
    )
    answers = torch.tensor([choices.tolist().index(n) for n in made.examples.labels[rows]])
    expected = F.cross_entropy(20 * texts @ names.T, answers, reduction="none")
    with engine._cohort([made], 100) as (cohort, _):
        found = cohort._objective.losses(cohort._encoders, {0: rows}, 2)
    torch.testing.assert_close(found[0], expected, atol=1e-4, rtol=1e-4)


def test_a_member_ends_as_alone_whatever_its_cohort_and_the_split_of_its_batch():
    engine = tiny.engine(cohort=8, pooling="mean")
    jobs = [job(), job((2,), steps=2, batch=13, seed=1), job((30,), steps=3, batch=5, seed=2)]
    for own, together in zip(jobs, list(engine.train(jobs)), strict=True):
        assert not any(name.startswith("head.") for name in together)
        tiny.assert_same(together, engine._train([own], 3, "Split")[0])


@pytest.mark.slow
def test_it_is_a_node_that_a_search_goes_on_from_and_a_result_repeats(run, inputs, tmp_path):
    def probe(candidates):
        paths = [[stage.name for stage in path] for path in candidates.curricula]
        return [path == ["names+a+c", "b"][: len(path)] and len(path) for path in paths]

    settings = {"stage.class_rows": 5, "stage.steps": 4}
    result = run(tasks=[*inputs.sources, "names+a+c"], probe=probe, settings=settings)
    assert result.curriculum == ["names+a+c", "b"]
    assert (result.stages[0].rows, result.stages[0].licence) == (25, "a: unknown; c: unknown")
    assert (
        tacl_peft.export(tmp_path / "run", tmp_path / "model", pick="curriculum").difference < 1e-4
    )
    stages = [vars(stage) for stage in result.stages]
    tasks = list(map(str, inputs.sources))
    again = run("again", settings | {"stages": stages, "tasks": tasks}, curriculum=None)
    assert again.stages == result.stages and again.cost.stages_trained == 0


def test_a_task_that_is_called_names_still_trains_jointly(run, inputs, tmp_path):
    own = tiny.write_task(tmp_path / "names.csv", seed=7)
    result = run(curriculum=[f"{own}+{inputs.sources[0]}"])
    assert result.stages[0].licence == "names: unknown; a: unknown"


@pytest.mark.parametrize(
    ("stage", "message"),
    [("names+{b}", "b is a regression"), ("names+target", "Leave the target out")],
)
def test_what_has_no_names_to_offer_is_refused(run, inputs, tmp_path, stage, message):
    with pytest.raises(tacl_peft.InputError, match=message):
        run(curriculum=[stage.format(b=inputs.sources[1])])
    assert not (tmp_path / "run").exists()
