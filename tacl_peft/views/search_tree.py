"""The search tree, from a run's journal. A node is a path of task names, at any length."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from tacl_peft.curriculum import brief, spell
from tacl_peft.runs.journal import Entry, Trial, Work

_BEST_PATHS = 3


@dataclass(eq=False)
class Branch:
    path: tuple[str, ...] = ()  # a rollout's stages are in brackets
    steps: int | None = None  # the longest that was tried, which the rewards are for
    rewards: dict[str, float | None] = field(default_factory=dict)  # by probe; None if it failed
    constant: bool = False
    children: list["Branch"] = field(default_factory=list)  # the best first
    place: int | None = None  # that of the best path that ends here
    on_path: int | None = None  # the least such place, here or below

    @property
    def name(self) -> str:
        return brief(self.path[-1]) if self.path else "direct"

    def walk(self) -> Iterator["Branch"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class SourceGain:
    """A first stage's reward, less that of direct fine-tuning."""

    name: str
    gain: float
    steps: int | None


class SearchTree:
    """The trials on the whole pool. `winner` is None while the run goes on."""

    def __init__(self, journal: Sequence[Entry], winner: Sequence[str] | None) -> None:
        trials = [e for e in journal if isinstance(e, Trial) and e.fold is None]
        self.trials = len(trials)
        # A thorough probe comes after the one that screens.
        self.probes = list(dict.fromkeys(trial.probe for trial in trials))[::-1]
        self.root = Branch()
        self._nodes = {self.root.path: self.root}
        for trial in trials:
            self._add(trial)
        best = [] if winner is None else [self._node(tuple(winner))]
        tried = [b for b in self._nodes.values() if self._merit(b) > self._merit(Branch())]
        best += [b for b in sorted(tried, key=self._merit, reverse=True) if b not in best[:1]]
        self.best = best[:_BEST_PATHS]
        for place, branch in reversed(list(enumerate(self.best, 1))):
            branch.place = place
            for depth in range(len(branch.path) + 1):
                self._nodes[branch.path[:depth]].on_path = place
        for branch in self._nodes.values():
            branch.children.sort(key=self._standing, reverse=True)

    def __len__(self) -> int:
        return len(self._nodes)

    def source_gains(self) -> list[SourceGain]:
        """Rank the first stages, by the probe that all got. In MCTS, by the trials through each."""
        probe = self.probes[-1] if self.probes else ""
        gains, direct = [], self.root.rewards.get(probe) or 0.0
        for child in self.root.children:
            through = [child] if probe in child.rewards else child.walk()
            if rewards := [r for b in through if (r := b.rewards.get(probe)) is not None]:
                gains.append(SourceGain(child.name, fmean(rewards) - direct, child.steps))
        return sorted(gains, key=lambda source: -source.gain)

    def _add(self, trial: Trial) -> None:
        branch, is_longest = self.root, True
        for stage in trial.stages:
            branch = self._node((*branch.path, spell((stage,))))
            is_longest = (stage.steps or 0) >= (branch.steps or 0)
            branch.steps = stage.steps if is_longest else branch.steps
        if is_longest:
            branch.rewards[trial.probe], branch.constant = trial.reward, trial.constant

    def _node(self, path: tuple[str, ...]) -> Branch:
        if path not in self._nodes:
            self._nodes[path] = Branch(path)
            self._node(path[:-1]).children.append(self._nodes[path])
        return self._nodes[path]

    def _merit(self, branch: Branch) -> tuple[float, ...]:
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
