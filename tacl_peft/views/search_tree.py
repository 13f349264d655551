"""The search tree, from a run's journal. A node is a path of task names, at any length."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Self

from tacl_peft.curriculum import brief, spell
from tacl_peft.runs.journal import Entry, Trial, Work
from tacl_peft.runs.result import Result
from tacl_peft.views.rewards import RewardScale

_BEST_PATHS = 3
_ABOUT_ONE_ROW = 1.5  # a row is worth about 1 in the sum of a score, a loss or a squared error


@dataclass(eq=False)
class Branch:
    path: tuple[str, ...] = ()  # a rollout's stages are in brackets
    steps: int | None = None  # the longest that was tried, which the rewards are for
    rewards: dict[str, float | None] = field(default_factory=dict)  # by probe; None if it failed
    constant: bool = False
    children: list["Branch"] = field(default_factory=list)  # the best first
    place: int | None = None  # that of the best path that ends here
    on_path: int | None = None  # the least such place, here or below
    visits: list[float] = field(default_factory=list)  # MCTS: the reward of each trial through it

    @property
    def is_rollout(self) -> bool:
        return bool(self.path) and self.path[-1].startswith("(")

    @property
    def mean_reward(self) -> float | None:
        return fmean(self.visits) if self.visits else None

    @property
    def name(self) -> str:
        return brief(self.path[-1]) if self.path else "direct"

    def walk(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class SourceGain:
    """A first stage's reward less that of direct fine-tuning, on the probe's scale."""

    name: str
    gain: float
    steps: int | None


class SearchTree:
    """The trials on the whole pool.

    Args:
        winner: None while the run goes on.
        repeats: For MCTS alone: how often it asked again for a trial, by its spelling.
    """

    def __init__(
        self,
        journal: Sequence[Entry],
        winner: Sequence[str] | None,
        metric: str,
        repeats: Mapping[str, int] | None = None,
    ) -> None:
        trials = [e for e in journal if isinstance(e, Trial) and e.fold is None]
        self.trials = len(trials)
        # A thorough probe comes after the one that screens.
        self.probes = list(dict.fromkeys(trial.probe for trial in trials))[::-1]
        self.scales = {probe: RewardScale.of(probe, metric, trials) for probe in self.probes}
        self._held_rows = {trial.probe: trial.rows for trial in trials}
        self.root = Branch()
        self._nodes = {self.root.path: self.root}
        for trial in trials:
            self._add(trial)
        self.is_mcts = repeats is not None and bool(trials)
        if repeats is not None:
            self._count_visits(trials, repeats)
        best = [] if winner is None else [self._node(tuple(winner))]
        tried = [b for b in self._nodes.values() if self._merit(b) > self._merit(Branch())]
        if self.is_mcts:  # a node's mean is made of its children's, so only the ends are rivals
            tried = [b for b in tried if b is self.root or not any(c.visits for c in b.children)]
        best += [b for b in sorted(tried, key=self._merit, reverse=True) if b not in best[:1]]
        self.best = best[:_BEST_PATHS]
        for place, branch in reversed(list(enumerate(self.best, 1))):
            branch.place = place
            for depth in range(len(branch.path) + 1):
                self._nodes[branch.path[:depth]].on_path = place
        for branch in self._nodes.values():
            branch.children.sort(key=self._standing, reverse=True)

    @classmethod
    def of(cls, journal: Sequence[Entry], result: Result) -> Self:
        repeats = result.repeats if result.strategy == "mcts" else None
        return cls(journal, result.curriculum, result.metric, repeats)

    def __len__(self) -> int:
        return len(self._nodes)

    @property
    def has_rollouts(self) -> bool:
        return any(branch.is_rollout for branch in self._nodes.values())

    def reward_of(self, branch: Branch) -> float | None:
        """Give the reward that the search went by: MCTS's mean, or that of the last probe."""
        return branch.mean_reward if branch.visits else branch.rewards.get(self.probes[0])

    def near_tie(self) -> str:
        """Give a caution if the winner and its nearest rival differ by about one held-out row."""
        rows = self._held_rows[self.probes[0]] if self.probes else None
        rewards = [r for branch in self.best[:2] if (r := self.reward_of(branch)) is not None]
        if not rows or len(rewards) < 2 or abs(rewards[0] - rewards[1]) * rows > _ABOUT_ONE_ROW:
            return ""
        return (
            f"The two best paths differ by about one of the {rows:,} held-out rows or less, "
            "so their order may be chance."
        )

    def source_gains(self) -> list[SourceGain]:
        """Rank the first stages, by the probe that all got. In MCTS, by the trials through each."""
        if not self.probes:
            return []
        probe, gains = self.probes[-1], []
        scale = self.scales[probe]
        direct = 0.0 if scale.direct is None else scale.value(scale.direct)
        for child in self.root.children:
            through = [child] if probe in child.rewards else child.walk()
            if rewards := [r for b in through if (r := b.rewards.get(probe)) is not None]:
                gain = scale.value(fmean(child.visits or rewards)) - direct
                gains.append(SourceGain(child.name, gain, child.steps))
        return sorted(gains, key=lambda source: -source.gain)

    def _add(self, trial: Trial) -> None:
        branch, is_longest = self.root, True
        for stage in trial.stages:
            branch = self._node((*branch.path, spell((stage,))))
            is_longest = (stage.steps or 0) >= (branch.steps or 0)
            branch.steps = stage.steps if is_longest else branch.steps
        if is_longest:
            branch.rewards[trial.probe], branch.constant = trial.reward, trial.constant

    def _count_visits(self, trials: Sequence[Trial], repeats: Mapping[str, int]) -> None:
        """Back each reward up its path, as MCTS did. A trial that failed counts as the worst."""
        worst = min((trial.reward for trial in trials if trial.reward is not None), default=0.0)
        for trial in trials:
            path = tuple(stage.name for stage in trial.stages if stage.stored)
            reward = worst if trial.reward is None else trial.reward
            for depth in range(1, len(path) + 1):
                self._nodes[path[:depth]].visits += [reward] * (
                    1 + repeats.get(spell(trial.stages), 0)
                )

    def _node(self, path: tuple[str, ...]) -> Branch:
        if path not in self._nodes:
            self._nodes[path] = Branch(path)
            self._node(path[:-1]).children.append(self._nodes[path])
        return self._nodes[path]

    def _merit(self, branch: Branch) -> tuple[float, ...]:
        if self.is_mcts and branch.path:  # it goes by means, and a rollout is no node of its tree
            return (-math.inf if branch.mean_reward is None else branch.mean_reward,)
        rewards = (None if branch.constant else branch.rewards.get(p) for p in self.probes)
        return tuple(-math.inf if reward is None else reward for reward in rewards)

    def _standing(self, branch: Branch) -> tuple[float, ...]:
        return -(branch.on_path or math.inf), *max(map(self._merit, branch.walk()))


def best_over_time(journal: Sequence[Entry], probe: str) -> list[tuple[float, float, float]]:
    """List each trial on the whole pool: the run's seconds, its reward, and the best so far."""
    seconds, best, points = 0.0, -math.inf, []
    for entry in journal:
        if isinstance(entry, Work) and entry.rank == 0:
            seconds += entry.seconds
        if not isinstance(entry, Trial) or entry.fold is not None or entry.probe != probe:
            continue
        if entry.reward is not None and not entry.constant:
            best = max(best, entry.reward)
            points.append((seconds, entry.reward, best))
    return points
