"""The training objectives. To add one, write a module here and list it in `OBJECTIVES`."""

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
