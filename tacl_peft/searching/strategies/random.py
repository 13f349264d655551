"""The paper's baseline: one random path, with no selection."""

from random import Random

from tacl_peft.curriculum import Curriculum
from tacl_peft.searching.strategies.graph import Graph


class RandomPath:
    def __init__(self, graph: Graph, seed: int) -> None:
        self._path = graph.random_path((), Random(seed))

    def ask(self, n: int) -> list[Curriculum]:
        return []

    def tell(self, curriculum: Curriculum, reward: float) -> None:
        """Ignore the reward, since none changes the path."""

    def best(self) -> Curriculum:
        return self._path
