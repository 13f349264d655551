"""The templates of the reports and of the model card."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape

from tacl_peft.console import printable
from tacl_peft.files import FORMAT
from tacl_peft.views import tables, wording


def render(template: str, **parts: Any) -> str:
    templates = Environment(
        loader=PackageLoader("tacl_peft.views"),
        autoescape=select_autoescape(["html.jinja"]),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters |= {"points": wording.points, "plain": tables.plain, "table": tables.markdown}
    shared = {"format": FORMAT, "wording": wording}
    return printable(templates.get_template(f"{template}.jinja").render(shared | parts))
