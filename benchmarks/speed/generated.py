"""A stand-in for the default search that needs no network: random weights and generated rows.

The sources have the shapes of the default group's: as many classes, and texts about as long.
"""

import numpy as np
import torch
import transformers

from tacl_peft.commands.demo import write_rows

WORDS = np.array([f"w{number}" for number in range(30_000)])
CLASS_WORDS = 20  # that mark each class

# Rows, classes, and the mean words of each text.
TARGET = 400, 8, (14,)
SOURCES = {
    "mnli": (32_768, 3, (25, 12)),
    "snli": (32_768, 3, (15, 9)),
    "qnli": (32_768, 2, (12, 35)),
    "rte": (2_490, 2, (55, 11)),
    "boolq": (9_427, 2, (10, 120)),
    "paws": (32_768, 2, (26, 26)),
    "cola": (8_551, 2, (9,)),
    "sst2": (32_768, 2, (11,)),
    "cr": (3_012, 2, (21,)),
    "subj": (8_000, 2, (28,)),
    "trec": (5_452, 6, (11,)),
    "scicite": (8_194, 3, (55,)),
    "banking77": (10_003, 77, (14,)),
    "clinc": (15_000, 150, (9,)),
}


def write_base(folder, **size):
    """Save a random BERT-base, or a BERT of another `size`."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS.tolist()]
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**size)).save_pretrained(folder)
    transformers.BertTokenizer(vocab={w: n for n, w in enumerate(vocabulary)}).save_pretrained(
        folder
    )
    return folder


def write_task(path, rows, classes, lengths):
    """Write a task in which a fifth of a text's words mark its class."""
    random, columns = np.random.default_rng(list(path.stem.encode())), []
    labels = np.arange(rows) % classes
    for mean in lengths:
        counts = random.lognormal(np.log(mean) - 0.125, 0.5, rows).clip(3, 200).astype(int)
        marks = CLASS_WORDS * labels.repeat(counts) + random.integers(CLASS_WORDS, size=sum(counts))
        others = random.integers(len(WORDS), size=len(marks))
        words = WORDS[np.where(random.random(len(marks)) < 0.2, marks, others)]
        columns.append([" ".join(text) for text in np.split(words, counts.cumsum()[:-1])])
    header = ["text"] if len(lengths) == 1 else ["text_a", "text_b"]
    names = [f"class {label}" for label in labels]
    return write_rows(path, zip(*columns, names, strict=True), [*header, "label"])


def write_search(folder, **size):
    """Write a base, a target and the sources, and give them as the keywords of `search`."""
    return {
        "model": write_base(folder / "base", **size),
        "target": write_task(folder / "target.csv", *TARGET),
        "tasks": [write_task(folder / f"{name}.csv", *shape) for name, shape in SOURCES.items()],
    }
