"""The command `demo`: its run folder, with its input inside."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from tacl_peft.data.synthetic import write_graph
from tacl_peft.destination import move_aside
from tacl_peft.errors import InputError
from tacl_peft.files import written_whole
from tacl_peft.runs.folder import RunFolder


def prepare(
    run: Path, models: Sequence[str | PathLike[str]], force: bool
) -> tuple[Path, Path, Path]:
    """Write the target, the folder of sources and texts to predict, unless they are there."""
    RunFolder(run).check_usable([Path(name, "config.json") for name in models], force)
    if force:
        move_aside(run)
    data = run / "data"
    if not data.exists():
        if RunFolder(run).exists():
            raise InputError(f"{run} holds another run. Choose another -o, or use --force.")
        with written_whole(data) as folder:
            write_graph(folder)
    return data / "tickets.csv", data / "sources", data / "new.csv"
