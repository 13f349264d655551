"""`tasks --check`: whether each entry of the catalogue loads."""

from dataclasses import replace

from tacl_peft.config import TaskConfig
from tacl_peft.console import progress
from tacl_peft.data.catalogue.public_tasks import Listing, listing
from tacl_peft.data.loading import Origin
from tacl_peft.data.reading.labelled import read_task, read_test
from tacl_peft.data.spec import PUBLIC, Parser
from tacl_peft.errors import InputError, first_line

_ROWS = 200


def checked_listing() -> list[Listing]:
    return list(map(_checked, progress(listing(), "Checking", "task")))


def _checked(line: Listing) -> Listing:
    """Read some rows of each split, from where a run would take them."""
    try:
        spec = Parser().parse_one(TaskConfig(task=PUBLIC + line.name))
        origin = Origin(spec, {})
        task, _ = read_task(spec.name, origin.train().sample(_ROWS), origin.hints)
        if validation := origin.validation():
            read_test(task, validation.sample(_ROWS), origin.hints)
    except InputError as error:
        return replace(line, fault=first_line(error))
    return replace(line, loaded_from="a local copy" if spec.copy else line.repository)
