"""`Run.once`, on which all resuming rests."""

import time
from contextlib import contextmanager, suppress

import pytest
import torch

from tacl_peft.config.schema import Config
from tacl_peft.curriculum import Stage
from tacl_peft.runs.folder import RunFolder
from tacl_peft.runs.identity import Identity
from tacl_peft.runs.journal import Trial
from tacl_peft.store import read_weights
from tacl_peft.training.processes import Processes
from tacl_peft.training.run import Run

IDENTITY = Identity("search", [], {}, [], [], [], [], [])


def trial(name):
    return Trial((Stage((name,)),), name, "loss", float(ord(name)), 0.0, False)


@pytest.fixture
def command(tmp_path):
    """Open the run as a new command would. Each batch of work trains on 10 tokens."""

    @contextmanager
    def opened():
        folder, started = RunFolder(tmp_path / "run"), time.perf_counter()
        run = Run(folder, Config(), Processes("cpu"), started, lambda: (1.0, 10))
        with run.opened(IDENTITY, IDENTITY, force=False):
            yield run

    return opened


def once(run, names, done, stop_at=None, **options):
    def work(some):
        if stop_at in some:
            raise KeyboardInterrupt
        done.extend(some)
        return list(map(trial, some))

    return run.once(Trial, {trial(name).key: name for name in names}, work, **options)


@pytest.mark.parametrize("batch_size", [1, 2, 5])
@pytest.mark.parametrize("stop_at", "abcde")
def test_after_an_interruption_only_the_rest_is_done(command, batch_size, stop_at):
    done = []
    with command() as run, suppress(KeyboardInterrupt):
        once(run, "abcde", done, stop_at, batch_size=batch_size)
    assert len(done) == "abcde".index(stop_at) // batch_size * batch_size
    with command() as run:
        assert once(run, "abcde", done, batch_size=batch_size) == list(map(trial, "abcde"))
    assert done == list("abcde")


def test_entries_come_in_the_order_asked_whatever_order_they_were_done_in(command):
    done, batches = [], []
    with command() as run:
        once(run, "db", done)
        found = once(run, "abcd", done, batch_size=2, on_batch=batches.append)
    assert found == list(map(trial, "abcd")) and done == list("dbac")
    assert batches == [[trial("a"), trial("c")]]


def test_work_is_done_again_if_its_line_is_torn_or_it_is_asked_for(command, tmp_path):
    done, journal = [], tmp_path / "run/journal.jsonl"
    with command() as run:
        once(run, "abc", done)
    journal.write_bytes(journal.read_bytes()[:-9])
    with command() as run:
        once(run, "abc", done, redo=[trial("a").key])
    assert done == list("abcac")


def test_weights_are_on_disk_before_their_entry_is_in_the_journal(command, tmp_path, monkeypatch):
    def work(names):
        run.save(tmp_path / "a.safetensors", {"w": torch.ones(2)})
        return list(map(trial, names))

    def full_disk(*_):
        raise OSError

    with command() as run, monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr("tacl_peft.training.run.write_weights", full_disk)
        run.once(Trial, {trial("a").key: "a"}, work)
    with command() as run:
        assert run.journal.of(Trial) == []
        run.once(Trial, {trial("a").key: "a"}, work)
    assert read_weights(tmp_path / "a.safetensors")["w"].tolist() == [1, 1]


def test_the_cost_sums_all_the_commands(command):
    for names in "ab", "abc":
        with command() as run:
            once(run, names, [])
    assert run.cost().train_tokens == 40  # three batches, and what `cost` itself records
