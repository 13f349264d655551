"""Filling the templates of the reports and of the model card."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from tacl_peft.console import printable
from tacl_peft.curriculum import brief
from tacl_peft.files import FORMAT
from tacl_peft.views import facts, tables, wording


def render(template: str, **parts: Any) -> str:
    """Fill a template, which can call the modules `wording` and `facts`."""
    shared = {"format": FORMAT, "wording": wording, "facts": facts}
    return printable(_templates().get_template(f"{template}.jinja").render(shared | parts))


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("tacl_peft.views"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"points": wording.points, "brief": brief}
    templates.filters |= {"plain": tables.plain, "table": tables.markdown}
    return templates
