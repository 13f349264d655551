import time

import numpy as np
import pytest

from tacl_peft.config.schema import Config
from tacl_peft.data.task import Rows, Task
from tacl_peft.engine.loop import Engine
from tacl_peft.searching.cost_model import measure_speed
from tacl_peft.training.fold import Fold
from tests import tiny


def test_on_a_gpu_the_cost_of_a_step_is_told_from_that_of_its_tokens(gpu_layout, monkeypatch):
    now = [0.0]

    def seconds(jobs):
        steps = max(len(job.batches) for job in jobs)
        return 0.005 * steps + sum(0.02 + 2e-6 * job.tokens for job in jobs)

    def train(engine, jobs, description):
        now[0] += seconds(jobs)
        return []

    monkeypatch.setattr(time, "perf_counter", lambda: now[0])
    monkeypatch.setattr(Engine, "train", train)
    engine, texts = tiny.engine(cohort=12), [(f"{word} ba be",) for word in tiny.WORDS]
    task = Task("task", tiny.kind(3), "accuracy", ("text",), "label")
    fold = Fold(Config(), task, Rows(texts, np.arange(60) % 3, task.kind), (), lambda: engine)
    speed, job = measure_speed(fold), tiny.job(steps=500)
    for among in 1, 3, 12:
        foreseen = among * speed.of_job(500, job.tokens, among)
        assert foreseen == pytest.approx(seconds([job] * among), rel=0.01)
    assert speed.of_job(500, job.tokens, 24) == speed.of_job(500, job.tokens, 12)
