"""Each kind of task, on examples that can be worked by hand."""

from math import log

import numpy as np
import pytest
import torch

from tacl_peft import InputError
from tacl_peft.data.kinds import Classification, Levels, Regression
from tacl_peft.data.spellings import LabelColumn

CLASSES, SCORES, LEVELS = Classification(("bug", "idea")), Regression(), Levels((0.0, 2.5, 5.0))


def column(*cells):
    return LabelColumn("label", "rows.csv", cells, lambda row: f"line {row + 2}")


def test_classes_are_numbered_and_unknown_ones_come_after_them():
    labels, unseen = CLASSES.encode(column("idea", "Bug", "spam", "SPAM"))
    assert (labels.tolist(), unseen) == ([1, 0, 2, 2], ("SPAM",))
    assert CLASSES.decode(labels[:2]) == ["idea", "bug"]


@pytest.mark.parametrize("kind", [SCORES, LEVELS])
def test_scores_keep_their_unit_and_are_one_stratum(kind):
    labels, _ = kind.encode(column("1", "4.5"))
    assert (kind.decode(labels), kind.strata(labels).tolist()) == ([1.0, 4.5], [0, 0])
    with pytest.raises(InputError, match=r"line 3.*found 'high'"):
        kind.encode(column("1", "high"))


@pytest.mark.parametrize(
    ("kind", "labels", "logits", "losses", "decided", "constant"),
    [
        (CLASSES, [1, 1], [[0, log(3)], [log(3), 0]], [log(4 / 3), log(4)], [1, 0], 1),
        # The standard scores of 10 and 30 are -1 and 1.
        (SCORES, [10.0, 30.0], [[0.0], [4.0]], [1, 9], [0, 4], 20),
        (LEVELS, [2.0, 4.0], [[0, log(2), 0], [log(2), 0, 0]], [log(2), log(4)], [2.5, 0], 3),
    ],
)
def test_the_loss_the_decision_and_the_baseline(kind, labels, logits, losses, decided, constant):
    labels, logits = np.array(labels), np.array(logits, float)
    targets = torch.tensor(kind.targets(labels))[:, None]
    found = kind.losses(torch.tensor(logits), targets, torch.zeros_like(targets))
    assert found[:, 0].tolist() == pytest.approx(losses)
    assert (kind.decide(logits).tolist(), kind.constants(labels)[0]) == (decided, constant)
    assert kind.outputs == logits.shape[1]
    assert (kind.probabilities(logits) is None) == (kind is not CLASSES)
