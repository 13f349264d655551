"""All that a program can have been written against, as one line for each fact."""

import inspect
from dataclasses import is_dataclass
from typing import get_args, get_type_hints

import click

import tacl_peft
from tacl_peft.cli.main import main


def surface():
    lines = [f"task {task.name}" for task in tacl_peft.tasks()]
    for name in tacl_peft.__all__:
        lines += [name, *_of_object(name, getattr(tacl_peft, name))]
    return [*lines, *_of_command("tacl-peft", main)]


def _of_object(path, thing):
    if inspect.isfunction(thing) or is_dataclass(thing):
        yield from _of_signature(path, thing)
    if not inspect.isclass(thing):
        return
    yield from (f"{path} is a {base.__name__}" for base in thing.__bases__ if base is not object)
    for name, member in vars(thing).items():
        if isinstance(member, property):
            yield f"{path}.{name}"
        elif inspect.isfunction(member) and (name == "__call__" or not name.startswith("_")):
            yield from _of_signature(f"{path}.{name}", member)
    if is_dataclass(thing):
        # A nested record goes by its path, since the name of its class is not public.
        for name, hint in get_type_hints(thing).items():
            yield f"{path}.{name}"
            for record in _private_records(hint):
                yield from _of_object(f"{path}.{name}", record)


def _private_records(hint):
    if is_dataclass(hint) and hint.__name__ not in tacl_peft.__all__:
        yield hint
    for inner in get_args(hint):
        yield from _private_records(inner)


def _of_signature(path, function):
    parameters = inspect.signature(function).parameters.values()
    yield f"{path} needs ({', '.join(p.name for p in parameters if p.default is p.empty)})"
    for place, parameter in enumerate(parameters):
        default = "" if parameter.default is parameter.empty else f"={parameter.default!r}"
        way = "by keyword" if parameter.kind is parameter.KEYWORD_ONLY else f"at {place}"
        yield f"{path} takes {parameter.name}{default} {way}"


def _of_command(path, command):
    needed = [p.opts[-1] for p in command.params if p.required]
    yield f"{path} needs ({', '.join(needed)})"
    for place, argument in enumerate(p for p in command.params if isinstance(p, click.Argument)):
        yield f"{path} takes {argument.name} at {place}"
    for option in (p for p in command.params if isinstance(p, click.Option)):
        values = [""] if option.is_flag else getattr(option.type, "choices", ["VALUE"])
        for flag in option.opts + option.secondary_opts:
            yield from (f"{path} {flag} {value}".rstrip() for value in values)
            if option.multiple:
                yield f"{path} {flag} repeats"
    for name, below in getattr(command, "commands", {}).items():
        yield from _of_command(f"{path} {name}", below)
