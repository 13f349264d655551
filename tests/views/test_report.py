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
from tacl_peft.views.summary import drawn
from tacl_peft.views.wording import sensitivity


def trial(path, reward, probe="score", steps=8, constant=False, fold=None, rows=None):
    stages = (tacl_peft.Stage((n.strip("()"),), steps, stored="(" not in n) for n in path.split())
    return Trial(tuple(stages), None, probe, reward, 0.0, constant, rows=rows, fold=fold)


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
    tree = SearchTree(journal, ["b"], "accuracy")
    assert [branch.path for branch in tree.best] == [("b",), ("b", "a"), ()]
    assert [(w.name, round(w.gain, 6)) for w in tree.source_gains()] == [("b", 37.5), ("a", -12.5)]
    assert drawn(tree).splitlines() == [
        "Tree     Steps  Short fine-tuning  Linear probe",
        "direct          60.0               +0.0%         <- 3",
        "|- b     32     70.0               +37.5%        <- 1",
        "|  `- a  32     71.0                             <- 2",
        "|- a     8                         -12.5%",
        "`- c     8                         failed",
        "Short fine-tuning: accuracy, on your training rows.",
        "Linear probe: % less error than direct, on your training rows.",
    ]


def test_a_node_of_mcts_has_its_visits_and_their_mean():
    rewards = {"": 0.5, "a (b)": 0.6, "b (a)": 0.7, "a b": 0.9, "a c": None}
    journal = [trial(path, reward, rows=40) for path, reward in rewards.items()]
    tree = SearchTree(journal, ["a", "b"], "accuracy", repeats={"a > b": 1})
    assert drawn(tree).splitlines()[:-2] == [
        "Tree       Steps  Short fine-tuning  Visits  Mean",
        "direct            50.0                             <- 3",
        "|- a       8                         4       72.5",
        "|  |- b    8      90.0               2       90.0  <- 1",
        "|  |- c    8      failed             1       50.0",
        "|  `- (b)  8      60.0",
        "`- b       8                         1       70.0  <- 2",
        "   `- (a)  8      70.0",
    ]
    assert "rollout" in drawn(tree).splitlines()[-1]
    assert [source.gain for source in tree.source_gains()] == pytest.approx([22.5, 20])


@pytest.mark.parametrize(("rows", "is_near"), [(32, True), (320, False), (None, False)])
def test_leaders_that_differ_by_one_row_are_said_to(rows, is_near):
    journal = [trial("a", 26 / 32, rows=rows), trial("b", 25 / 32, rows=rows)]
    said = SearchTree(journal, ["a"], "accuracy").near_tie()
    assert ("about one of the 32 held-out rows" in said) == is_near == bool(said)


def test_the_report_counts_every_trial_of_mcts(run, tmp_path):
    result = run(strategy="mcts", depth=1, budget=9, probe="ridge")
    page = (tmp_path / "run/report.html").read_text("utf-8")
    tree = page[page.index('<ul class="tree">') :]
    assert result.trials == 4  # direct and three sources, so it has asked for some again
    assert sum(map(int, re.findall(r"(\d+) visit", tree))) == 8


def test_the_first_screen_leads_with_the_model_and_names_a_class_of_one_row(
    run, inputs, tmp_path, capsys
):
    target, test = tmp_path / "train.csv", tmp_path / "test.csv"
    target.write_text(inputs.target.read_text() + "zu zo,refund\n")
    test.write_text(inputs.fresh.read_text() + "ba be bi,refund\n")
    result = run(target=target, test=test, curriculum=[], settings={"final.seeds": 1})
    tacl_peft.show(tmp_path / "run")
    lines = capsys.readouterr().out.splitlines()
    rows = json.loads((tmp_path / "run/predictions.json").read_text())
    right = np.equal(rows[result.verdict.ship][0], rows["labels"]).mean()
    assert lines[0].startswith(f"Ship the {result.verdict.ship} model: macro_f1 ")
    assert f"{100 * result.test.shipped:.1f} " in lines[0]
    assert f"accuracy {100 * right:.1f}," in lines[0]
    weakest = next(n for n, line in enumerate(lines) if line.startswith("Weakest classes"))
    assert lines[weakest + 1].split() == ["refund", "0.0", "1", "1", "0.0", "0.0"]
    assert len(lines) <= 30 and not re.search("tokens|Licences|back end", "".join(lines))
    tacl_peft.show(tmp_path / "run", verbose=True)
    assert "tokens" in capsys.readouterr().out

    card = (tacl_peft.export(tmp_path / "run", tmp_path / "model").path / "README.md").read_text()
    assert "# Text classifier: billing, bug, question, refund" in card
    assert "| refund | 0.0 | 1 | 1 | 0.0 | 0.0 |" in card and "few training rows: refund." in card
    assert not re.search(r"\| 0\.\d{4} ", card)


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
    headline = html.unescape(re.search(r"<body>\s*<h1.*?>(.*?)<", page)[1])
    assert f"the {result.verdict.ship} model: macro_f1 {100 * result.test.shipped:.1f}" in headline
    sections = "The candidates", "The weakest", "The worst", "What to do next", "The search tree"
    assert (places := [page.index(f"<h2>{title}") for title in sections]) == sorted(places)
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
    assert (found["all_nodes"], found["marked"], found["charts"]) == (501, 3, 3)
    assert found["nodes"] < 25 < found["after_click"]
    assert found["width"] <= 1000 and found["height"] < 5000


@pytest.mark.parametrize(
    ("gain", "words"), [(0.003, "1 point."), (0.012, "1 point."), (0.057, "6 points.")]
)
def test_the_gain_that_can_be_detected_is_at_least_one_point(gain, words):
    assert f"about {words}" in sensitivity(7600, gain)
