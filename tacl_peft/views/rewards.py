"""A trial's reward as people read it: in their metric, or as a gain over direct fine-tuning."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from tacl_peft.curriculum import brief, spell
from tacl_peft.runs.journal import Trial

_PROBE_NAMES = {
    "ridge": "linear probe",
    "score": "short fine-tuning",
    "loss": "short fine-tuning",
    "calibrated": "short fine-tuning",
}
# An error is this, less the reward: a share of variance that is left, or a loss.
_PERFECT = {"ridge": 1.0, "loss": 0.0, "calibrated": 0.0}


@dataclass(frozen=True)
class RewardScale:
    """Turns one probe's rewards into figures, of which higher is better."""

    probe: str
    metric: str
    direct: float | None  # the reward of direct fine-tuning, if that was tried

    @classmethod
    def of(cls, probe: str, metric: str, trials: Sequence[Trial]) -> Self:
        direct = (trial.reward for trial in trials if trial.probe == probe and not trial.stages)
        return cls(probe, metric, next(direct, None))

    @property
    def name(self) -> str:
        return _PROBE_NAMES.get(self.probe, self.probe)

    @property
    def is_relative(self) -> bool:
        return self.probe in _PERFECT and self.direct not in (None, _PERFECT[self.probe])

    @property
    def unit(self) -> str:
        if self.is_relative:
            return "% less error than direct"
        return self.metric if self.probe == "score" else f"reward of the probe {self.probe}"

    def value(self, reward: float) -> float:
        if self.is_relative and self.direct is not None:
            return 100 * (reward - self.direct) / (_PERFECT[self.probe] - self.direct)
        return 100 * reward if self.probe == "score" else reward

    def figure(self, reward: float | None) -> str:
        """Write a reward for a table, whose heading gives the `unit`."""
        if reward is None:
            return "failed"
        if self.is_relative:
            return f"{self.value(reward):+.1f}%"
        return f"{self.value(reward):.1f}" if self.probe == "score" else f"{reward:.4f}"

    def words(self, reward: float | None) -> str:
        if reward is None:
            return "failed"
        if not self.is_relative:
            return f"{self.metric if self.probe == 'score' else self.probe} {self.figure(reward)}"
        if not (gain := round(self.value(reward), 1)):
            return "as direct"
        return f"{abs(gain)}% {'less' if gain > 0 else 'more'} error than direct"


def trial_words(trial: Trial, scale: RewardScale, steps: bool = False) -> str:
    words = f"{brief(spell(trial.stages, steps))}: {scale.words(trial.reward)} ({scale.name})"
    is_constant = trial.constant and trial.reward is not None
    return f"{words}, but constant: one answer for every row" if is_constant else words
