"""Real processes that are killed, run out of disk, or share a store."""

import signal
from dataclasses import replace
from functools import partial
from random import Random

import pytest
from click.testing import CliRunner

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.store import Store, read_weights
from tests import faults, tiny
from tests.faults import exit_code, start
from tests.journals import read_lines

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs POSIX signals"),
]
AS_BY_DEFAULT = ["--strategy=halving", "--depth=1", "--set=folds=2", "--set=probe.folds=1"]
AS_BY_DEFAULT += ["--set=final.rate=null", "--set=final.rates=5e-3,2e-3"]


@pytest.fixture
def flags(search_flags, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")

    def make(name, store=None, more=()):
        places = "-o", str(tmp_path / name), "--store", str(tmp_path / f"{store or name}-store")
        return [*search_flags, "-q", "--probe=loss", "--set=cohort=2", *places, *more]

    return make


def finish(flags):
    done = CliRunner().invoke(main, flags, catch_exceptions=False)
    assert done.exit_code == 0, done.output


def assert_same_run(run, whole):
    found, expected = (
        replace(tacl_peft.show(folder, quiet=True), cost=None) for folder in (run, whole)
    )
    assert found == expected
    files, expected_files = (
        {p.relative_to(folder) for p in folder.rglob("*")} for folder in (run, whole)
    )
    assert files == expected_files
    for path in whole.rglob("*.safetensors"):
        tiny.assert_same(read_weights(run / path.relative_to(whole)), read_weights(path))


def test_after_a_signal_at_any_of_8_seeded_points_the_same_command_goes_on(
    flags, inputs, tmp_path, monkeypatch
):
    """The run is the default one: halving, a choice of rates, and outer folds."""
    flags = partial(flags, more=[*AS_BY_DEFAULT, f"--set=tasks={inputs.sources[0]}"])
    count_file, stored, put = tmp_path / "count", [], Store.put
    assert exit_code(start(faults.with_signal, flags("whole"), 0, -1, count_file)) == 0
    whole = tacl_peft.show(tmp_path / "whole", quiet=True)
    assert (whole.strategy, len(whole.folds), bool(whole.curriculum)) == ("halving", 2, True)
    lines, random = int(count_file.read_text()), Random(0)
    all_nodes = {node.node for node in tacl_peft.store_list(store=tmp_path / "whole-store")}
    monkeypatch.setattr(Store, "put", lambda s, node, *a: stored.append(node) or put(s, node, *a))
    for point in range(8):
        name, line = f"run{point}", random.randrange(point * lines // 8, (point + 1) * lines // 8)
        number = [signal.SIGKILL, signal.SIGTERM, signal.SIGKILL, signal.SIGINT][point % 4]
        code = exit_code(start(faults.with_signal, flags(name), number, line + 1, count_file))
        assert code == (-number if number == signal.SIGKILL else 130)
        kept = {node.node for node in tacl_peft.store_list(store=tmp_path / f"{name}-store")}
        stored.clear()
        finish(flags(name))
        assert_same_run(tmp_path / name, tmp_path / "whole")
        assert sorted(stored) == sorted(all_nodes - kept)
        journal = read_lines(tmp_path / name / "journal.jsonl")
        about = "event", "fold", "node", "probe", "model", "rate", "seed"
        scores = [tuple(map(line.get, about)) for line in journal if line["event"] != "work"]
        assert len(scores) == len(set(scores))


def test_after_a_full_disk_the_same_command_goes_on(flags, tmp_path):
    finish(flags("whole"))
    errors = tmp_path / "errors"
    for size in 500, 15_000:
        assert exit_code(start(faults.with_little_disk, flags(f"run{size}"), size, errors)) == 1
        assert "Make room" in errors.read_text() and "Traceback" not in errors.read_text()
        finish(flags(f"run{size}"))
        assert_same_run(tmp_path / f"run{size}", tmp_path / "whole")
    export = ["export", str(tmp_path / "whole"), "-o", str(tmp_path / "exports/model")]
    assert exit_code(start(faults.with_little_disk, export, 15_000, errors)) == 1
    assert "Traceback" not in errors.read_text() and not list((tmp_path / "exports").iterdir())


def test_after_a_torn_journal_and_a_damaged_node_the_same_command_goes_on(flags, tmp_path, caplog):
    finish(flags("whole"))
    finish(flags("run"))
    journal = tmp_path / "run/journal.jsonl"
    journal.write_bytes(journal.read_bytes().partition(b'"trial"')[0])
    (tmp_path / "run/result.json").unlink()
    path = tacl_peft.store_list(store=tmp_path / "run-store")[0].path
    path.write_bytes(path.read_bytes()[:-4] + bytes([1, 2, 3, 4]))
    finish(flags("run"))
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    assert "trained again" in caplog.text
    assert tacl_peft.store_verify(store=tmp_path / "run-store") == []


def test_two_runs_share_a_store_while_it_is_being_emptied(flags, tmp_path):
    finish(flags("whole"))
    processes = [start(faults.plainly, flags(name, store="shared")) for name in ("one", "two")]
    while any(process.is_alive() for process in processes):
        tacl_peft.store_gc(max_size="100KB", store=tmp_path / "shared-store")
        processes[0].join(0.02)
    assert list(map(exit_code, processes)) == [0, 0]
    for name in "one", "two":
        assert_same_run(tmp_path / name, tmp_path / "whole")
    assert tacl_peft.store_verify(store=tmp_path / "shared-store") == []
