import io
import sys
import time
from types import SimpleNamespace

import pytest

from tacl_peft import console
from tacl_peft.curriculum import Stage, brief, spell


class Stream(io.StringIO):
    def wait_for(self, text, times=1):
        for _ in range(2000):
            if self.getvalue().count(text) >= times:
                return
            time.sleep(0.01)
        pytest.fail(f"{text!r} is not in {self.getvalue()!r}")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_status_shows_while_one_long_call_is_silent(monkeypatch, is_terminal):
    stream = Stream()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(console, "_TICK", 0.01)
    monkeypatch.setattr(console, "_LONGEST_SILENCE", 0.02)
    monkeypatch.setattr(console.log, "propagate", False)  # as if the program had no logging
    with console.reporting(quiet=False, verbose=False, libraries=False):
        status = console.status()
        status.phase, status.best, status.ends = "Finals", "best so far a", time.monotonic() + 3600
        for _ in console.progress(range(1), "Stages", "step"):
            ending = "" if is_terminal else "; Stages: step 1 of 1\n"
            stream.wait_for(f"Finals; about 60 min left; best so far a{ending}", times=2)


def test_a_stage_of_many_tasks_is_spelt_briefly():
    stages = Stage(("names", *"abcde"), 64), Stage(("a", "b")), Stage(("grown:c",))
    words = "label names of 5 tasks [64 steps] > a+b > pre-trained c adapter"
    assert brief(spell(stages, steps=True)) == words


@pytest.mark.parametrize(
    ("total", "words"), [(None, "600 rows, 10 a second"), (6000, "9 min left")]
)
def test_a_prediction_shows_its_rows_rate_and_time_left(monkeypatch, total, words):
    monkeypatch.setattr(console, "time", SimpleNamespace(monotonic=lambda: 60.0))
    status = console.Status(rows=console.RowCount(total, started=0.0))
    for _ in range(3):
        status.count_rows(200)
    assert status.line().endswith(words) and status.line().startswith("Predicted 600 ")
