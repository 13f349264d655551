"""Convert any copy of a public task to the catalogue's column names and class ids."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

from tacl_peft.data.catalogue.description import PublicTask
from tacl_peft.data.reading import columns
from tacl_peft.data.reading.columns import Hints
from tacl_peft.data.reading.table import Table, text_of
from tacl_peft.errors import InputError, suggest

_UNLABELLED = {"": None, "-1": -1}  # passed through, for `read_task` to report


def hints_for(public: PublicTask, hints: Hints) -> Hints:
    """Fill the hints that the user left unset with the catalogue's values."""
    is_default_kind = hints.kind in (None, public.kind)
    return replace(
        hints,
        text=hints.text or public.text_columns,
        label=hints.label or public.label_column,
        kind=hints.kind or public.kind,
        metric=hints.metric or (public.metric if is_default_kind else None),
        classes=public.classes if _uses_default_label(public, hints) else (),
    )


def conform(table: Table, public: PublicTask, hints: Hints) -> Table:
    """Rename columns and encode labels as the catalogue does, except those named in `hints`."""
    if _uses_default_label(public, hints):
        matches = columns.find(table, [public.label_column])
        label = matches[0] if matches else columns.label_column(table, Hints(hints.text))
        table = _rename_columns(table, {label: public.label_column})
        if public.labels and not (public.several and hints.kind in (None, "multilabel")):
            table = _encode_labels(_keep_single_label_rows(table, public.label_column), public)
    if not hints.text:
        texts = _text_columns(table, public, hints.label or public.label_column)
        table = _rename_columns(table, dict(zip(texts, public.text_columns, strict=True)))
        table = _add_prefix(table, public)
    return table


def _uses_default_label(public: PublicTask, hints: Hints) -> bool:
    return hints.label in (None, public.label_column)


def _text_columns(table: Table, public: PublicTask, label: str) -> tuple[str, ...]:
    texts = columns.find(table, public.text_columns) or columns.text_columns(table, (), label)
    if len(texts) != len(public.text_columns):
        raise InputError(
            f"Expected the texts {', '.join(public.text_columns)} in {table.source}, found "
            f"{', '.join(texts)}. Check that it is a copy of this task, or rename its columns."
        )
    return texts


def _rename_columns(table: Table, names: Mapping[str, str]) -> Table:
    kept = [name for name in table.columns if name in names or name not in names.values()]
    return replace(
        table,
        columns={names.get(name, name): table.columns[name] for name in kept},
        classes={names.get(name, name): classes for name, classes in table.classes.items()},
    )


def _keep_single_label_rows(table: Table, label: str) -> Table:
    """If the labels are lists, keep only the rows that have exactly one."""
    cells = table.columns[label]
    if not isinstance(cells[0], list):
        return table
    labels = [cell[0] if isinstance(cell, list) and len(cell) == 1 else None for cell in cells]
    table = replace(table, columns={**table.columns, label: labels})
    return _filter_rows(table, [cell is not None for cell in labels])


def _encode_labels(table: Table, public: PublicTask) -> Table:
    """Replace labels with the catalogue's class ids, and remove the rows of dropped classes."""
    label = public.label_column
    cells = [text_of(cell) for cell in table.columns[label]]
    aliases = _label_aliases(public, table.classes.get(label, ()))
    names = {cell: aliases.get(_key(cell), cell) for cell in dict.fromkeys(cells)}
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
        return _filter_rows(table, [cell not in dropped for cell in cells])
    return table


def _label_aliases(public: PublicTask, file_classes: Sequence[str]) -> dict[str, str]:
    """Map each id or spelling to its label. A file's class names override the catalogue's ids."""
    aliases = {name: name for name in _UNLABELLED}
    for spellings in map(str, range(len(public.labels))), public.spellings, public.labels:
        aliases |= zip(map(_key, spellings), public.labels, strict=False)
    return aliases | {
        str(number): aliases.get(_key(name), name) for number, name in enumerate(file_classes)
    }


def _key(cell: str) -> str:
    return cell.casefold().removesuffix(".0")


def _filter_rows(table: Table, kept: Sequence[bool]) -> Table:
    return replace(
        table,
        columns={name: list(compress(cells, kept)) for name, cells in table.columns.items()},
        lines=table.lines and list(compress(table.lines, kept)),
    )


def _add_prefix(table: Table, public: PublicTask) -> Table:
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
