"""The tables of `tickets.py`."""

from statistics import fmean

from benchmarks.common import cells
from benchmarks.common.figures import points


def tickets():
    for target, by_method in cells.by_target_and_method("tickets").items():
        result, setfit = by_method["ours"]["result"], by_method.get("setfit")
        rivals, errors = result["test"]["baselines"], result["test"]["calibration_error"]["direct"]
        yield {
            "Target": f"`{target}`",
            "Metric": result["metric"],
            "Direct": points(by_method["ours"]["score"]),
            "TF-IDF": points(rivals["tfidf"]),
            "Frozen base": points(rivals["frozen"]),
            "SetFit": points(setfit and setfit["score"]),
            "Calibration error": f"{errors[1]:.3f}",
        }


def out_of_scope():
    for target, by_method in cells.by_target_and_method("tickets").items():
        if "min accuracy" in (cell := by_method["ours"]):
            ours = cell["result"]["test"]["out_of_scope"]["auroc"]
            row = {"Target": f"`{target}`", "AUROC": f"{ours:.2f}"}
            row |= {f"Frozen, {name}": f"{x:.2f}" for name, x in cell["frozen auroc"].items()}
            yield row | {
                f"Asked for {wanted}": _kept(float(wanted), draws)
                for wanted, draws in cell["min accuracy"].items()
            }


def _kept(wanted, draws):
    if not (chosen := list(filter(None, draws))):
        return "always refused"
    met = sum((half["accuracy"] or 0) >= wanted for half in chosen)
    return f"{met} of {len(chosen)}, {fmean(half['answered'] for half in chosen):.0%} answered"


TABLES = tickets, out_of_scope
