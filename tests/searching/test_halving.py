"""Halving, against toy rewards whose best path is known."""

import math
from collections import Counter

import pytest

from tacl_peft.curriculum import Stage
from tacl_peft.searching.halving import Halving
from tacl_peft.searching.protocols import Graph

LENGTHS = 1, 4, 16


def graph(count=18, depth=2, steps=100, **options):
    return Graph(tuple(Stage((f"s{n}",), steps) for n in range(count)), depth, **options)


def worth(curriculum):
    """A higher number helps more, and so does a longer stage."""
    return sum(int(stage.name[1:]) + stage.steps / 100 for stage in curriculum[:1])


def play(graph, cheap=worth, thorough=worth, noise=0.0, budget=math.inf, width=8, spared=()):
    strategy, trials = Halving(graph, LENGTHS, keep=1 / 3, finalists=3, beam=2, spared=spared), []
    while asked := strategy.ask(width):
        for curriculum in asked:
            if len(trials) < budget:
                trials.append((curriculum, strategy.screening))
                reward = cheap if strategy.screening else thorough
                strategy.tell(curriculum, reward(curriculum), noise)
        if len(trials) >= budget:
            break
    return [stage.name for stage in strategy.best()], trials


def test_fewer_and_fewer_get_longer_stages_and_only_the_last_the_thorough_probe():
    best, trials = play(graph(depth=1))
    assert best == ["s17"] and len(set(trials)) == len(trials)
    counts = Counter((c[0].steps, screening) for c, screening in trials if c)
    assert counts == {(1, True): 18, (4, True): 6, (16, True): 3, (16, False): 3}


def test_the_thorough_probe_decides_among_the_survivors():
    assert play(graph(depth=1), thorough=lambda c: -worth(c) if c else -99)[0] == ["s15"]


def test_a_spared_source_takes_the_last_place_at_the_thorough_probe():
    def thorough(curriculum):
        return 99 if curriculum and curriculum[0].name == "s0" else worth(curriculum)

    assert play(graph(depth=1), thorough=thorough)[0] == ["s17"]
    best, trials = play(graph(depth=1), thorough=thorough, spared=["s0", "s17", "absent"])
    judged = {(c[0].name, c[0].steps) for c, screening in trials if c and not screening}
    assert best == ["s0"] and judged == {(name, 16) for name in ("s0", "s16", "s17")}


def test_a_spared_source_is_cut_if_it_diverges_or_comes_second():
    def cheap(curriculum):
        names = [stage.name for stage in curriculum]
        return -math.inf if names == ["s1"] else sum(1 + int(name[1:]) for name in names)

    _, trials = play(graph(), cheap, spared=["s0", "s1"])
    longer = [[s.name for s in c] for c, _ in trials if c and c[-1].steps > 1]
    assert [names for names in longer if names[-1] in ("s0", "s1")] == [["s0"]] * 3


def test_direct_wins_when_nothing_beats_it_and_the_search_goes_no_deeper():
    best, trials = play(graph(), thorough=lambda c: -len(c))
    assert best == [] and max(len(c) for c, _ in trials) == 1


@pytest.mark.parametrize(("noise", "depth", "length"), [(0.1, 3, 3), (1, 2, 1), (30, 1, 1)])
def test_it_goes_deeper_only_while_that_gains_more_than_the_noise(noise, depth, length):
    def reward(curriculum):
        return worth(curriculum) + 0.5 * len(curriculum)

    best, trials = play(graph(depth=3), reward, reward, noise)
    assert (max(len(c) for c, _ in trials), len(best)) == (depth, length)


@pytest.mark.parametrize(("spread", "length"), [(0.1, 2), (9, 1)])
def test_a_second_stage_is_weighed_against_the_error_of_its_difference(spread, length):
    """The rows move every reward by 30 alike, and that of a second stage by `spread` more."""
    strategy = Halving(graph(), LENGTHS, 1 / 3, 3, 2, spared=())
    while asked := strategy.ask(100):
        for curriculum in asked:
            reward, swing = len(curriculum), 30 + spread * (len(curriculum) == 2)
            strategy.tell(curriculum, reward, 30, draws=(reward - swing, reward + swing))
    assert len(strategy.best()) == length


def test_the_beam_escapes_a_trap_for_greedy():
    def reward(curriculum):
        return worth(curriculum) + 10 * ([s.name for s in curriculum] == ["s16", "s13"])

    assert play(graph(), reward, reward)[0] == ["s16", "s13"]


def test_a_second_stage_that_adds_nothing_to_its_parent_gets_no_more_training():
    _, trials = play(graph())
    assert {(c[1].steps, screening) for c, screening in trials if len(c) == 2} == {(1, True)}


@pytest.mark.parametrize("width", [1, 8])
def test_any_budget_cuts_one_schedule_short_and_has_an_answer(width):
    _, whole = play(graph())
    for budget in range(1, len(whole)):
        best, trials = play(graph(), budget=budget, width=width)
        assert trials == whole[:budget]
        assert best == ([f"s{min(budget - 2, 17)}"] if budget > 2 else ["s0"] * (budget - 1))


def test_the_schedule_grows_with_the_graph():
    def ever_better(curriculum):
        return worth(curriculum) + len(curriculum)

    small, large = (len(play(graph(n), ever_better, ever_better)[1]) for n in (20, 200))
    assert 5 * small < large < 10 * small


def test_a_short_source_is_trained_once():
    _, trials = play(graph(3, depth=1, steps=1))
    assert len(trials) == 8 and len({c for c, _ in trials}) == 4


def test_edges_are_followed_and_failures_dropped():
    def reward(curriculum):
        return -math.inf if curriculum and curriculum[-1].name == "s2" else len(curriculum)

    edges = {(None, "s0"), (None, "s2"), ("s0", "s1"), ("s2", "s0")}
    assert play(graph(3, edges=edges), reward, reward)[0] == ["s0", "s1"]


def test_the_leader_survives_however_many_are_spared():
    assert play(graph(depth=1), spared=["s0", "s1", "s2"])[0] == ["s17"]
