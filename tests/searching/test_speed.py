import time

import pytest

from tacl_peft.engine.loop import Engine
from tacl_peft.searching.speed import measure_speed
from tests import tiny


class Tuner:
    def __init__(self):
        self.engine = tiny.engine(cohort=12)

    def sample_job(self, start, rows, steps):
        return tiny.job(steps)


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
    speed, job = measure_speed(Tuner()), tiny.job(steps=500)
    for among in 1, 3, 12:
        foreseen = among * speed.of_job(500, job.tokens, among)
        assert foreseen == pytest.approx(seconds([job] * among), rel=0.01)
    assert speed.of_job(500, job.tokens, 24) == speed.of_job(500, job.tokens, 12)
