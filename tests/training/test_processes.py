"""Two real processes on one run."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import suppress

import psutil
import pytest

from tests import faults
from tests.journals import read_lines

pytestmark = pytest.mark.slow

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


def two_ranks(folder, work, *arguments):
    """Start them without torchrun, which would import everything anew."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return [
        faults.start(faults.as_rank, rank, port, folder / f"errors{rank}", work, *arguments)
        for rank in (0, 1)
    ]


def test_one_that_dies_ends_the_job_and_the_same_command_resumes_it(search_flags, run, tmp_path):
    flags = [*search_flags, "--probe=loss", "--depth=3", "--set=stage.steps=30"]
    flags += ["-o", str(tmp_path / "two"), "--store", str(tmp_path / "shared")]
    (first, second), deadline = two_ranks(tmp_path, faults.plainly, flags), time.monotonic() + 200
    while not (tmp_path / "two/journal.jsonl").exists():
        assert first.is_alive() and time.monotonic() < deadline
        time.sleep(0.01)
    second.kill()
    assert faults.exit_code(first) == 1 and not (tmp_path / "two/result.json").exists()
    assert "The same command resumes" in (tmp_path / "errors0").read_text()
    assert list(map(faults.exit_code, two_ranks(tmp_path, faults.plainly, flags))) == [0, 0]
    found = json.loads((tmp_path / "two/result.json").read_text())
    expected = run(probe="loss", depth=3, settings={"stage.steps": 30})
    assert_one_process_result(found, expected, tmp_path)


def test_a_process_waits_for_another_past_torchs_own_time_out(tmp_path):
    assert list(map(faults.exit_code, two_ranks(tmp_path, faults.with_one_rank_late))) == [0, 0]
