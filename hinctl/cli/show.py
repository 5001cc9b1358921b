"""Results, as a person reads them."""

import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from hinctl.wording import MODELS, cross_validated_lines, headline_lines, printable, size, some, with_interval

Result = dict[str, Any]
Lines = Iterator[str | Table]
View = Callable[[Result], Lines]


def emit(result: Result, view: View, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result))
        return
    console = Console(markup=False, highlight=False, emoji=False)
    for part in view(result):
        console.print(printable(part) if isinstance(part, str) else part, soft_wrap=isinstance(part, str))


def initialised(result: Result) -> Lines:
    if "recipe" in result:
        yield f"Wrote a synthetic shop to {result['output']}. Next: {shlex.join(['hinctl', 'run', result['recipe']])}"
        return
    schema = result["schema"]
    rows = []
    for name, table in schema["tables"].items():
        readings = [reading for of_column in table["columns"].values() for reading in of_column]
        parents = ", ".join(reading["ref"] for reading in readings if "ref" in reading)
        ignored = sum(reading["type"] == "ignore" for reading in readings)
        key = "(edges)" if "edge" in table else ", ".join(table.get("key", ["(row number)"]))
        rows.append((name, key, table.get("time", ""), parents, len(table["columns"]) - ignored, ignored))
    yield _table(("table", "key", "time", "refers to", "columns", "ignored"), rows)
    task = schema["task"]
    if "forecast" in task:
        yield f"Task: for each {task['forecast']}, {task['label']} over {task['over']} in the next {task['horizon']}"
    else:
        yield f"Task: link {task['link'][0]}" if "link" in task else f"Task: {task['kind']} {task['predict']}"
    yield from result["notes"]
    yield _wrote(result)


def imported(result: Result) -> Lines:
    yield _table(("table", "rows"), result["tables"].items())
    yield _wrote(result)


def atomized(result: Result) -> Lines:
    yield _table(("node type", "nodes"), result["nodes"].items())
    if not result["features"]:
        yield _table(("from -> to", "edges"), result["edges"].items())
    yield from _features(result)
    yield _split(result["split"])
    if result["starts"]:
        yield "Validation begins at {}, and test at {}.".format(*result["starts"])
    yield _wrote(result)


def refined(result: Result) -> Lines:
    kinds = {"node": "identity", "edge": "relation"}
    yield _table(
        ("kept", "as", "columns", "cost of removing"),
        (
            (part["name"], kinds[part["switch"]], some(part["columns"], 1), part["cost"])
            for part in result["worth"]
            if part["kept"]
        ),
    )
    yield "Cost: the rise in the closed-form model's error without that part, as a share of the labels' variance."
    for switch, title in (("node", "Identities"), ("edge", "Relations")):
        dropped = [part["name"] for part in result["worth"] if part["switch"] == switch and not part["kept"]]
        yield f"{title} dropped: {some(dropped, 12) or 'none'}"
    yield f"Depth: {result['selection']['depth']}"
    yield from _recommended(result["teacher"])
    yield from _search(result["search"])
    yield _metrics("for train to beat", _with_baseline({}, result))
    if result["search"]["cut_short"]:
        yield "Run it again to go on from here."
    yield _wrote(result)


def trained(result: Result) -> Lines:
    yield from _selection(result["selection"])
    yield f"Model: {result['model']}"
    yield from _features(result)
    yield _metrics("metric", _with_baseline(result["metrics"], result))
    yield from cross_validated_lines(result, result["metric"])
    yield from _refit(result)
    yield _wrote(result)


def distilled(result: Result) -> Lines:
    if paths := result.get("metapaths"):
        yield _table(("meta-path", "pairs", "kept"), ((" - ".join(p["path"]), p["pairs"], p["kept"]) for p in paths))
    rows = {
        MODELS.get(name, name): figures["metrics"]["valid"]
        | {"µs": round(figures["latency_us"]), "size": size(figures["bytes"])}
        for name, figures in result["comparison"].items()
    }
    yield _metrics("validation", _with_baseline({}, result) | rows)
    yield from _features(result)
    if "rivals" in (result["baseline"] or {}):
        yield "µs: the top 10 of five known sources."
    else:
        yield "µs: five rows, from raw values on ONNX Runtime; for the teacher, from its loaded graph."
    yield from headline_lines(result)
    yield from _refit(result)
    yield _wrote(result)


def evaluated(result: Result) -> Lines:
    rivals = {**result["baselines"], result["baseline"]["name"]: result["baseline"]}
    if result["rule"]:
        rivals["rule"] = result["rule"]
    repeats_test = result["rows"].get("test_unseen") == result["rows"].get("test") and "sources" not in result
    # The part that is most like new rows comes last, beside the headline.
    for part, metrics in result["metrics"].items():
        if part == "test" and repeats_test:
            continue
        intervals = result["intervals"].get(part, {})
        rows = (
            [
                name,
                with_interval(value, intervals[name]) if intervals else f"{value:.3f}",
                *(rival["metrics"][part].get(name, "") for rival in rivals.values()),
            ]
            for name, value in metrics.items()
        )
        of_sources = f" links of {result['sources'][part]:,} sources" if "sources" in result else ""
        yield _table((f"{part} ({result['rows'][part]:,}{of_sources})", result["role"], *rivals), rows)
    if len(periods := result["cutoffs"]) > 2:
        headings = f"{result['headline']['metric']} from", "part", "rows", result["role"], "rule"
        yield _table(
            headings, ([period.get(name) for name in ("cutoff", "part", "rows", "model", "rule")] for period in periods)
        )
    yield from headline_lines(result)
    yield from _refit(result)


def reported(result: Result) -> Lines:
    yield _wrote(result)


def ran(result: Result) -> Lines:
    from hinctl.artifacts.record import Record  # --help has no need of these.
    from hinctl.pipeline.summary import REFITTED, score_rows

    metrics = [result["headline"]["metric"], *(gate["metric"] for gate in result["recipe"].get("gates", []))]
    yield _table(*score_rows(Record.model_validate(result), metrics))
    yield from headline_lines(result)
    if result["recipe"].get("train", {}).get("refit"):
        yield REFITTED
    if gates := result["gates"]:
        yield _table(("gate", "figure", ""), ((gate["gate"], gate["message"], gate["outcome"]) for gate in gates))
    cached = sum(stage["cached"] for stage in result["stages"])
    yield f"{_wrote(result)}; {cached} of {len(result['stages'])} stages were cached."
    if result["published"]:
        yield f"Published in {Path(result['output'], 'published')}: {', '.join(result['published'])}"


def predicted(result: Result) -> Lines:
    yield f"Rows: {result['rows']:,}"
    yield _wrote(result)


def exported(result: Result) -> Lines:
    if "inputs" in result:
        yield from _inputs(result)
        yield f"Checked with the student on {result['checked_rows']} rows: they differ by {result['difference']:.1e}."
    if "rows" in result and "features" in result:
        yield f"Rows: {result['rows']:,}"
    if "features" in result:
        yield from _features(result)
    if "nodes" in result:
        yield _table(("node type", "nodes"), result["nodes"].items())
    if "edges" in result:
        yield _table(("relation", "edges"), result["edges"].items())
    yield _wrote(result)


def inspected(result: Result) -> Lines:
    yield f"A {result['artifact']}, format {result['format_version']}"
    views = {"graph": _graph, "selection": _refined, "model": _model, "network": _network}
    yield from views[result["artifact"]](result)


def _graph(result: Result) -> Lines:
    types, relations, target = result["node_types"], result["relations"], result["target"]
    yield f"Fingerprint: {result['fingerprint']}"
    yield _table(("node type", "kind", "role", "nodes"), ((t["name"], t["kind"], t["role"], t["count"]) for t in types))
    yield _table(
        ("relation", "from", "to", "edges"), ((r["name"], r["source"], r["target"], r["count"]) for r in relations)
    )
    subject = ", ".join(target["links"]) or f"{target['table']}.{target['column']}"
    yield f"Task: {target['kind']} {subject}" + (f", {_classes(target['classes'])}" if target["classes"] else "")
    yield _split(target["split"])


def _refined(result: Result) -> Lines:
    yield f"Graph: {result['graph'] or 'any'}"
    switched_on = {part: [name for name, is_on in (result[part] or {}).items() if is_on] for part in ("nodes", "edges")}
    yield from _selection({**switched_on, "depth": result["depth"]})
    yield from _recommended(result["teacher"])
    if result["search"]:
        yield from _search(result["search"])


def _model(result: Result) -> Lines:
    epoch = f", best at epoch {result['epochs']}" if result["epochs"] else ""
    yield f"The {result['role']} ({result['model']}), seed {result['seed']}{epoch}"
    yield f"Graph: {result['graph']}"
    yield f"Task: {result['task']}" + (f", {_classes(result['classes'])}" if result["classes"] else "")
    if result["role"] == "teacher":
        yield from _selection(result["selection"])
    yield from _features(result)
    yield "Settings: " + " ".join(f"{name}={value}" for name, value in result["settings"].items())
    yield _metrics("metric", _with_baseline(result["metrics"], result))
    yield from _refit(result)


def _network(result: Result) -> Lines:
    yield from _model(result)
    yield from _inputs(result)


def _inputs(result: Result) -> Lines:
    rows = ((tensor["name"], tensor["type"], " x ".join(map(str, tensor["shape"]))) for tensor in result["inputs"])
    yield _table(("input", "type", "shape"), rows)


def _features(result: Result) -> Lines:
    if result["features"]:
        yield f"Features: {some(result['features'], 6)}"


def _selection(selection: Result) -> Lines:
    yield f"Identities: {', '.join(selection['nodes'])}"
    yield f"Relations: {', '.join(selection['edges']) or 'none'}"
    yield f"Depth: {selection['depth']}"


def _recommended(recommended: Result | None) -> Lines:
    if recommended and recommended["model"]:
        by_model = recommended["settings"].items()
        settings = [f"{name}.{key}={value}" for name, of_model in by_model for key, value in of_model.items()]
        yield f"Teacher: {recommended['model']}, with {' '.join(settings) or 'default settings'}"
        if recommended["trees"]:
            yield "Boosted trees join it, if they lower its validation loss."


def _search(search: Result) -> Lines:
    rows = [("sieve", "closed form", "leave one out", search["sieved"])] if search["sieved"] else []
    for rung in search["rungs"]:
        model = rung["model"] + (", narrow" if rung["narrow"] else "")
        folds = "folds" if rung["folds"] > 1 else "fold"
        rows.append((rung["name"], model, f"{rung['folds']} {folds}", rung["candidates"]))
    if rows:
        yield _table(("rung", "model", "held out", "distinct candidates"), rows)
    yield (
        f"Genomes tried: {search['genomes'] or 0:,} ({search['strategy']}). Failed trainings: {search['failed']}. "
        f"Tuning trials: {search['tuning_trials']}, of which {search['pruned']} were pruned."
    )
    if search["loss"] is not None:
        vanilla = "failed" if search["vanilla_loss"] is None else f"{search['vanilla_loss']:.4f}"
        yield f"Held-out loss: winner {search['loss']:.4f}, vanilla {vanilla}."
        yield "The winner was chosen on these labels, so its loss and its validation scores are optimistic."
    if search["cut_short"]:
        yield "The time limit cut the search short."


def _with_baseline(by_part: dict[str, Result], result: Result) -> dict[str, Result]:
    baseline = result["baseline"] or {"metrics": {}}
    rivals = {baseline.get("name"): baseline, **baseline.get("rivals", {})}
    return by_part | {
        f"{part}, {name}": metrics for name, rival in rivals.items() for part, metrics in rival["metrics"].items()
    }


def _refit(result: Result) -> Lines:
    if result["refit"]:
        yield "Refitted: the teacher learned from the validation labels too, and its validation scores are from before."
        yield "Do not compare its test scores, or its student's, with those of models that had training labels alone."


def _classes(classes: list[str]) -> str:
    return f"{len(classes):,} classes ({some(classes, 8)})"


def _split(split: dict[str, int]) -> str:
    return "Split: {train:,} train, {valid:,} valid, {test:,} test ({unseen:,} unseen)".format(**split)


def _wrote(result: Result) -> str:
    return f"Wrote {result['output']} in {result['seconds']:.1f} s"


def _metrics(corner: str, by_column: dict[str, Result]) -> Table:
    names = list(dict.fromkeys(name for metrics in by_column.values() for name in metrics))
    return _table(
        (corner, *by_column), ((name, *(metrics.get(name, "") for metrics in by_column.values())) for name in names)
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> Table:
    listed = list(rows)
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, heading in enumerate(headings):
        is_text = all(isinstance(row[index], str) for row in listed)
        table.add_column(printable(heading), justify="left" if is_text else "right", overflow="fold")
    for row in listed:
        table.add_row(*map(_cell, row))
    return table


def _cell(value: Any) -> str:
    if value is None:
        return "not measured"
    if isinstance(value, str):
        return printable(value)
    return f"{value:.4f}" if isinstance(value, float) else f"{value:,}"
