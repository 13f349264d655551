"""Any copy of a catalogue task, brought to the catalogue's columns and class numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

from tacl_peft.data.catalogue.description import PublicTask
from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.errors import InputError, suggest

_UNLABELLED = {"": None, "-1": -1}  # these pass, for the reader of labels to report


def hints_for(public: PublicTask, given: Hints) -> Hints:
    own_kind = given.kind in (None, public.kind)
    return replace(
        given,
        text=given.text or public.text_columns,
        label=given.label or public.label_column,
        kind=given.kind or public.kind,
        metric=given.metric or (public.metric if own_kind else None),
        classes=public.classes if _takes_own_label(public, given) else (),
    )


def conform(table: Table, public: PublicTask, given: Hints) -> Table:
    """Give a copy the catalogue's columns and numbers, but for columns that the user names."""
    if _takes_own_label(public, given):
        found = columns.find(table, [public.label_column])
        label = found[0] if found else columns.label_column(table, Hints(given.text))
        table = _renamed(table, {label: public.label_column})
        if public.labels and not (public.several and given.kind in (None, "multilabel")):
            table = _numbered(_of_one_label(table, public.label_column), public)
    if not given.text:
        texts = _text_columns(table, public, given.label or public.label_column)
        table = _renamed(table, dict(zip(texts, public.text_columns, strict=True)))
        table = _prefixed(table, public)
    return table


def _takes_own_label(public: PublicTask, given: Hints) -> bool:
    return given.label in (None, public.label_column)


def _text_columns(table: Table, public: PublicTask, label: str) -> tuple[str, ...]:
    texts = columns.find(table, public.text_columns) or columns.text_columns(table, (), label)
    if len(texts) != len(public.text_columns):
        raise InputError(
            f"Expected the texts {', '.join(public.text_columns)} in {table.source}, found "
            f"{', '.join(texts)}. Check that it is a copy of this task, or rename its columns."
        )
    return texts


def _renamed(table: Table, names: Mapping[str, str]) -> Table:
    kept = [name for name in table.columns if name in names or name not in names.values()]
    return replace(
        table,
        columns={names.get(name, name): table.columns[name] for name in kept},
        classes={names.get(name, name): classes for name, classes in table.classes.items()},
    )


def _of_one_label(table: Table, label: str) -> Table:
    """Where the cells are lists of labels, keep the rows that have exactly one."""
    cells = table.columns[label]
    if not isinstance(cells[0], list):
        return table
    lone = [cell[0] if isinstance(cell, list) and len(cell) == 1 else None for cell in cells]
    table = replace(table, columns={**table.columns, label: lone})
    return _filtered(table, [cell is not None for cell in lone])


def _numbered(table: Table, public: PublicTask) -> Table:
    label = public.label_column
    cells = [text_of(cell) for cell in table.columns[label]]
    meanings = _meanings(public, table.classes.get(label, ()))
    names = {cell: meanings.get(_key(cell), cell) for cell in dict.fromkeys(cells)}
    numbers = _UNLABELLED | {name: number for number, name in enumerate(public.classes)}
    for name in names.values():
        if name not in numbers and name not in public.dropped:
            raise InputError(
                f"{table.source} has the label {name!r}, which this task does not. "
                + suggest(name, public.classes)
            )
    table = replace(
        table,
        columns={**table.columns, label: [numbers.get(names[cell]) for cell in cells]},
        classes={**table.classes, label: public.classes},
    )
    if dropped := {cell for cell, name in names.items() if name in public.dropped}:
        return _filtered(table, [cell not in dropped for cell in cells])
    return table


def _meanings(public: PublicTask, own_names: Sequence[str]) -> dict[str, str]:
    """Map each cell to the label that it stands for. A file that names its numbers is believed."""
    meanings = {name: name for name in _UNLABELLED}
    for written in map(str, range(len(public.labels))), public.spellings, public.labels:
        meanings |= zip(map(_key, written), public.labels, strict=False)
    return meanings | {
        str(number): meanings.get(_key(name), name) for number, name in enumerate(own_names)
    }


def _key(cell: str) -> str:
    return cell.casefold().removesuffix(".0")


def _filtered(table: Table, kept: Sequence[bool]) -> Table:
    return replace(
        table,
        columns={name: list(compress(cells, kept)) for name, cells in table.columns.items()},
        lines=table.lines and list(compress(table.lines, kept)),
    )


def _prefixed(table: Table, public: PublicTask) -> Table:
    """Put the prefix column before each text. A copy without the column has done so already."""
    if not public.prefix_column or public.prefix_column not in table.columns:
        return table
    prefixes = table.columns[public.prefix_column]
    texts = {
        name: [
            text_of(text) and f"{prefix}: {text}"
            for prefix, text in zip(prefixes, table.columns[name], strict=True)
        ]
        for name in public.text_columns
    }
    return replace(table, columns={**table.columns, **texts})
