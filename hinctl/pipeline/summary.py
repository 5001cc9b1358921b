"""A run's record as Markdown, for a pull request."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, stdev

from hinctl.artifacts.record import Record
from hinctl.wording import MODELS, headline_lines, printable, size

REFITTED = "The teacher was refitted on the validation labels, so its student's validation scores mean little."
MARKS = {"passed": "✅ passed", "failed": "❌ failed", "skipped": "skipped", "unfinished": "⚠️ did not finish"}


def summary_of(record: Record) -> str:
    return "\n\n".join(_blocks(record)) + "\n"


def _mean_and_deviation(values: list[float]) -> str:
    return f"{fmean(values):.4f}" + (f" ± {stdev(values):.4f}" if len(values) > 1 else "")


def score_rows(record: Record, only: list[str] | None = None) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of the table of scores."""
    metrics = list(dict.fromkeys(name for of_part in record.metrics.values() for name in of_part))
    metrics = [name for name in metrics if only is None or name in only]
    rows = [
        [
            f"{part} ({count:,})",
            MODELS.get(model, model),
            *(_mean_and_deviation(scores[part][name]) if name in scores[part] else "" for name in metrics),
        ]
        for part, count in record.rows.items()
        for model, scores in record.scores.items()
    ]
    return ["rows", "model", *metrics], rows


def _blocks(record: Record) -> Iterator[str]:
    yield f"## {_text(record.name)}: {MARKS[record.status]}"
    if record.status == "unfinished":
        yield _text(record.error) if record.error else "The run is at work, or was stopped. Its log says which."
        return
    yield f"Task: {_text(record.task)}. " + (
        f"Published: {', '.join(record.published)}." if record.published else "**Nothing was published.**"
    )
    if record.headline:
        first, *others = headline_lines(record.model_dump())
        yield " ".join([f"**{first}**", *others, *record.notes])
    if record.gates:
        yield _table(
            ["gate", "figure", ""], ([gate.gate, _cell(gate.message), MARKS[gate.outcome]] for gate in record.gates)
        )
    yield _table(*score_rows(record))
    seeds = ", ".join(map(str, record.seeds))
    notes = [f"Mean ± standard deviation over seeds {seeds}." if len(record.seeds) > 1 else f"Seed {seeds}."]
    notes += ["Validation scores are optimistic, since the models were chosen on those rows."]
    if record.recipe.get("train", {}).get("refit"):
        notes += [REFITTED]
    if record.costs:
        notes += [
            f"The student is {size(record.costs['size'])}, and takes {record.costs['latency_us']:.0f} µs for five rows."
        ]
    yield " ".join(notes)
    by_stage = defaultdict(list)
    for step in record.stages:
        by_stage[step.stage].append(step)
    stages = (
        [name, f"{sum(step.seconds for step in steps):.1f}", f"{sum(step.cached for step in steps)} of {len(steps)}"]
        for name, steps in by_stage.items()
    )
    yield f"<details><summary>{record.seconds:.1f} s, hinctl {record.versions['hinctl']}</summary>"
    yield _table(["stage", "seconds when it ran", "cached"], stages)
    yield f"Graph `{record.graph}`\n\n</details>"


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [headings, ["---"] * len(headings), *rows])


def _cell(message: str) -> str:
    """A gate's message may quote a user's names."""
    return _text(message).replace("|", "\\|") if "'" in message else message


def _text(name: str) -> str:
    """In a code span a user's name is no markup, link or mention."""
    name = printable(name).replace("\n", " ")
    fence = "`" * (1 + max(map(len, re.findall("`+", name)), default=0))
    return f"{fence} {name} {fence}" if "`" in name else f"`{name}`"
