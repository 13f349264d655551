"""Write the docs' tables and plot again, from the cells in results/. Or print any one table.

    python -m benchmarks.tables
    python -m benchmarks.tables paper figure-7

In the docs, a table stands between `<!-- table FUNCTION ARGUMENTS -->` and `<!-- end -->`.
"""

import re

import click

from benchmarks.choices import replay
from benchmarks.choices import tables as choice_tables
from benchmarks.common import cells
from benchmarks.common.figures import markdown
from benchmarks.deploy import tables as deploy_tables
from benchmarks.papers import tables as paper_tables
from benchmarks.plots import score_against_time
from benchmarks.scores import single_tables, ticket_tables, unlabelled_tables
from benchmarks.speed import tables as speed_tables

DOCS = cells.ROOT / "docs"
MODULES = single_tables, ticket_tables, unlabelled_tables, deploy_tables
MODULES += speed_tables, choice_tables, replay, paper_tables
TABLES = {table.__name__: table for module in MODULES for table in module.TABLES}


def table(name, *arguments):
    return markdown(TABLES[name](*arguments))


def with_tables(page):
    def written(found):
        return f"<!-- table {found[1]} -->\n{table(*found[1].split())}\n<!-- end -->"

    return re.sub(r"<!-- table (.*?) -->.*?<!-- end -->", written, page, flags=re.S)


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(TABLES), required=False)
@click.argument("arguments", nargs=-1)
def main(name, arguments):
    if name:
        click.echo(table(name, *arguments))
        return
    for page in DOCS.glob("*.md"):
        page.write_text(with_tables(page.read_text("utf-8")), "utf-8")
    (DOCS / "plots/score-against-time.svg").write_text(score_against_time(), "utf-8")


if __name__ == "__main__":
    main()
