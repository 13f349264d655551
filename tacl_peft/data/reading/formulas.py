"""Escaping the cells of a CSV file that a spreadsheet would run as formulas."""

import re

# Both skip leading apostrophes, so that unescaping removes exactly the one that escaping added.
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"'*\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*")


def looks_like_formula(cell: str) -> bool:
    return bool(_FORMULA.match(cell)) and not _NUMBER.fullmatch(cell)


def escape_formula(cell: str) -> str:
    return f"'{cell}" if looks_like_formula(cell) else cell


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and looks_like_formula(cell) else cell
