"""Tuning the candidates and choosing one on the pool, and then their finals on the test rows."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from operator import sub
from pathlib import Path
from statistics import pstdev

import numpy as np

from tacl_peft.console import log
from tacl_peft.data.task import Rows
from tacl_peft.engine.job import Job, Trained
from tacl_peft.errors import TaclError
from tacl_peft.experiment.candidates import Candidate
from tacl_peft.runs.journal import Final, HeldOut
from tacl_peft.runs.predictions import Reliability
from tacl_peft.runs.result import Calibration
from tacl_peft.store import is_intact
from tacl_peft.training.fold import Fold
from tacl_peft.training.run import Run
from tacl_peft.training.scoring import calibrated, fit_calibration, folded_in

_LEAST_GAIN = 1e-3  # in the loss; where two models are both right, its noise is next to nothing
# Half a pool flatters a frozen head: fine-tuning on the whole has beaten one whose loss on the
# halves was lower by nearly this share. See docs/evidence.md.
_FROZEN_HANDICAP = 0.25


@dataclass(frozen=True)
class Tuned:
    """A candidate with its learning rate and its calibration."""

    candidate: Candidate
    rate: float
    calibration: Calibration
    held_out: HeldOut | None = None  # what chose those, unless the pool is too small to split


def tune(
    run: Run, fold: Fold, candidates: Sequence[Candidate], rates: Sequence[float]
) -> dict[str, Tuned]:
    """Train each candidate on half of the pool and predict the other half, both ways.

    Those predictions choose its rate and its calibration, and serve `choose`.
    """
    if not fold.halves:
        return {c.name: Tuned(c, rates[0] * c.fine_tunes, Calibration()) for c in candidates}

    def work(some: Sequence[tuple[Candidate, float]]) -> list[HeldOut]:
        seed = fold.config.seed
        logits = fold.held_out(fold.halves, lambda h: [c.job(fold, h, r, seed) for c, r in some])
        return [_held_out(fold, *option, x) for option, x in zip(some, logits, strict=True)]

    options = {
        (fold.number, candidate.model_id(fold), rate): (candidate, rate)
        for candidate in candidates
        for rate in (rates if candidate.fine_tunes else [0.0])
    }
    entries, tuned = run.once(HeldOut, options, work, fold.cohort_size()), {}
    for candidate in candidates:
        best = max((e for e in entries if e.model == candidate.model_id(fold)), key=_merit)
        tuned[candidate.name] = Tuned(candidate, best.rate, best.calibration, best)
        if len(rates) > 1 and candidate.fine_tunes:
            log.debug(f"Learning rate for {candidate.name}: {best.rate:g}")
    return tuned


def _held_out(fold: Fold, candidate: Candidate, rate: float, logits: np.ndarray) -> HeldOut:
    validation, labels = fold.measure(fold.halves, logits), fold.held_labels(fold.halves)
    is_alive, calibration = not math.isnan(validation.loss), Calibration()
    if fold.config.final.calibrate or fold.task.kind.several:
        calibration = fit_calibration(fold.task, logits, labels)
    unit = 1.0 if fold.task.kind.classes else float(labels.var()) or 1.0
    return HeldOut(
        candidate.model_id(fold),
        rate,
        score=validation.score if is_alive else None,
        loss=validation.calibrated / unit if is_alive else None,
        draws=tuple(round(draw / unit, 6) for draw in validation.calibrated_draws),
        constant=validation.constant,
        calibration=calibration,
        fold=fold.number,
    )


def _merit(entry: HeldOut) -> tuple[float, ...]:
    if entry.score is None or entry.loss is None:
        return (-math.inf,)
    return not entry.constant, entry.score, -entry.loss


def choose(held_out: dict[str, HeldOut | None]) -> str:
    """Name the first, and so the simplest, candidate that is not clearly behind a later one."""
    entries = list(held_out.values())
    simplest = next(
        name
        for place, name in enumerate(held_out)
        if not any(_is_clearly_behind(entries[place], other) for other in entries[place + 1 :])
    )
    # Only direct gets this allowance: a curriculum brings other data, so it needs a plain win.
    is_outgrown = _is_clearly_behind(held_out["frozen"], held_out.get("direct"), _FROZEN_HANDICAP)
    return "direct" if simplest == "frozen" and is_outgrown else simplest


def student_wins(teacher: HeldOut | None, student: HeldOut | None) -> bool:
    """Say whether the self-trained model ships. It mostly helps, so it does unless shown not to."""
    return not _is_clearly_behind(student, teacher)


def _is_clearly_behind(one: HeldOut | None, other: HeldOut | None, handicap: float = 0.0) -> bool:
    """Say whether `one` has a higher loss, by more than the standard error of the difference.

    On a few hundred rows, the loss tells models apart where a count of right answers cannot.
    """
    if one is None or other is None or other.loss is None:
        return False
    if one.loss is None:
        return True
    noise = pstdev(map(sub, one.draws, other.draws))
    return (1 + handicap) * one.loss - other.loss > max(_LEAST_GAIN, noise)


@dataclass(frozen=True, eq=False)
class FinalPlan:
    """One model to train on all the rows of a fold, and then to test."""

    fold: Fold
    tuned: Tuned
    seed: int
    test: Rows
    path: Path | None = None  # for its weights, if the run keeps them

    @property
    def facts(self) -> tuple[str, int, float, float, int]:
        """The first fields of its `Final`."""
        model, calibration = self.tuned.candidate.model_id(self.fold), self.tuned.calibration
        return model, len(self.fold.pool), self.tuned.rate, calibration.temperature, self.seed

    @property
    def key(self) -> Hashable:
        return self.fold.number, *self.facts

    def job(self) -> Job | Trained:
        fold, seed = self.fold, 1000 * self.fold.config.seed + self.seed
        return self.tuned.candidate.job(fold, fold.first_rows(), self.tuned.rate, seed)


def train_finals(run: Run, plans: Sequence[FinalPlan]) -> list[Final]:
    """Train and test the finals that the run lacks. They are on one base, and train together."""

    def work(some: Sequence[FinalPlan]) -> list[Final]:
        names = dict.fromkeys(plan.tuned.candidate.name for plan in some)
        log.debug(f"Finals: {', '.join(names)}; {len(some)} to train.")
        trained = some[0].fold.train([plan.job() for plan in some], "Finals")
        return [_test(run, plan, weights) for plan, weights in zip(some, trained, strict=True)]

    by_key = {plan.key: plan for plan in plans}
    kept = {key: plan.path for key, plan in by_key.items() if plan.path}
    lost = run.processes.from_first(lambda: [key for key in kept if not is_intact(kept[key])])
    entries = run.once(Final, by_key, work, plans[0].fold.cohort_size(), redo=lost)
    finals = dict(zip(by_key, entries, strict=True))
    return [finals[plan.key] for plan in plans]


def _test(run: Run, plan: FinalPlan, weights: Trained) -> Final:
    """Predict the test rows. This is the only place where a candidate meets them."""
    fold, test, calibration = plan.fold, plan.test, plan.tuned.calibration
    engine, kind = fold.engine(), test.kind
    # With no test rows, one of the pool's shows whether the logits are finite.
    examples = engine.base.uncut.tokenize(test.texts or fold.pool.texts[:1])
    if weights is None or not np.isfinite(logits := engine.predict([weights], examples)[0]).all():
        raise TaclError(
            f"Training diverged on the {plan.tuned.candidate.name} model, so there is no verdict. "
            "Try again with --force and a lower rate, as in --set rate=1e-4."
        )
    if plan.path:
        run.save(plan.path, folded_in(weights, calibration))
    logits, scored = logits[: len(test)].astype(float), fold.task.in_scope(test)
    calibrated_logits = calibrated(logits, calibration)
    shares = kind.probabilities(calibrated_logits)
    return Final(
        *plan.facts,
        predictions=kind.decide(calibrated_logits).tolist(),
        confidence=[] if shares is None else shares.max(1).round(7).tolist(),
        reliability=[
            Reliability.of(*kind.claims(logits[scored] / temperature, test.labels[scored]))
            for temperature in (1, calibration.temperature)
        ],
        fold=fold.number,
    )
