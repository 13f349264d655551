"""`review`: wrong labels, and the rows to label next."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import tacl_peft
from tacl_peft.cli.main import main
from tacl_peft.commands.review import most_informative
from tacl_peft.data.kinds import Classification
from tests import tiny

MEAN = {"pooling": "mean", "final.seeds": 1}


@pytest.fixture
def rows(tmp_path):
    """Each has three words of its class. Those at 10 and 40 have another's label."""
    words = [tiny.WORDS[5 * (n % 3) :][:5] for n in range(75)]
    texts = [f"{own[n // 15]} {own[n // 3 % 5]} {own[0]}" for n, own in enumerate(words)]
    found = pd.DataFrame({"text": texts, "label": ["abc"[n % 3] for n in range(75)]})
    found.loc[[10, 40], "label"] = "c"
    return found


def test_wrong_labels_come_first_with_their_lines_in_the_file(run, rows, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("Tickets of May\n\n" + rows.to_csv(index=False))
    run(target=path, curriculum=[], settings=MEAN)
    words = ["review", str(tmp_path / "run"), "-n", "2", "--json", "-o", str(tmp_path / "out.csv")]
    found = list(map(json.loads, CliRunner().invoke(main, words).stdout.splitlines()))
    assert {(entry["line"], entry["label"], entry["suggested"]) for entry in found} == {
        (14, "c", "b"),
        (44, "c", "b"),
    }
    assert pd.read_csv(tmp_path / "out.csv").to_dict("records") == found
    with pytest.raises(tacl_peft.InputError, match="is the input"):
        tacl_peft.review(tmp_path / "run", output=path)
    path.write_text(path.read_text().replace(",c\n", ",a\n", 1))
    with pytest.raises(tacl_peft.InputError, match="has changed since"):
        tacl_peft.review(tmp_path / "run")


def test_a_frame_is_passed_in_again_and_its_lines_are_positions(run, rows, tmp_path):
    rows.index += 100
    run(target=rows, curriculum=[], settings=MEAN)
    with pytest.raises(tacl_peft.InputError, match="target="):
        tacl_peft.review(tmp_path / "run")
    with pytest.raises(tacl_peft.InputError, match="above 0, found 0"):
        tacl_peft.review(tmp_path / "run", target=rows, rows=0)
    assert {answer.line for answer in tacl_peft.review(tmp_path / "run", target=rows, rows=2)} == {
        11,
        41,
    }

    new = ["ko ku", "", rows.text.iloc[0], "KO, ku", "la le", "ma"]
    found = tacl_peft.review(tmp_path / "run", unlabelled=new)
    assert sorted((answer.line, answer.label) for answer in found) == [
        (1, None),
        (5, None),
        (6, None),
    ]


def test_a_score_far_off_and_a_wrong_tag_are_found(run, rows, tmp_path):
    scores = rows.assign(label=[n % 3 + n / 1000 + 5 * (n == 20) for n in range(75)])
    run("scores", target=scores, curriculum=[], settings=MEAN)
    first = tacl_peft.review(tmp_path / "scores", target=scores)[0]
    assert (first.line, first.score) == (21, None) and first.suggested < 4
    assert len(tacl_peft.review(tmp_path / "scores", unlabelled=tiny.WORDS, rows=4)) == 4

    tags = rows.assign(label=[[own] for own in rows.label])
    run("tags", target=tags, curriculum=[], kind="multilabel", settings=MEAN)
    found = tacl_peft.review(tmp_path / "tags", target=tags, rows=2)
    assert {(answer.line, answer.label) for answer in found} == {(11, ("c",)), (41, ("c",))}


def test_the_rows_to_label_are_uncertain_and_unlike_each_other():
    # The least certain six are of one kind, the next two of another, and the rest are sure.
    logits = np.array([[0, gap] for gap in [0.1] * 6 + [0.5] * 2 + [9] * 20])
    vectors = np.array([[0, 0]] * 6 + [[5, 0]] * 2 + [[0, 50]] * 20, float)
    first, second = most_informative(Classification(("a", "b")), logits, vectors, 2)
    assert first < 6 <= second < 8
