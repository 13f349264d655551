"""The tables of `bulk.py` and `clients.py`."""

import json
from collections import defaultdict

from benchmarks.common import cells


def _read(name):
    return json.loads((cells.RESULTS / f"deploy/{name}.json").read_text())


def bulk():
    found = _read("bulk")
    for contender in found["short"]["rows a second"]:
        row = {"Rows a second": contender}
        for length in "short", "long":
            rates = found[length]["rows a second"]
            rate, pipeline = rates[contender], next(r for n, r in rates.items() if "pipeline" in n)
            row[f"{found[length]['rows']:,} {length} texts"] = (
                f"{rate:,.1f} ({rate / pipeline:.1f}x)"
            )
        yield row


def clients():
    groups = defaultdict(list)
    for check in _read("clients")["checks"]:
        groups[check["client"]].append(check)
    for client, checks in groups.items():
        differences = [check["difference"] for check in checks if check["difference"] is not None]
        other, rows = (sum(check[key] for check in checks) for key in ("other answers", "rows"))
        yield {
            "Client": client,
            "Formats": ", ".join(dict.fromkeys(f"`{check['format']}`" for check in checks)),
            "Other answers": f"{other} of {rows}",
            "Largest difference in a probability": f"{max(differences):.0e}" if differences else "",
        }


TABLES = bulk, clients
