"""Monte Carlo tree search: the paper's Algorithm 2, and the form of it that we run by default."""

import math
from collections import deque
from dataclasses import dataclass, field
from random import Random

from tacl_peft.curriculum import Curriculum, Stage
from tacl_peft.searching.protocols import Graph


@dataclass(eq=False)
class _Node:
    curriculum: Curriculum
    untried: list[Stage]
    children: list["_Node"] = field(default_factory=list)
    visits: int = 0  # N, with the trials that are still out
    rewarded: int = 0
    total: float = 0.0  # Q


class _Tree:
    """One search tree. With no `widening` and not `scaled`, it is the printed function MCTS."""

    def __init__(
        self,
        graph: Graph,
        start: Curriculum,
        random: Random,
        exploration: float,
        rollout: float,
        widening: float | None,
        scaled: bool,
    ) -> None:
        self._graph, self._random, self._exploration = graph, random, exploration
        self._rollout, self._widening, self._scaled = rollout, widening, scaled
        self._low, self._high = math.inf, -math.inf
        self._out: dict[Curriculum, deque[list[_Node]]] = {}
        self.root = self._new_node(start)

    def next_trial(self) -> Curriculum:
        path = self._tree_policy()
        for node in path:
            node.visits += 1
        trial = self._simulate(path[-1].curriculum)
        self._out.setdefault(trial, deque()).append(path)
        return trial

    def backup(self, trial: Curriculum, reward: float) -> None:
        path = self._out[trial].popleft()
        if math.isfinite(reward):
            self._low, self._high = min(self._low, reward), max(self._high, reward)
            for node in path:
                node.rewarded += 1
                node.total += reward

    def best_child(self, node: _Node) -> _Node | None:
        return max(
            (child for child in node.children if child.rewarded), key=self.mean, default=None
        )

    def mean(self, node: _Node) -> float:
        """Average a node's rewards. A trial that failed, or is still out, counts as the worst."""
        return (node.total + (node.visits - node.rewarded) * self._low) / node.visits

    def _new_node(self, curriculum: Curriculum) -> _Node:
        stages = self._graph.next_stages(curriculum)
        return _Node(curriculum, self._random.sample(stages, len(stages)))

    def _tree_policy(self) -> list[_Node]:
        path = [node := self.root]
        while node.children or node.untried:
            if node.untried and self._may_widen(node):
                node.children.append(self._new_node((*node.curriculum, node.untried.pop())))
                return [*path, node.children[-1]]
            scores = [self._ucb1(node, child) for child in node.children]
            path.append(node := node.children[scores.index(max(scores))])
        return path

    def _may_widen(self, node: _Node) -> bool:
        """Limit a node's children, or with more sources than trials no search leaves depth 1."""
        return self._widening is None or len(node.children) <= self._widening * node.visits**0.5

    def _ucb1(self, parent: _Node, child: _Node) -> float:
        """Rate a child by the paper's equation 5. On raw scores that would be round-robin."""
        value = 0.0
        if self._low < self._high:
            value = self.mean(child)
            if self._scaled:
                value = (value - self._low) / (self._high - self._low)
        return value + self._exploration * math.sqrt(2 * math.log(parent.visits) / child.visits)

    def _simulate(self, start: Curriculum) -> Curriculum:
        rest = self._graph.random_path(start, self._random)
        return start + tuple(stage.as_rollout(self._rollout) for stage in rest)


class Mcts:
    """One tree, with scaled rewards and progressive widening. Direct is the first of `trials`."""

    def __init__(
        self,
        graph: Graph,
        seed: int,
        trials: int,
        exploration: float,
        rollout: float,
        widening: float,
    ) -> None:
        self._tree = _Tree(graph, (), Random(seed), exploration, rollout, widening, scaled=True)
        self._trials, self._asked, self._direct = trials, 0, -math.inf

    def ask(self, n: int) -> list[Curriculum]:
        numbers = range(self._asked, min(self._asked + n, self._trials))
        self._asked += len(numbers)
        return [self._tree.next_trial() if number else () for number in numbers]

    def tell(self, curriculum: Curriculum, reward: float) -> None:
        if curriculum:
            self._tree.backup(curriculum, reward)
        else:
            self._direct = reward

    def best(self) -> Curriculum:
        node = self._tree.root
        while child := self._tree.best_child(node):
            node = child
        # The margin keeps the rounding of a mean from beating an equal direct.
        wins = node.curriculum and self._tree.mean(node) > self._direct + 1e-12
        return node.curriculum if wins else ()


class PublishedMcts:
    """Search for `trials`, commit to the root's best child, and search again from it."""

    def __init__(
        self, graph: Graph, seed: int, trials: int, exploration: float, rollout: float
    ) -> None:
        random = Random(seed)
        self._plant = lambda start: _Tree(graph, start, random, exploration, rollout, None, False)
        self._tree, self._trials = self._plant(()), trials

    def ask(self, n: int) -> list[Curriculum]:
        root = self._tree.root
        return [self._tree.next_trial()] if root.children or root.untried else []

    def tell(self, curriculum: Curriculum, reward: float) -> None:
        self._tree.backup(curriculum, reward)
        if self._tree.root.visits == self._trials:
            self._tree = self._plant(self.best())

    def best(self) -> Curriculum:
        root = self._tree.root
        # Where every trial failed, any child is as good as another.
        return (self._tree.best_child(root) or next(iter(root.children), root)).curriculum
