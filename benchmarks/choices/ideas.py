"""Two published ideas that the search does not use, on the tuning targets of `record.py`.

    python -m benchmarks.choices.ideas

Each gives a start, from which the target is fine-tuned as in a final, at the default rate.
"""

from dataclasses import replace

import numpy as np
import torch

from benchmarks.choices.record import MODEL, SHORT, SOURCES, TARGETS, curricula, key, read_table
from benchmarks.common import cells
from benchmarks.common.bench import bench
from benchmarks.common.rivals import rows_of
from tacl_peft.curriculum import Stage
from tacl_peft.data.samplers import shuffled_batches
from tacl_peft.engine.job import joint_job

SEEDS, ROUNDS, UNLABELLED = 3, 4, 2048


def searched(space, target):
    """The recorded curriculum that the thorough probe liked best."""
    table = read_table()
    best = max(curricula()[1:], key=lambda c: table[target, key(c)].get("calibrated, 4 folds", -99))
    return space.tree.weights([best])[0]


def fused(space):
    """ColD Fusion: each round trains every source from the last round's mean adapter."""
    mean = space.engine.backend.root(0)
    for done in range(ROUNDS):
        jobs = [space.tree.stages.job((Stage((name,), SHORT),) * (done + 1)) for name in SOURCES]
        adapters = list(space.engine.train([replace(job, start=mean) for job in jobs]))
        mean = {name: torch.stack([adapter[name] for adapter in adapters]).mean(0) for name in mean}
    return mean


def self_trained(space, start, texts):
    """One round of STraTA's self-training: a final labels `texts`, and a stage learns them."""
    engine, config = space.engine, space.config
    teacher = list(engine.train([space.final_job(start, config.rate, 0)]))
    (logits,) = engine.predict(teacher, engine.base.tokenize(texts))
    rows = engine.base.tokenize(texts, logits.argmax(1))
    job = joint_job([(rows, space.task.kind)], config.rate, 0)
    batches = shuffled_batches(len(rows), config.batch_size, len(rows) // config.batch_size, 0)
    return next(engine.train([replace(job, start=start, batches=batches)]))


def tested(space, start):
    engine, task, test = space.engine, space.task, space.part.test
    jobs = [space.final_job(start, space.config.rate, seed) for seed in range(SEEDS)]
    logits = engine.predict(list(engine.train(jobs)), engine.base.tokenize(test.texts))
    return cells.scored(task, test.labels, np.argmax(logits, axis=2))


def try_ideas(space, target):
    pool = set(space.part.pool.texts)
    _, more, _ = rows_of(f"{space.task.name}@{len(pool) + UNLABELLED}")
    texts = [row for row in more.texts if row not in pool][:UNLABELLED]
    starts = {"direct": {}, "curriculum": searched(space, target), "fusion": fused(space)}
    for name in "direct", "curriculum":
        starts[f"{name}, self-trained"] = self_trained(space, starts[name], texts)
    return {name: tested(space, start) for name, start in starts.items()}


def main():
    for target in TARGETS:
        if not (path := cells.RESULTS / f"ideas/{target}.json").exists():
            flags = {"target": target, "tasks": SOURCES, "model": MODEL}
            with bench(flags, cells.PLAIN | cells.SETTINGS | {"pooling": "mean"}) as space:
                found = try_ideas(space, target)
            cells.save(path, {"model": MODEL, "target": target, "starts": found})


if __name__ == "__main__":
    main()
