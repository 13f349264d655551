"""Greedy best-first search: the paper's Algorithm 1."""

from tacl_peft.curriculum import Curriculum
from tacl_peft.searching.strategies.graph import Graph


class Greedy:
    """Probe every child, move to the best, and repeat to the graph's depth.

    The answer is the best prefix, which may be direct. As published it is the whole path.
    """

    def __init__(self, graph: Graph, as_published: bool = False) -> None:
        self._graph, self._as_published = graph, as_published
        self._rewards: dict[Curriculum, float] = {}
        self._path: Curriculum = ()
        self._unasked = ([] if as_published else [self._path]) + self._children()

    def ask(self, n: int) -> list[Curriculum]:
        asked, self._unasked = self._unasked[:n], self._unasked[n:]
        return asked

    def tell(self, curriculum: Curriculum, reward: float) -> None:
        self._rewards[curriculum] = reward
        if not self._unasked and all(child in self._rewards for child in self._children()):
            self._path = self._best_child()
            self._unasked = self._children()

    def best(self) -> Curriculum:
        path = self._best_child()
        if self._as_published:
            return path
        # Of equal prefixes, the shortest wins.
        return self._best_of([path[:length] for length in range(len(path) + 1)], ())

    def _children(self) -> list[Curriculum]:
        return [(*self._path, stage) for stage in self._graph.next_stages(self._path)]

    def _best_child(self) -> Curriculum:
        return self._best_of(self._children(), self._path)

    def _best_of(self, curricula: list[Curriculum], default: Curriculum) -> Curriculum:
        told = [curriculum for curriculum in curricula if curriculum in self._rewards]
        return max(told, key=self._rewards.__getitem__, default=default)
