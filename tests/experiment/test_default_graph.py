"""A search with no `--tasks`, on made-up local copies."""

import pytest

import tacl_peft
from tests import tiny


@pytest.fixture
def local(tmp_path, monkeypatch):
    for variable in "TACL_PEFT_GLUE", "TACL_PEFT_LOCAL":
        monkeypatch.delenv(variable, raising=False)
    labels = {"sst2": ("negative", "positive"), "sst5": ("negative", "positive")}
    labels |= {"banking77": ("card_arrival", "card_linking")}
    return {
        f"local.{name}": str(tiny.write_task(tmp_path / f"{name}.csv", labels=own, seed=30 + n))
        for n, (name, own) in enumerate(labels.items())
    }


def first_by_name(candidates):
    return [-ord(path[0].name[0]) if path else -999 for path in candidates.curricula]


def test_sources_that_do_not_load_are_skipped_and_licences_named(run, local, tmp_path, caplog):
    result = run(tasks=None, strategy=None, probe=first_by_name, depth=1, settings=local)
    assert (result.strategy, result.curriculum) == ("halving", ["banking77"])
    assert "mnli" in result.skipped and "sst2" not in result.skipped
    assert "Skipped the source mnli" in caplog.text
    assert result.stages[0].licence == "CC BY 4.0"
    tacl_peft.export(tmp_path / "run", tmp_path / "model")
    assert "| CC BY 4.0 |" in (tmp_path / "model/README.md").read_text()


@pytest.mark.parametrize("target", ["sst2", "sst5", "sst5.csv"])
def test_the_target_and_its_twins_leave_a_group(run, local, tmp_path, monkeypatch, target):
    monkeypatch.chdir(tmp_path)
    assert list(run(target=target, tasks=None, settings=local, dry_run=True).sources) == [
        "banking77"
    ]


def test_the_default_graph_trains_its_single_texts_against_their_names(run, local):
    def probe(candidates):
        return [sum(len(stage.tasks) for stage in path) for path in candidates.curricula]

    options = {"tasks": None, "probe": probe, "depth": 1}
    assert run(settings=local, **options).curriculum == ["names+sst2+banking77"]


def test_a_twin_that_is_asked_for_stays_with_a_warning(run, local, caplog):
    assert list(run(target="sst5", tasks="sst2", settings=local, dry_run=True).sources) == ["sst2"]
    assert "same corpus" in caplog.text


def test_with_no_source_at_all_it_says_what_to_try(run, local):
    with pytest.raises(tacl_peft.InputError, match="No source could be loaded"):
        run(tasks=None)
