"""Two real processes under torchrun."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests.journals import read_lines

pytestmark = [pytest.mark.slow, pytest.mark.all_resamples]

TORCHRUN = [
    *[sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"],
    *["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"],
]


@pytest.fixture
def launch(search_flags, tmp_path):
    started = []

    def start(*flags):
        places = ["-o", tmp_path / "two", "--store", tmp_path / "shared", "--json"]
        command = [*TORCHRUN, "-m", "tacl_peft", *search_flags, *places, *flags]
        pipe = subprocess.PIPE
        environment = {**os.environ, "OMP_NUM_THREADS": "1"}
        started.append(psutil.Popen(command, stdout=pipe, stderr=pipe, text=True, env=environment))
        return started[-1]

    yield start
    for process in started:
        with suppress(psutil.NoSuchProcess):
            for child in [*process.children(recursive=True), process]:
                child.kill()


def finish(process):
    out, err = process.communicate(timeout=240)
    assert process.returncode == 0, err
    return json.loads(out)


def assert_one_process_result(found, expected, folder):
    assert [stage["node"] for stage in found["stages"]] == [s.node for s in expected.stages]
    assert found["test"]["curriculum"] == pytest.approx(expected.test.curriculum)
    assert found["test"]["direct"] == pytest.approx(expected.test.direct)
    two, one = (
        {e["node"]: e["reward"] for e in read_lines(path / "journal.jsonl") if "reward" in e}
        for path in (folder / "two", folder / "run")
    )
    assert two == pytest.approx(one, abs=1e-4)


def test_two_processes_both_train_and_give_the_result_of_one(launch, run, tmp_path):
    found = finish(launch("--strategy=mcts", "--probe=loss", "--budget=12"))
    expected = run(strategy="mcts", probe="loss", budget=12)
    assert_one_process_result(found, expected, tmp_path)
    assert len(found["cost"]["stages_by_rank"]) == 2 and all(found["cost"]["stages_by_rank"])
    assert found["cost"]["stages_trained"] == expected.cost.stages_trained


def test_one_that_dies_ends_the_job_and_the_same_command_resumes_it(launch, run, tmp_path):
    flags = "--probe=loss", "--depth=3", "--set=stage.steps=30"
    process, deadline = launch(*flags), time.monotonic() + 200
    while not (tmp_path / "two/journal.jsonl").exists():
        assert process.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)
    next(child for child in process.children() if child.environ().get("RANK") == "1").kill()
    _, err = process.communicate(timeout=100)
    assert process.returncode != 0 and "The same command resumes" in err
    assert not (tmp_path / "two/result.json").exists()
    found = finish(launch(*flags))
    assert_one_process_result(
        found, run(probe="loss", depth=3, settings={"stage.steps": 30}), tmp_path
    )


WAITS = """
import time
from datetime import timedelta
import torch.distributed as distributed
from tacl_peft.training.ranks import Ranks

distributed.init_process_group("gloo")
distributed.distributed_c10d.default_pg_timeout = timedelta(seconds=1)
ranks = Ranks("cpu")
time.sleep(3 * ranks.rank)
assert ranks.share(ranks.rank) == [0, 1]
distributed.destroy_process_group()
"""


def test_a_process_waits_for_another_past_torchs_own_time_out(tmp_path):
    (tmp_path / "waits.py").write_text(WAITS)
    done = subprocess.run([*TORCHRUN, tmp_path / "waits.py"], capture_output=True, timeout=200)
    assert done.returncode == 0, done.stderr
