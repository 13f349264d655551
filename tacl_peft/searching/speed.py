"""How fast this machine works, from a few timed jobs."""

import time
from dataclasses import dataclass

from tacl_peft.engine import hardware
from tacl_peft.engine.job import Job
from tacl_peft.engine.loop import Engine
from tacl_peft.training.tuner import Tuner

_CPU_SAMPLE = 32, 5  # rows, and steps
_GPU_SAMPLE = 256, 33
_MOST_TIMED_MEMBERS = 8


@dataclass(frozen=True)
class Speed:
    """Seconds for each job, for each token that is read, and for each that is trained."""

    job: float
    read: float
    trained: float
    step: float  # whatever its size; a cohort pays it once
    members: int  # the most in a cohort

    def of_job(self, steps: int, tokens: float, among: int) -> float:
        """Give a job's share of the seconds, when it is one `among` several."""
        return self.job + steps * self.step / min(among, self.members) + tokens * self.trained


def measure_speed(tuner: Tuner) -> Speed:
    """Time a short and a long job. On a GPU, where steps cost more than tokens, a cohort too."""
    engine, is_gpu = tuner.engine, hardware.is_gpu(tuner.engine.device)
    rows, steps = _GPU_SAMPLE if is_gpu else _CPU_SAMPLE
    short, long = (tuner.sample_job({}, rows, count) for count in (1, steps))
    most = engine.cohort_size(long)
    members = min(most, _MOST_TIMED_MEMBERS) if is_gpu else 1
    tokens = long.tokens - short.tokens

    def first_and_rest(count: int) -> tuple[float, float]:
        """Time a cohort's start with its first step, and its other steps."""
        _train(engine, [long if is_gpu else short] * count)  # a GPU loads kernels for each shape
        first = _train(engine, [short] * count)
        return first, _train(engine, [long] * count) - first

    first, rest = alone = first_and_rest(1)
    started = time.perf_counter()
    engine.features([{}] * members, short.examples)
    reading = (time.perf_counter() - started) / members
    read, step = reading / len(short.examples.ids), 0.0
    if members > 1:
        first, all_rests = first_and_rest(members)
        rest = max(0.0, all_rests - alone[1]) / (members - 1)
        step = max(0.0, alone[1] - rest) / (steps - 1)
    # On a CPU, training a token takes at least as long as reading it twice.
    trained = max(rest / tokens, 0 if is_gpu else 2 * read)
    job = max(0.0, (first - step) / members - reading - short.tokens * trained)
    return Speed(job, read, trained, step, most)


def _train(engine: Engine, jobs: list[Job]) -> float:
    started = time.perf_counter()
    with engine.uncounted():
        list(engine.train(jobs, "Timing"))
    return time.perf_counter() - started
