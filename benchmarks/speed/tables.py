"""The tables of `minutes.py`, `throughput.py` and `phases.py`."""

from pathlib import Path

from benchmarks.common import cells
from benchmarks.common.figures import points


def first_models():
    for target, by_method in cells.by_target_and_method("minutes").items():
        if setfit := by_method.get("setfit"):
            drafts, frozen = by_method["default"]["drafts"], by_method["logistic"]
            reached = next(
                (f"{s:.0f} s" for s, score in drafts if score >= setfit["score"]), "never"
            )
            yield {
                "Target": f"`{target}`",
                "Frozen encoder": f"{points(frozen['score'])} in {frozen['seconds']:.0f} s",
                "Our first model": f"{points(drafts[0][1])} in {drafts[0][0]:.0f} s",
                "Our last": f"{points(drafts[-1][1])} in {drafts[-1][0]:.0f} s",
                "SetFit": f"{points(setfit['score'])} in {setfit['seconds']:.0f} s",
                "We reach SetFit's score": reached,
            }


def phases():
    found = {f"`{cell['target']}`": cell["phases"] for cell in cells.load("phases")}
    for target, by_phase in found.items():
        shown = {name: by_phase[name] for name in ("search", "halves", "finals", "all")}
        *parts, whole = (phase["seconds"] for phase in shown.values())
        other = whole - sum(parts)
        row = {n.capitalize(): f"{p['seconds']:.0f} s, {p['share']:.0%}" for n, p in shown.items()}
        yield {"Target": target, "Set-up, verdict and report": f"{other:.0f} s", **row}


def throughput():
    for found in cells.load("throughput"):
        speeds = found["tokens_per_second"]
        row = {"Tokens/s": f"{Path(found['model']).name}, {found['precision']}"}
        for name, speed in speeds.items():
            share = f" ({speed / found['limit']:.0%} of the limit)" if "tacl" in name else ""
            row[name.removeprefix("tacl-peft, ")] = f"{speed:,.0f}{share}"
        yield row | {"Best against peft": f"{max(speeds.values()) / speeds['peft']:.1f}x"}


TABLES = first_models, throughput, phases
