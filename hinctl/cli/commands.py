"""One command for each verb."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

import hinctl
from hinctl.cli import show
from hinctl.cli.options import Device, Hin, Json, Output, Seed, Settings, Threads, parse_assignments

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"hinctl {hinctl.__version__}")
        raise Exit


@app.callback()
def _root(
    version: Annotated[bool, Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    """From relational tables to a deployable model.

    \b
    hinctl atomize tables/ -o atomic.hin
    hinctl refine --budget 1024
    hinctl distill --plus
    hinctl evaluate student.model
    """


@app.command()
def atomize(
    tables: Annotated[Path, Argument(metavar="DIR", help="The folder of tables.")],
    output: Output = Path("atomic.hin"),
    schema: Annotated[Path | None, Option(metavar="FILE", help="The schema.", show_default="DIR/schema.yaml")] = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Draw the split anew.", show_default="task.split.seed")
    ] = None,
    device: Annotated[str, Option(metavar="NAME", help="Taken as by other verbs; DuckDB runs on the CPU.")] = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Compile tables into a graph in which every attribute is a node.

    Example: hinctl atomize tables/ -o atomic.hin
    """
    show.emit(hinctl.atomize(tables, output=output, schema=schema, seed=seed, threads=threads), show.atomized, as_json)


@app.command()
def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="A .hin, a refined.yaml or a .model.")], as_json: Json = False
) -> None:
    """Describe a graph, a selection or a model.

    Example: hinctl inspect atomic.hin
    """
    show.emit(hinctl.inspect(file), show.inspected, as_json)


@app.command()
def refine(
    hin: Hin = Path("atomic.hin"),
    output: Output = Path("refined.yaml"),
    budget: Annotated[int, Option(metavar="N", help="How many genomes to try.")] = 256,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Search for the node types, relations and depth that predict best.

    Example: hinctl refine --budget 1024
    """
    result = hinctl.refine(hin, output=output, budget=budget, seed=seed, device=device, threads=threads)
    show.emit(result, show.refined, as_json)


@app.command()
def train(
    hin: Hin = Path("atomic.hin"),
    output: Output = Path("teacher.model"),
    model: Annotated[str, Option(metavar="NAME", help="The kind of teacher.")] = "srgcn",
    selection: Annotated[
        str | None,
        Option(metavar="vanilla|atomic|FILE", help="The schema.", show_default="refined.yaml if there, else vanilla"),
    ] = None,
    settings: Settings = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train the teacher, a graph neural network.

    Example: hinctl train --selection vanilla --set dropout=0.3
    """
    given = parse_assignments(settings)
    result = hinctl.train(
        hin, output=output, model=model, selection=selection, settings=given, seed=seed, device=device, threads=threads
    )
    show.emit(result, show.trained, as_json)


@app.command()
def distill(
    hin: Hin = Path("atomic.hin"),
    output: Output = Path("student.model"),
    plus: Annotated[bool, Option("--plus", help="HG2M+: learn from reliable nodes and meta-paths.")] = False,
    teacher: Annotated[
        Path | None, Option(metavar="FILE", help="The teacher.", show_default="teacher.model, trained if absent")
    ] = None,
    inputs: Annotated[
        str, Option(metavar="keys|features", help="Whether the student reads keys as well as plain features.")
    ] = "keys",
    settings: Settings = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Distil the teacher into the student, an MLP that needs no graph.

    Example: hinctl distill --plus
    """
    result = hinctl.distill(
        hin,
        output=output,
        teacher=teacher,
        plus=plus,
        inputs=inputs,
        settings=parse_assignments(settings),
        seed=seed,
        device=device,
        threads=threads,
    )
    show.emit(result, show.distilled, as_json)


@app.command()
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A teacher or a student.")],
    hin: Annotated[Path, Option(metavar="FILE", help="The graph that it was trained on.")] = Path("atomic.hin"),
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model on the validation and test rows.

    Example: hinctl evaluate student.model
    """
    show.emit(hinctl.evaluate(model, hin=hin, seed=seed, device=device, threads=threads), show.evaluated, as_json)
