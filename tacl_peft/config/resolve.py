"""How a config file, flags and `--set` combine into a `Config`, and what is wrong with them."""

from collections.abc import Iterable, Mapping
from functools import cache, reduce
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from tacl_peft.config.schema import (
    FULL_MODE,
    HALVING,
    QUICK,
    QUICK_HALVING,
    CompareConfig,
    Config,
    FixedStage,
    Section,
    TaskConfig,
)
from tacl_peft.errors import InputError, first_line, suggest
from tacl_peft.files import FORMAT, check_format

S = TypeVar("S", bound=Section)

FORMAT_1 = Path(__file__).with_name("format_1.yaml")
# How rows are read, split and kept from leaking, which is the same for every strategy.
DATA_RULES = {"half_pairs": True, "half_leaks": True, "multitask": {"one_split": True}}
_MOST_LEVELS, _MOST_VALUES = 20, 1_000_000


def load_config(
    path: Path | None, *layers: Mapping[str, object], kept: Mapping[str, Any] | None = None
) -> Config:
    """Read the file, under layers of dotted keys. A later layer wins."""
    values = upgraded(read_yaml(path)) if path else {}
    for layer in layers:
        for key, value in layer.items():
            _assign(values, key.split(".", _MOST_LEVELS), value)
    check_format(values.get("format", FORMAT), path or Path("The config"))
    given = checked(Config, values)
    return checked(Config, _merged(defaults_for(given, kept), given.model_dump(exclude_unset=True)))


def defaults_for(config: Config, kept: Mapping[str, Any] | None) -> dict[str, Any]:
    """Give the value of each setting that is left out. A run that resumes has `kept` its own."""
    is_full = config.mode == "full"
    layers = [Config().model_dump(mode="json", exclude={"format", "compare"})]
    if config.format or config.as_published or kept is not None:
        # For a run, this gives the settings that are newer than it their old behaviour.
        old = _format_1()
        layers += [old["any mode"], {} if config.format or kept is not None else DATA_RULES]
        if is_full:
            layers += [
                old["full mode"],
                old["full mode, as published"] if config.as_published else {},
            ]
    else:
        layers += [FULL_MODE if is_full else {}, HALVING if config.strategy == "halving" else {}]
    if config.effort == "quick":
        layers += [
            {"effort": "quick"},
            QUICK,
            QUICK_HALVING if config.strategy == "halving" else {},
        ]
    elif config.effort == "thorough":
        layers.append({"effort": "thorough"})
    return reduce(_merged, [*layers, upgraded(kept or {})], {})


def upgraded(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Drop from stored settings those that no longer exist."""
    return {key: value for key, value in stored.items() if key != "fold_likeness"}


@cache
def _format_1() -> Mapping[str, Any]:
    return read_yaml(FORMAT_1)


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**under, **over}
    for key in under.keys() & over.keys():
        if isinstance(under[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(under[key], over[key])
    return merged


def checked(kind: type[S], values: Mapping[str, object]) -> S:
    """Validate settings, and report all their faults together."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = "\n".join(f"  {_explain(fault)}" for fault in error.errors())
        raise InputError(f"Bad settings:\n{faults}") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = _load(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from error
    except InputError:
        raise
    except (yaml.YAMLError, ValueError) as error:  # such as the date 2024-13-45
        raise InputError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(values, dict | None):
        raise InputError(
            f"{path} is not a config, which has lines such as `depth: 2`. "
            f"If it is your data, try --target {path}."
        )
    return values or {}


def parse_setting(text: str) -> tuple[str, object]:
    """Parse `KEY=VALUE`, with the value in YAML."""
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"Expected --set KEY=VALUE, found {text!r}. Try --set final.seeds=5.")
    try:
        return key.strip(), _load(value, f"--set {key}")
    except yaml.YAMLError as error:
        raise InputError(f"Cannot read the value in --set {text}: {first_line(error)}.") from error


def _load(text: str | bytes, source: str) -> Any:
    """Parse YAML. Its size is counted first, since a few aliases can stand for billions."""
    anchors: dict[str | None, int] = {}
    opened: list[tuple[str | None, int]] = []
    count = 0
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            anchors[event.anchor] = _MOST_VALUES  # inside itself, it would have no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            anchors[anchor] = count - start
        count += anchors.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > _MOST_LEVELS or count > _MOST_VALUES:
            raise InputError(
                f"{source} is past the limits of a config, which are {_MOST_LEVELS} levels and "
                f"{_MOST_VALUES:,} values. Check its brackets and aliases."
            )
    return yaml.safe_load(text)


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, object]:
    """Put nested settings under dotted keys."""
    flat: dict[str, object] = {}
    for key, value in values.items():
        nested = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def setting_keys() -> list[str]:
    keys = flattened(Config().model_dump(exclude={"compare"}))
    return [*keys, *(f"compare.{key}" for key in CompareConfig.model_fields)]


def _assign(values: dict[str, Any], keys: list[str], value: object) -> None:
    key, *rest = keys
    # These sections can also be written as one word, which is then their main key.
    main = {"probe": "name", "target": "task", "test": "task", "unlabelled": "task"}.get(key)
    if main and isinstance(values.get(key), str):
        values[key] = {main: values[key]}
    if key == "probe" and not rest and isinstance(value, str):
        rest = ["name"]
    if rest:
        section = values.get(key)
        values[key] = dict(section) if isinstance(section, dict) else {}
        _assign(values[key], rest, value)
    else:
        values[key] = value


def _explain(fault: Any) -> str:
    key = ".".join(map(str, fault["loc"]))
    if fault["type"] == "missing":
        return f"{key} is missing."
    if fault["type"] != "extra_forbidden":
        return f"{key}: {fault['msg'].removeprefix('Value error, ')}; found {fault['input']!r}."
    if isinstance(fault["input"], dict) and fault["input"]:
        key = next(iter(flattened(fault["input"], f"{key}.")), key)
    known: Iterable[str] = setting_keys()
    if fault["loc"][0] in ("stages", "target", "test", "tasks", "unlabelled"):
        known = (FixedStage if fault["loc"][0] == "stages" else TaskConfig).model_fields
    return f"Unknown setting {key!r}. {suggest(key, known)}"
