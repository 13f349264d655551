"""What a job can learn. A new loss is a module here, and its name in this table."""

from collections.abc import Callable, Sequence
from types import MappingProxyType

from tacl_peft.engine.job import Job
from tacl_peft.engine.objectives.masked import MaskedLM
from tacl_peft.engine.objectives.names import NameMatching
from tacl_peft.engine.objectives.supervised import start_supervised
from tacl_peft.engine.protocols import Objective, Resources

OBJECTIVES = MappingProxyType[str, Callable[[Sequence[Job], Resources], Objective]](
    {"supervised": start_supervised, "masked": MaskedLM, "names": NameMatching}
)
