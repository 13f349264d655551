import time

from tacl_peft import console
from tacl_peft.curriculum import Stage, brief, spell


def test_a_log_file_gets_a_line_after_each_silence(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(console.log, "propagate", False)  # as if the program had no logging
    with console.reporting(quiet=False, verbose=False, libraries=False):
        for loop in "Stages", "Probes":  # each is shorter than the silence
            for _ in console.progress(range(3), loop, "step"):
                now[0] += 6
    assert capsys.readouterr().err == "Probes: step 2 of 3\n"


def test_a_stage_of_many_tasks_is_spelt_briefly():
    stages = Stage(("names", *"abcde"), 64), Stage(("a", "b"))
    assert brief(spell(stages, steps=True)) == "names+5 tasks [64 steps] > a+b"
