"""Each final's learning rate, chosen on the pool, so that no verdict rests on a weak baseline."""

import math
from collections.abc import Sequence
from functools import partial

from tacl_peft.console import log
from tacl_peft.curriculum import Curriculum, brief, spell
from tacl_peft.runs.journal import Journal, TriedRate
from tacl_peft.training.tree import Tree
from tacl_peft.training.tuner import Tuner
from tacl_peft.training.workers import Workers


def choose_rates(
    winner: Curriculum, tree: Tree, workers: Workers, journal: Journal
) -> dict[Curriculum, float]:
    """Choose a rate for the winner and for direct, by two-fold cross-validation of a final."""
    nodes, tuner = {c: tree.node(c) for c in (winner, ())}, workers.tuner
    rates = tuner.settings.final_rates
    if len(rates) == 1 or not tuner.halves:
        return dict.fromkeys(nodes, rates[0])
    known = {(tried.node, tried.rate): tried for tried in journal.of(TriedRate)}
    todo = [(c, rate) for c in nodes for rate in rates if (nodes[c], rate) not in known]
    for entries in workers.spread(partial(_try, tree, tuner), todo):
        journal.append(entries)
        known |= {(tried.node, tried.rate): tried for tried in entries}
    chosen = {}
    for curriculum, node in nodes.items():
        chosen[curriculum] = max((known[node, rate] for rate in rates), key=_merit).rate
        log.info(f"Learning rate for {brief(spell(curriculum))}: {chosen[curriculum]:g}")
    return chosen


def _try(tree: Tree, tuner: Tuner, pairs: Sequence[tuple[Curriculum, float]]) -> list[TriedRate]:
    curricula = [curriculum for curriculum, _ in pairs]
    splits = [(half, tree.seeing(half.visible).weights(curricula)) for half in tuner.halves]
    found = tuner.validate(splits, [tuner.final_tuning(rate) for _, rate in pairs])
    entries = []
    for (curriculum, rate), own in zip(pairs, found, strict=True):
        score, loss = (None, None) if math.isnan(own.loss) else (own.score, own.loss)
        entries.append(TriedRate(tree.node(curriculum), rate, score, loss, own.constant))
    return entries


def _merit(tried: TriedRate) -> tuple[float, ...]:
    if tried.score is None or tried.loss is None:
        return (-math.inf,)
    return not tried.constant, tried.score, -tried.loss
