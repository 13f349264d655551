import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import tacl_peft
from tacl_peft.runs.journal import Journal, Trial, Work
from tacl_peft.views.search_tree import SearchTree, best_over_time
from tacl_peft.views.terminal import drawn
from tacl_peft.views.wording import sensitivity, verdict_sentence


def trial(path, reward, probe="score", steps=8, constant=False, fold=None):
    stages = (tacl_peft.Stage((n.strip("()"),), steps, stored="(" not in n) for n in path.split())
    return Trial(tuple(stages), None, probe, reward, 0.0, constant, fold=fold)


def test_the_tree_by_hand():
    journal = [
        *(trial(path, reward, "ridge") for path, reward in [("", 0.2), ("a", 0.1), ("b", 0.3)]),
        trial("c", None, "ridge"),
        trial("b", 0.5, "ridge", steps=32),
        trial("", 0.6),
        trial("b", 0.7, steps=32),
        trial("b a", 0.71, steps=32),
        trial("a", 0.99, fold=0),
    ]
    tree = SearchTree(journal, ["b"])
    assert [branch.path for branch in tree.best] == [("b",), ("b", "a"), ()]
    assert [(w.name, round(w.gain, 6)) for w in tree.source_gains()] == [("b", 0.3), ("a", -0.1)]
    assert drawn(tree).splitlines() == [
        "Tree     Steps  score   ridge",
        "direct          0.6000  0.2000  <- 3",
        "|- b     32     0.7000  0.5000  <- 1",
        "|  `- a  32     0.7100          <- 2",
        "|- a     8              0.1000",
        "`- c     8              failed",
    ]


def test_a_source_of_mcts_is_worth_the_mean_of_its_rollouts():
    journal = [trial("", 0.5), trial("a (b)", 0.6), trial("a (c)", 0.8)]
    assert SearchTree(journal, None).source_gains()[0].gain == pytest.approx(0.2)


def test_the_best_over_time_leaves_out_a_constant_predictor():
    work = Work(0, 2, 0, 0, [], [], 0, {})
    journal = [work, trial("a", 0.5), trial("b", 0.9, constant=True), work, trial("c", 0.4)]
    assert best_over_time(journal, "score") == [(2, 0.5, 0.5), (4, 0.4, 0.5)]


def test_show_draws_the_tree_while_a_run_goes_on(run, tmp_path, capsys):
    def probe(candidates):
        if len(candidates.curricula[-1]) == 2:
            assert tacl_peft.show(tmp_path / "run") is None
        return [len(curriculum) for curriculum in candidates.curricula]

    run(probe=probe)
    assert re.search(r"4 trials so far.*\|- a .*\|- c .*`- b ", capsys.readouterr().out, re.S)


def test_the_report_agrees_with_the_predictions_and_needs_no_network(finished):
    result = tacl_peft.show(finished, quiet=True)
    page = (finished / "report.html").read_text("utf-8")
    assert html.unescape(re.search(r"<body>\s*<h1.*?>(.*?)<", page)[1]) == verdict_sentence(result)
    assert not re.search(r"<script|<link|@import|(src=|href=|url\()\"?[^#\"]", page)
    rows = json.loads((finished / "predictions.json").read_text())
    answers, confidence = rows[result.verdict.ship][0], rows["confidence"][result.verdict.ship]
    right, confidence = np.equal(answers, rows["labels"]), np.array(confidence)
    worst = np.where(right, 0, confidence).argmax()
    assert re.search(r'dir="auto">(.*?)<', page)[1] == rows["texts"][worst][0]
    thresholds = re.findall(
        r'>([\d.]+)</td><td class="n">[\d.]+%</td><td class="n">([\d.]+)%', page
    )
    assert len(thresholds) == 5
    for cut, accuracy in thresholds:
        assert f"{100 * right[confidence >= float(cut)].mean():.1f}" == accuracy


def test_a_regression_has_its_own_chart(run, inputs, tmp_path):
    run(target=inputs.sources[1], curriculum=[])
    page = (tmp_path / "run/report.html").read_text("utf-8")
    assert "Predictions against labels" in page and "Confusion" not in page


MEASURE = """<iframe src="run/report.html" width="1000" height="800"></iframe><script>
onload = () => {
  const page = frames[0].document, shown = own => own.checkVisibility();
  const count = selector => [...page.querySelectorAll(selector)].filter(shown).length;
  const found = {nodes: count(".node"), marked: count(".badge"), charts: count("svg")};
  found.height = page.documentElement.scrollHeight;
  page.querySelector(".more").click();
  found.after_click = count(".node");
  for (const details of page.querySelectorAll("details")) details.open = true;
  found.all_nodes = count(".node:not(.more)");
  found.width = page.documentElement.scrollWidth;
  document.body.textContent = JSON.stringify(found);
};</script>"""


@pytest.mark.in_full
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_500_nodes_read_well_in_a_browser(run, tmp_path):
    run(curriculum=[])
    random, names = np.random.default_rng(0), [f"source{number}" for number in range(100)]
    paths = ["", *names, *(f"{first} {last}" for first in names[:4] for last in names)]
    Journal([], tmp_path / "run/journal.jsonl").append([trial(p, random.random()) for p in paths])
    tacl_peft.report(tmp_path / "run")
    (tmp_path / "measure.html").write_text(MEASURE)
    flags = [
        *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync", "dump-dom"),
        *("disable-background-networking", "disable-component-update"),
        *("allow-file-access-from-files", f"user-data-dir={tmp_path / 'profile'}"),
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("no-sandbox")
    command = ["chromium", *(f"--{flag}" for flag in flags), (tmp_path / "measure.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stdout
    found = json.loads(re.search(r"<body>(.*)</body>", dom)[1])
    assert (found["all_nodes"], found["marked"], found["charts"]) == (501, 3, 4)
    assert found["nodes"] < 25 < found["after_click"]
    assert found["width"] <= 1000 and found["height"] < 5000


@pytest.mark.parametrize(
    ("gain", "words"), [(0.003, "1 point."), (0.012, "1 point."), (0.057, "6 points.")]
)
def test_the_gain_that_can_be_detected_is_at_least_one_point(gain, words):
    assert f"about {words}" in sensitivity(7600, gain)
