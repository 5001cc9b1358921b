"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hinctl.errors import InputError, quoted

Hin = Annotated[Path, Argument(metavar="[HIN]", help="The graph.")]
Output = Annotated[Path, Option("--output", "-o", metavar="FILE", help="Where to write.")]
Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Seed = Annotated[int, Option(metavar="N", help="The same seed gives the same output.")]
Device = Annotated[str, Option(metavar="auto|cpu|cuda[:N]", help="Where to compute.")]
Threads = Annotated[int | None, Option(metavar="N", min=1, help="CPU threads.", show_default="all cores")]
Tables = Annotated[Path, Argument(metavar="DIR", help="The folder of tables.")]
Forecast = Annotated[str | None, Option(metavar="TABLE", help="Forecast something about each of its rows.")]
Over = Annotated[str | None, Option(metavar="TABLE", help="For a forecast: the dated rows that refer to those.")]
Horizon = Annotated[str | None, Option(metavar="SPAN", help="For a forecast: how far ahead, as in 30d.")]
Label = Annotated[
    str | None,
    Option(
        "--label",
        metavar="SQL",
        help="For a forecast: an aggregate of the rows in the horizon.",
        show_default="count(*) > 0",
    ),
]
Active = Annotated[
    str | None,
    Option(metavar="SPAN", help="For a forecast: only those with a row this recent.", show_default="all that exist"),
]
MemoryLimit = Annotated[
    str | None, Option(metavar="SIZE", help="Spill to disk beyond this, as in 4GB.", show_default="80% of RAM")
]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="srgcn, ridge, rsage, rgcn, rgat, simplehgn, iehgcn, pshgcn, mlp or trees; with commas, their average.",
        show_default="by validation",
    ),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable. See docs/commands.md.")
]


def parse_assignments(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set {quoted(assignment)} has no value. Write KEY=VALUE, as in --set lr=0.001.")
        settings[name.strip()] = value.strip()
    return settings
