"""The loop alone, on a table of rewards."""

from tacl_peft import Graph, Stage
from tacl_peft.runs.journal import Trial
from tacl_peft.searching.loop import Search, SearchRules, run_searches
from tacl_peft.searching.strategies import Greedy

REWARDS = {"": 0.5, "a": 0.4, "b": 0.7, "ba": 0.8, "bb": 0.6}


def search(journal, budget=None, time_for=99):
    """Give the winner, what stopped the search, and the trials that it had to try."""
    tried = []

    def run_trials(curricula, probe):
        for curriculum in curricula[: time_for - len(tried)]:
            tried.append("".join(stage.name for stage in curriculum))
            journal.append(Trial(curriculum, None, probe, REWARDS[tried[-1]], 0.0, False))
            yield journal[-1]

    strategy = Greedy(Graph((Stage(("a",)), Stage(("b",))), depth=2))
    rules = SearchRules(8, budget, "score", "ridge", False)
    (found,) = run_searches([Search(strategy, run_trials, journal, rules)], train_ahead=None)
    return "".join(stage.name for stage in found.winner), found.stopped, tried


def test_a_search_goes_on_from_its_journal_after_a_budget_and_after_its_time():
    journal = []
    assert search(journal, budget=2) == ("", "budget", ["", "a"])
    assert search(journal, time_for=1) == ("b", "time_limit", ["b"])
    assert search(journal) == ("ba", None, ["ba", "bb"])
    assert search(journal) == ("ba", None, [])
