"""Results on stdout."""

import json
import os
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any, TypeVar

import click

from tacl_peft.console import printable

T = TypeVar("T")


def say(text: str, err: bool = False) -> None:
    """Print a text. Whatever of the user's own it holds cannot steer the terminal."""
    click.echo(printable(text), err=err)


def answer(found: T, as_json: bool, describe: Callable[[T], str]) -> None:
    """Print a record, or a list of them, as JSON or in words."""
    say(json.dumps(found, indent=2, default=_values) if as_json else describe(found))


def answer_once(found: T, as_json: bool, describe: Callable[[T], str]) -> None:
    """Print the result of a run that several processes may share, from the first alone."""
    if os.environ.get("RANK", "0") == "0":
        answer(found, as_json, describe)


def _values(found: Any) -> object:
    return vars(found) if is_dataclass(found) else str(found)
