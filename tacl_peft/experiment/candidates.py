"""The models that a run may ship. A new one is a class here, and its place in `candidates_for`."""

from typing import TYPE_CHECKING, Protocol

from tacl_peft.curriculum import Curriculum

if TYPE_CHECKING:  # so that `--help` loads no torch
    from tacl_peft.engine.job import Job, Trained
    from tacl_peft.training.fold import Fold, Split


class Candidate(Protocol):
    name: str
    fine_tunes: bool  # if not, it takes no learning rate and one seed

    def model_id(self, fold: "Fold") -> str:
        """Name the model in the journal and on disk. Equal ids are trained once."""
        return self.name

    def job(self, fold: "Fold", split: "Split", rate: float, seed: int) -> "Job | Trained":
        """Give the job that trains it on the split's rows, or its weights if none is needed."""


class Frozen(Candidate):
    """The base as it is, with a head that is fitted to its features."""

    name, fine_tunes = "frozen", False

    def job(self, fold: "Fold", split: "Split", rate: float, seed: int) -> "Trained":
        return fold.fit_head(None, {}, split.train)


class Direct(Candidate):
    """The base, fine-tuned on the target."""

    name, fine_tunes = "direct", True

    def job(self, fold: "Fold", split: "Split", rate: float, seed: int) -> "Job":
        return fold.final_job({}, split, rate, seed)


class AfterCurriculum(Candidate):
    """A curriculum's node, fine-tuned on the target."""

    name, fine_tunes = "curriculum", True

    def __init__(self, stages: Curriculum) -> None:
        self._stages = stages

    def model_id(self, fold: "Fold") -> str:
        return fold.tree.node(self._stages) or Direct.name

    def job(self, fold: "Fold", split: "Split", rate: float, seed: int) -> "Job | None":
        node = fold.node_weights(self._stages, split)
        return None if node is None else fold.final_job(node, split, rate, seed)


def candidates_for(winner: Curriculum) -> list[Candidate]:
    """List all the candidates, the simplest first."""
    return [Frozen(), Direct(), AfterCurriculum(winner)]


CANDIDATES = tuple(candidate.name for candidate in candidates_for(()))
