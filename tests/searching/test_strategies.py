"""Each strategy against toy rewards whose best path is known."""

import math
from collections import Counter

import pytest

from tacl_peft.curriculum import Stage
from tacl_peft.searching.mcts import Mcts, PublishedMcts
from tacl_peft.searching.protocols import Graph
from tacl_peft.searching.strategies import Greedy, RandomPath

STRATEGIES = {
    "greedy": lambda graph, seed=0: Greedy(graph),
    "published greedy": lambda graph, seed=0: Greedy(graph, as_published=True),
    "mcts": lambda graph, seed=0: Mcts(graph, seed, 64, 0.5, 0.25, 2),
    "published mcts": lambda graph, seed=0: PublishedMcts(graph, seed, 64, 0.5, 0.25),
    "random": lambda graph, seed=0: RandomPath(graph, seed),
}
SEARCHES = [name for name in STRATEGIES if name != "random"]


def graph(names="abc", depth=2, edges=None):
    return Graph(tuple(Stage((name,), 40) for name in names), depth, edges)


def word(curriculum):
    return "".join(stage.name for stage in curriculum)


def play(strategy, reward, width=4):
    """The answer, and the batches that were asked for."""
    batches = []
    while batch := strategy.ask(width):
        assert len(batch) <= width
        batches.append(batch)
        for curriculum in batch:
            strategy.tell(curriculum, reward(word(curriculum)))
    return word(strategy.best()), batches


def slope(path):
    return 0.5 + 0.2 * path.startswith("b") + 0.1 * (path[1:2] == "c")


def trap(path):
    """`a` looks best and leads nowhere. `b` looks worst, and leads to the best."""
    return {"": 0.5, "a": 0.7, "b": 0.4, "c": 0.5, "bc": 0.95}.get(path, 0.6)


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("seed", range(5))
def test_a_search_climbs_a_slope(name, seed):
    assert play(STRATEGIES[name](graph(), seed), slope)[0] == "bc"


@pytest.mark.parametrize("seed", range(5))
def test_greedy_is_trapped_where_mcts_is_not(seed):
    answers = {name: play(STRATEGIES[name](graph(), seed), trap)[0] for name in SEARCHES}
    assert answers == {
        "greedy": "a",
        "published greedy": "aa",
        "mcts": "bc",
        "published mcts": "bc",
    }


@pytest.mark.parametrize("name", SEARCHES)
def test_only_the_published_forms_keep_a_path_that_does_not_help(name):
    for reward in lambda path: -len(path), lambda path: 0.1, lambda path: -math.inf:
        answer, _ = play(STRATEGIES[name](graph(depth=3)), reward)
        assert len(answer) == (3 if "published" in name else 0)


@pytest.mark.parametrize("name", SEARCHES)
def test_a_trial_that_must_not_win_does_not(name):
    answer, _ = play(STRATEGIES[name](graph()), lambda p: -math.inf if "b" in p else slope(p))
    assert "b" not in answer


@pytest.mark.parametrize("name", STRATEGIES)
def test_edges_are_followed_and_a_dead_end_ends_a_path(name):
    edges = {(None, "a"), (None, "b"), ("a", "c"), ("c", "a")}
    answer, batches = play(STRATEGIES[name](graph(depth=3, edges=edges)), len)
    paths = {answer, *(word(curriculum) for batch in batches for curriculum in batch)}
    assert paths <= {"", "a", "b", "ac", "aca"}
    assert answer == "aca" or name == "random"


@pytest.mark.parametrize("name", STRATEGIES)
def test_the_same_calls_get_the_same_answers(name):
    assert play(STRATEGIES[name](graph()), trap) == play(STRATEGIES[name](graph()), trap)


@pytest.mark.parametrize("name", SEARCHES)
def test_there_is_an_answer_when_a_budget_cuts_a_batch(name):
    strategy = STRATEGIES[name](graph())
    assert strategy.best() == ()
    told = strategy.ask(8)[:2]
    for reward, curriculum in enumerate(told):
        strategy.tell(curriculum, reward)
    assert strategy.best() == told[-1][:1]


def test_greedy_asks_for_each_level_of_algorithm_1():
    _, batches = play(Greedy(graph(), as_published=True), slope, width=8)
    assert [list(map(word, batch)) for batch in batches] == [["a", "b", "c"], ["ba", "bb", "bc"]]


def test_mcts_follows_ucb1_as_worked_by_hand():
    # With c = 1, a = 0.9 and b = 0.1, after one visit each:
    #   N=2: a 0.9+1.18, b 0.1+1.18    N=3: a 0.9+1.05, b 0.1+1.48
    #   N=4: a 0.9+0.96, b 0.1+1.67    N=5: a 0.9+0.90, b 0.1+1.79, so b
    strategy = PublishedMcts(graph("ab", depth=1), 0, 7, 1.0, 0.25)
    answer, batches = play(strategy, {"a": 0.9, "b": 0.1}.get)
    asked = [word(curriculum) for (curriculum,) in batches]
    assert (sorted(asked[:2]), asked[2:], answer) == (["a", "b"], list("aaaba"), "a")


def test_published_mcts_commits_to_a_child_and_searches_again():
    _, batches = play(PublishedMcts(graph(), 0, 12, 0.5, 0.25), slope)
    assert len(batches) == 24
    assert {word(curriculum)[0] for (curriculum,) in batches[12:]} == {"b"}


def test_a_rollout_goes_to_full_depth_with_short_stages_that_are_not_stored():
    _, first = STRATEGIES["mcts"](graph(depth=3)).ask(2)
    assert [(stage.steps, stage.stored) for stage in first] == [
        (40, True),
        (10, False),
        (10, False),
    ]


def test_virtual_loss_spreads_a_batch():
    strategy = STRATEGIES["mcts"](graph(depth=3))
    for curriculum in strategy.ask(4):
        strategy.tell(curriculum, slope(word(curriculum)))
    assert len(set(strategy.ask(8))) == 8


def test_mcts_favours_the_best_child_however_close_the_scores():
    _, batches = play(STRATEGIES["mcts"](graph(depth=1)), lambda p: 0.8 + 0.001 * (p == "b"), 1)
    assert Counter(word(curriculum) for (curriculum,) in batches)["b"] > 45


def test_mcts_leaves_depth_1_with_more_sources_than_trials():
    many = graph([chr(256 + n) for n in range(200)])
    _, batches = play(STRATEGIES["mcts"](many), len)
    assert any(c[1].stored for batch in batches for c in batch if c)


def test_random_is_one_path_with_no_trial():
    played = [play(RandomPath(graph(depth=4), seed), slope) for seed in range(10)]
    assert all(len(answer) == 4 and not batches for answer, batches in played)
    assert len({answer for answer, _ in played}) > 5
