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
            "Ours": points(by_method["ours"]["score"]),
            "TF-IDF": points(rivals["tfidf"]),
            "Frozen base": points(rivals["frozen"]),
            "SetFit": points(setfit and setfit["score"]),
            "Calibration error": f"{errors[1]:.3f}",
            "With no temperature": f"{errors[0]:.3f}",
        }


def out_of_scope():
    for target, by_method in cells.by_target_and_method("tickets").items():
        for method, name in ("ours", "ours"), ("public", "with public texts"):
            if "min accuracy" not in (cell := by_method.get(method, {})):
                continue
            auroc = cell["result"]["test"]["out_of_scope"]["auroc"]
            row = {"Target": f"`{target}`", "Model": name, "AUROC": f"{auroc:.3f}"}
            row["In scope"] = points(cell["score"])
            yield row | {
                f"Asked for {wanted}": _kept(float(wanted), draws)
                for wanted, draws in cell["min accuracy"].items()
            }
        for name, auroc in by_method["ours"].get("frozen auroc", {}).items():
            yield {"Target": f"`{target}`", "Model": f"frozen, {name}", "AUROC": f"{auroc:.3f}"}


def _kept(wanted, draws):
    if not (chosen := list(filter(None, draws))):
        return "always refused"
    met = sum((half["accuracy"] or 0) >= wanted for half in chosen)
    return f"{met} of {len(chosen)}, {fmean(half['answered'] for half in chosen):.0%} answered"


TABLES = tickets, out_of_scope
