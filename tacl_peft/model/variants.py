"""The multi-task paper's variants, and what differs among them."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Literal, TypeAlias

VariantName: TypeAlias = Literal[
    "heads", "naive", "baseline", "id", "task-embedding", "task-attention", "pcgrad", "ensemble"
]


@dataclass(frozen=True)
class Variant:
    shared_head: bool = True  # one softmax over all tasks' labels, which reads the task's number
    texts_apart: bool = False
    task_id: bool = False
    task_embedding: bool = False
    task_attention: bool = False
    surgery: bool = False


VARIANTS = MappingProxyType[str, Variant](
    {
        "heads": Variant(shared_head=False),
        "naive": Variant(texts_apart=True),
        "baseline": Variant(),
        "id": Variant(task_id=True),
        "task-embedding": Variant(task_embedding=True),
        "task-attention": Variant(task_attention=True),
        "pcgrad": Variant(surgery=True),
        "ensemble": Variant(task_id=True, task_embedding=True, task_attention=True, surgery=True),
    }
)
