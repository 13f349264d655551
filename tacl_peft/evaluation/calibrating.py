"""Each final's temperature and thresholds, chosen on the pool before it meets a test row."""

from collections.abc import Mapping, Sequence

from tacl_peft.curriculum import Curriculum
from tacl_peft.runs.journal import Calibrated, Journal
from tacl_peft.runs.result import Calibration
from tacl_peft.training.tree import Tree
from tacl_peft.training.workers import Workers


def calibrate(
    rates: Mapping[Curriculum, float], tree: Tree, workers: Workers, journal: Journal
) -> dict[Curriculum, Calibration]:
    """Train each final on half of the pool, and calibrate it on the other half, both ways."""
    tuner, nodes = workers.tuner, {curriculum: tree.node(curriculum) for curriculum in rates}
    share = tuner.settings.final.share

    def known() -> dict[str | None, Calibration]:
        return {own.node: own.calibration for own in journal.of(Calibrated) if own.share == share}

    def work(curricula: Sequence[Curriculum]) -> list[Calibrated]:
        splits = [(half, tree.seeing(half.visible).weights(curricula)) for half in tuner.halves]
        found = tuner.calibrations(splits, [tuner.final_tuning(rates[own]) for own in curricula])
        return [Calibrated(nodes[c], own, share) for c, own in zip(curricula, found, strict=True)]

    for entries in workers.spread(work, [own for own in rates if nodes[own] not in known()]):
        journal.append(entries)
    return {curriculum: known()[node] for curriculum, node in nodes.items()}
