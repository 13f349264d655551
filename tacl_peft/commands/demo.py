"""The command `demo`, and its synthetic tasks, which are made from word lists."""

import csv
from collections.abc import Callable, Iterable, Sequence
from os import PathLike
from pathlib import Path
from random import Random

from tacl_peft.errors import InputError
from tacl_peft.files import move_aside, written_whole
from tacl_peft.runs.folder import RunFolder

_Pair = tuple[str, str]

_TOPICS = (
    (
        "billing",
        "invoice refund charge receipt payment discount coupon balance fee tax "
        "credit price subscription renewal deposit statement",
    ),
    (
        "delivery",
        "parcel courier shipment package tracking box driver depot pallet "
        "warehouse van crate customs route postage freight",
    ),
    (
        "account",
        "password login profile username email avatar passcode permission "
        "session token nickname identity signature role settings key",
    ),
    (
        "device",
        "battery screen cable speaker keyboard charger camera button fan sensor "
        "printer router monitor mouse switch antenna",
    ),
)
_TICKETS = (
    "Something is wrong with my {} since {}.",
    "Can you check the {} before {}?",
    "I wrote about the {} on {} and heard nothing.",
    "Who can explain this {}? I need to know by {}.",
)
_QUESTIONS = (
    "Where do I find help with a {} on {}?",
    "Has anyone had trouble with the {} since {}?",
    "A tip about your {}, posted on {}.",
)
_DAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_MOODS = (("happy", "great lovely superb delightful"), ("unhappy", "awful dreadful poor boring"))
_OUTINGS = ("The film was {} on {}.", "We had a {} dinner last {}.", "What a {} concert on {}!")
_SKIES = (("wet", "rain drizzle hail sleet"), ("dry", "sun heat wind dust"))
_FORECASTS = ("Expect {} on {}.", "There will be {} until {}.", "More {} is coming by {}.")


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


def _maker(classes: Sequence[_Pair], templates: Sequence[str]) -> Callable[[Random], _Pair]:
    def make(random: Random) -> _Pair:
        label, words = random.choice(classes)
        sentence = random.choice(templates)
        return sentence.format(random.choice(words.split()), random.choice(_DAYS)), label

    return make


def write_rows(
    path: Path, rows: Iterable[Sequence[str]], header: Sequence[str] = ("text", "label")
) -> Path:
    with (
        written_whole(path) as temporary,
        temporary.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows([header, *rows])
    return path


def write_graph(folder: Path) -> None:
    """Write a target and three sources, of which only `forum` shares the target's topics."""
    random, ticket = Random(0), _maker(_TOPICS, _TICKETS)
    write_rows(folder / "tickets.csv", (ticket(random) for _ in range(600)))
    write_rows(folder / "new.csv", (ticket(random)[:1] for _ in range(4)), ["text"])
    for name, make in (
        ("forum", _maker([(f"{name} board", words) for name, words in _TOPICS], _QUESTIONS)),
        ("reviews", _maker(_MOODS, _OUTINGS)),
        ("weather", _maker(_SKIES, _FORECASTS)),
    ):
        write_rows(folder / "sources" / f"{name}.csv", (make(random) for _ in range(1500)))
