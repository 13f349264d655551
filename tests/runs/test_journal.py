import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tacl_peft.curriculum import Stage
from tacl_peft.errors import InputError
from tacl_peft.runs.journal import (
    EndedEpoch,
    Final,
    HeldOut,
    Journal,
    Price,
    Sized,
    Trial,
    Work,
    read_entries,
)
from tacl_peft.runs.result import Calibration, FinalsSize


def test_a_line_torn_at_any_byte_costs_only_itself(tmp_path):
    path = tmp_path / "journal.jsonl"
    Journal([], path).append([EndedEpoch(1, {}), EndedEpoch(2, {})])
    whole = path.read_bytes()
    for length in range(whole.index(b"\n") + 1, len(whole) - 1):
        path.write_bytes(whole[:length])
        Journal(read_entries(path), path).append([EndedEpoch(3, {})])
        assert [entry.epoch for entry in read_entries(path)] == [1, 3]
        assert path.read_bytes().startswith(whole[:length])


def test_every_kind_of_entry_comes_back_as_it_was(tmp_path):
    entries = [
        Trial(
            (Stage(("a", "b"), 8), Stage(("c",), 2, stored=False)), "id", "loss", None, 0.0, True
        ),
        HeldOut("direct", 5e-4, 0.5, 1.0, (0.9, 1.1), False, Calibration(2.0), fold=2),
        Final("id", 9, 5e-4, 1.0, 0, [1, 0], [0.9, 0.6], [], fold=2),
        Final("id", 9, 5e-4, 1.0, 1, [1.0, 0.5], [], []),
        Sized(60.0, FinalsSize(1, 4)),
        Work(1, 2.0, 1.0, 30, ["id"], [], 0, {"id": Price(1.0, 30, 99)}),
    ]
    Journal([], tmp_path / "journal.jsonl").append(entries)
    assert repr(read_entries(tmp_path / "journal.jsonl")) == repr(entries)  # so 1 is not 1.0


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "journal.jsonl").write_text('{"format": 3, "event": "trial"}\n')
    with pytest.raises(InputError, match="newer"):
        read_entries(tmp_path / "journal.jsonl")


VALUES = st.dictionaries(st.text(), st.floats(allow_nan=False, allow_infinity=False), max_size=3)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.tuples(VALUES, st.none() | st.floats(0, 0.9), st.sampled_from([b"", b"\0\xff"])))
)
def test_whatever_is_torn_the_whole_entries_come_back_in_order(tmp_path_factory, writes):
    path, expected = tmp_path_factory.mktemp("journal") / "journal.jsonl", []
    path.touch()
    for value, kept, junk in writes:
        before = path.read_bytes()
        Journal([], path).append([EndedEpoch(1, value)])
        added = path.read_bytes().removeprefix(before)
        if kept is None:
            expected.append(value)
        else:
            path.write_bytes(before + added[: int(kept * len(added))] + junk)
    assert [entry.scores for entry in read_entries(path)] == expected
