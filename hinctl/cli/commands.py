"""One command for each verb."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

import hinctl
from hinctl.cli import show
from hinctl.cli.options import (
    Active,
    Device,
    Forecast,
    Hin,
    Horizon,
    Json,
    Label,
    MemoryLimit,
    Model,
    Output,
    Over,
    Seed,
    Settings,
    Tables,
    Threads,
    parse_assignments,
)

app = Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _call(verb: Callable[..., show.Result], view: show.View, as_json: bool, **arguments: Any) -> None:
    """Pass a command's own arguments on to its verb, whose parameters have the same names, and print the result."""
    if "settings" in arguments:
        arguments["settings"] = parse_assignments(arguments["settings"])
    try:
        result = verb(**arguments)
    except hinctl.GateFailure as failure:
        show.emit(failure.result, view, as_json)
        raise
    show.emit(result, view, as_json)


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

    Or all at once, on an example:

    \b
    hinctl init --example demo
    hinctl run demo/recipe.yaml
    """


@app.command()
def init(
    tables: Tables,
    target: Annotated[
        str | None, Option(metavar="TABLE.COLUMN", help="What to predict. A table alone stands for its links.")
    ] = None,
    forecast: Forecast = None,
    over: Over = None,
    horizon: Horizon = None,
    label: Label = None,
    active: Active = None,
    example: Annotated[
        bool, Option("--example", help="Write a new DIR: example tables, a schema and a recipe.")
    ] = False,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Where to write.", show_default="DIR/schema.yaml")
    ] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of the text files.", show_default="utf-8")] = None,
    force: Annotated[bool, Option("--force", help="Replace a schema that is there.")] = False,
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Infer a schema, with the evidence for each line in a comment.

    Example: hinctl init tables/ --target customer.churned
    """
    _call(hinctl.init, show.initialised, **locals())


@app.command("import")
def import_graph(
    kind: Annotated[str, Argument(metavar="hgb|dgl|pyg", help="The format.")],
    source: Annotated[Path, Argument(metavar="SOURCE", help="A benchmark's zip or folder, or a saved graph.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="A new folder.", show_default="SOURCE-tables")
    ] = None,
    target: Annotated[
        str | None, Option(metavar="TYPE.FIELD", help="For dgl and pyg: the labels.", show_default="y or label")
    ] = None,
    as_json: Json = False,
) -> None:
    """Turn another format's graph into tables and a schema.

    Example: hinctl import hgb ACM.zip -o acm
    """
    _call(hinctl.import_graph, show.imported, **locals())


@app.command()
def atomize(
    tables: Tables,
    output: Output = Path("atomic.hin"),
    schema: Annotated[Path | None, Option(metavar="FILE", help="The schema.", show_default="DIR/schema.yaml")] = None,
    target: Annotated[
        str | None, Option(metavar="TABLE.COLUMN", help="What to predict. With no schema, one is inferred.")
    ] = None,
    forecast: Forecast = None,
    over: Over = None,
    horizon: Horizon = None,
    label: Label = None,
    active: Active = None,
    seed: Annotated[
        int | None, Option(metavar="N", help="Draw the split anew.", show_default="task.split.seed")
    ] = None,
    unseen: Annotated[
        float | None,
        Option(metavar="SHARE", help="Of the test rows, to keep out of the graph.", show_default="task.split.unseen"),
    ] = None,
    device: Device = "auto",
    threads: Threads = None,
    memory_limit: MemoryLimit = None,
    as_json: Json = False,
) -> None:
    """Compile tables into a graph in which every attribute is a node.

    Example: hinctl atomize tables/ -o atomic.hin
    """
    _call(hinctl.atomize, show.atomized, **locals())


@app.command()
def inspect(
    file: Annotated[Path, Argument(metavar="FILE", help="A .hin, refined.yaml, .model or .onnx.")],
    as_json: Json = False,
) -> None:
    """Describe a graph, a selection or a model.

    Example: hinctl inspect atomic.hin
    """
    _call(hinctl.inspect, show.inspected, **locals())


@app.command()
def refine(
    hin: Hin = Path("atomic.hin"),
    output: Output = Path("refined.yaml"),
    budget: Annotated[int, Option(metavar="N", help="How many genomes to try.")] = 256,
    tune: Annotated[int, Option(metavar="N", help="Trials of the teacher's settings, on the winner.")] = 4,
    time_limit: Annotated[
        str | None, Option(metavar="TIME", help="As in 90s, 10m or 2h. Gives the best found by then.")
    ] = None,
    strategy: Annotated[str, Option(metavar="genetic|greedy|random", help="How genomes are proposed.")] = "genetic",
    model: Model = None,
    settings: Settings = None,
    exact: Annotated[bool, Option("--exact", help="Train every candidate at full size. Slow.")] = False,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Ray cluster; local starts one.")] = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Search for the best node types, relations and depth, and the teacher for them.

    If it is stopped, the same command goes on where it was.

    Example: hinctl refine --budget 1024
    """
    _call(hinctl.refine, show.refined, **locals())


@app.command()
def train(
    hin: Hin = Path("atomic.hin"),
    output: Output = Path("teacher.model"),
    model: Model = None,
    selection: Annotated[
        str | None,
        Option(
            metavar="auto|vanilla|atomic|FILE",
            help="The schema. auto tries vanilla and atomic.",
            show_default="refined.yaml if there, else auto",
        ),
    ] = None,
    settings: Settings = None,
    refit: Annotated[bool, Option("--refit", help="Then learn from the validation labels too, to deploy.")] = False,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Train the teacher, a model that reads the graph.

    Example: hinctl train --selection vanilla --set dropout=0.3
    """
    _call(hinctl.train, show.trained, **locals())


@app.command()
def distill(
    hin: Hin = Path("atomic.hin"),
    output: Output = Path("student.model"),
    plus: Annotated[bool, Option("--plus", help="HG2M+: learn from reliable nodes and meta-paths.")] = False,
    teacher: Annotated[
        Path | None, Option(metavar="FILE", help="The teacher.", show_default="teacher.model, trained if absent")
    ] = None,
    inputs: Annotated[
        str,
        Option(
            metavar="auto|keys|features", help="What the student reads: features; keys too; with auto, aggregates too."
        ),
    ] = "auto",
    settings: Settings = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Distil the teacher into the student, an MLP that needs no graph.

    Example: hinctl distill --plus
    """
    _call(hinctl.distill, show.distilled, **locals())


@app.command()
def evaluate(
    model: Annotated[Path, Argument(metavar="MODEL", help="A teacher or a student.")],
    hin: Annotated[Path, Option(metavar="FILE", help="The graph that it was trained on.")] = Path("atomic.hin"),
    baselines: Annotated[
        bool, Option("--baselines", help="Also train and score a plain MLP and gradient boosting.")
    ] = False,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Score a model on the validation and test rows.

    Example: hinctl evaluate student.model
    """
    _call(hinctl.evaluate, show.evaluated, **locals())


@app.command()
def predict(
    model: Annotated[Path, Argument(metavar="MODEL", help="A teacher, a student, or an exported .onnx.")],
    rows: Annotated[Path, Argument(metavar="ROWS", help="A table's file, or a folder of tables.")],
    output: Output = Path("predictions.csv"),
    hin: Annotated[
        Path | None,
        Option(metavar="FILE", help="For a teacher: the graph that it was trained on.", show_default="atomic.hin"),
    ] = None,
    at: Annotated[
        str | None, Option(metavar="TIME", help="For a forecast: the cut-off.", show_default="the end of the data")
    ] = None,
    top: Annotated[int | None, Option(metavar="K", help="For links: each source's best K targets.")] = None,
    threshold: Annotated[
        float | None,
        Option(metavar="P", help="Predict a class above this probability.", show_default="the model's own"),
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    memory_limit: Annotated[
        str | None,
        Option(
            metavar="SIZE", help="Spill the rows to disk beyond this.", show_default="2GB, more with over 4 threads"
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score new rows, or pairs.

    Example: hinctl predict student.model new_movies.csv -o predictions.parquet
    """
    _call(hinctl.predict, show.predicted, **locals())


@app.command()
def export(
    file: Annotated[Path, Argument(metavar="FILE", help="A model or a .hin.")],
    format: Annotated[
        str | None,
        Option(
            "--format",
            metavar="onnx|embeddings|features|sql|parquet|dgl|pyg",
            help="What to write.",
            show_default="onnx for a model, parquet for a .hin",
        ),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="PATH", help="Where to write.", show_default="beside FILE's name")
    ] = None,
    hin: Annotated[Path, Option(metavar="FILE", help="For embeddings and features: the model's graph.")] = Path(
        "atomic.hin"
    ),
    selection: Annotated[str, Option(metavar="vanilla|atomic|FILE", help="For a graph: the part to write.")] = "atomic",
    tower: Annotated[
        str | None, Option(metavar="TYPE", help="For a link student: the end to embed.", show_default="the source")
    ] = None,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Write a student as ONNX, a model's embeddings or features, or a graph for other libraries.

    Example: hinctl export student.model --format onnx
    """
    _call(hinctl.export, show.exported, **locals())


@app.command()
def report(
    folder: Annotated[Path, Argument(metavar="[DIR]", help="The folder of artifacts, or a run folder.")] = Path(),
    output: Output = Path("report.html"),
    baselines: Annotated[bool, Option(help="Train a plain MLP and gradient boosting to compare with.")] = True,
    seed: Seed = 0,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Write one offline HTML page about the schema, the search and the models.

    Example: hinctl report -o report.html
    """
    _call(hinctl.report, show.reported, **locals())


@app.command()
def run(
    recipe: Annotated[Path, Argument(metavar="RECIPE", help="A recipe's YAML file.")],
    data: Annotated[Path | None, Option(metavar="DIR", help="The tables.", show_default="the recipe's")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="DIR", help="The run folder.", show_default="runs/NAME")
    ] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change the recipe, as in refine.budget=64; repeatable."),
    ] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Run one seed.", show_default="the recipe's seeds")] = None,
    device: Device = "auto",
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Run every stage that is not cached, and publish the model if it meets the recipe's gates.

    A failed gate exits with 1.

    Example: hinctl run recipe.yaml --data tables/
    """
    _call(hinctl.run, show.ran, **locals())
