"""Gates: what a model has to meet to be published."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import itemgetter
from statistics import fmean
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, TypeAdapter, ValidationError, WithJsonSchema, model_validator

from hinctl.artifacts.record import Record, Scores, Verdict
from hinctl.data.manifest import Target
from hinctl.errors import listed, quoted, suggestion
from hinctl.schema.strict import Name, Strict, invalid
from hinctl.tasks import TASKS, LinkTask

COSTS = ("latency_us", "size")
UNSEEN = "test_unseen"
LIMITS = ("least", "most", "gap", "drop")
# A score that equals its limit meets it, whatever the last bits of a subtraction say.
ROUNDING = 1e-12


def known_metrics() -> list[str]:
    return [*dict.fromkeys(name for task in TASKS.values() for name in task.METRICS), *COSTS]


def _is_better_lower(metric: str) -> bool:
    return metric in COSTS or any(metric in task.ERRORS for task in TASKS.values())


class Gate(Strict):
    metric: Annotated[str, WithJsonSchema({"enum": known_metrics()})]
    split: Literal["valid", "test", "test_seen", "test_unseen"] | None = None
    model: Literal["student", "teacher"] | None = Field(None, description="By default, the one that is published.")
    least: float | None = None
    most: Annotated[float, WithJsonSchema({"type": ["number", "string"]})] | None = Field(None, gt=0)
    gap: float | None = Field(None, description="How far the student may be behind the teacher.")
    drop: float | None = Field(None, description="How far the model may be behind an earlier run's.")
    since: Name | None = Field(None, description="That run's folder or run.json. By default, the last that passed.")

    @property
    def limits(self) -> dict[str, float]:
        return {name: getattr(self, name) for name in LIMITS if getattr(self, name) is not None}

    @property
    def needs_student(self) -> bool:
        return self.model == "student" or self.gap is not None or self.metric in COSTS

    @model_validator(mode="before")
    @classmethod
    def _size_in_bytes(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("metric") != "size" or "most" not in given:
            return given
        try:
            return given | {"most": int(TypeAdapter(ByteSize).validate_python(given["most"]))}
        except ValidationError as error:
            raise invalid(f"{quoted(given['most'])} is not a size. Write it as 500kB or 20MB.", "most") from error

    @model_validator(mode="after")
    def _limits_fit_metric(self) -> Self:
        if self.metric not in known_metrics():
            raise invalid(f"unknown metric {quoted(self.metric)}. {suggestion(self.metric, known_metrics())}", "metric")
        bound = "most" if _is_better_lower(self.metric) else "least"
        allowed = [bound] if self.metric in COSTS else [bound, "gap", "drop"]
        if not self.limits or set(self.limits) - set(allowed):
            raise invalid(f"a gate on {self.metric} takes its limit from {listed(allowed)}.")
        if self.metric in COSTS and (self.split or self.model == "teacher"):
            raise invalid(f"{self.metric} is the exported student's. Remove 'split' and 'model'.")
        if self.metric not in COSTS and not self.split:
            raise invalid("say which rows to score. Add 'split': valid, test, test_seen or test_unseen.")
        if self.since and self.drop is None:
            raise invalid("'since' goes with 'drop'. Add that, or remove this.", "since")
        for name, limit in self.limits.items():
            if bound == "least" and self.metric != "r2" and (limit > 1 if name == "least" else limit >= 1):
                raise invalid(f"{self.metric} is a fraction. For {limit:g}%, write {limit / 100:g}.", name)
        return self

    def judged(self, has_student: bool) -> str:
        return self.model or ("student" if has_student else "teacher")

    def misfit(self, target: Target) -> str | None:
        """Why this graph can never give the gate its figure."""
        if self.metric in COSTS:
            return None
        metrics = TASKS[target.kind].metric_names(target)
        if self.metric not in metrics:
            return f"this task has no {self.metric}. Choose from {listed(metrics)}."
        test, unseen = target.split["test"], target.split["unseen"]
        sizes = {
            "valid": 1,
            "test": test,
            "test_seen": 0 if target.links else unseen and test - unseen,
            "test_unseen": unseen,
        }
        if not sizes[self.split or ""]:
            return f"the split has no {self.split} part. Choose from {listed(name for name in sizes if sizes[name])}."
        return None


@dataclass(frozen=True)
class Earlier:
    """An earlier run's scores, this run's to hold against them, and on what rows they were taken."""

    before: Scores
    now: Scores
    note: str


def verdicts(gate: Gate, record: Record, earlier: Earlier | None) -> Iterator[Verdict]:
    """With several seeds a limit has to hold for their mean and for the first, whose model is published.

    A limit on the test rows has to hold on the unseen ones too, within their noise.
    """
    model = gate.judged("student" in record.scores)
    for kind, limit in gate.limits.items():
        title = _title(gate, kind, model)
        if kind == "drop" and earlier is None:
            yield Verdict(gate=title, value=None, limit=limit, outcome="skipped", message="no earlier run has passed")
            continue
        try:
            value = _worst_figure(gate, kind, gate.split or "", record, earlier)
        except KeyError:
            message = "not measured in the earlier run, or in this one" if kind == "drop" else "not measured"
            yield Verdict(gate=title, value=None, limit=limit, outcome="failed", message=message)
            continue
        note = earlier.note if earlier and kind == "drop" else ""
        verdict = _judged(title, gate.metric, value, limit, kind == "least", note)
        # There may be no unseen rows, here or in the earlier run, or too few to have the metric.
        runs = [record.scores, *([earlier.before, earlier.now] if earlier and kind == "drop" else [])]
        has_unseen = all(gate.metric in run[model].get(UNSEEN, {}) for run in runs) if gate.split == "test" else False
        # Unseen sources have few links by design, so their lists are worse.
        if has_unseen and not record.task.startswith(f"{LinkTask.KIND} ") and verdict.outcome == "passed":
            verdict = _held_on_unseen(verdict, gate, kind, record, earlier)
        yield verdict


def _held_on_unseen(verdict: Verdict, gate: Gate, kind: str, record: Record, earlier: Earlier | None) -> Verdict:
    value = _worst_figure(gate, kind, UNSEEN, record, earlier)
    noise = _noise(gate.metric, record, gate.judged("student" in record.scores))
    if (verdict.limit - value if kind == "least" else value - verdict.limit) <= noise + ROUNDING:
        return verdict
    on_unseen = f"{value:.4g} on the {record.rows[UNSEEN]:,} unseen rows, whose noise is {noise:.2g}"
    return verdict.model_copy(
        update={"outcome": "failed", "value": value, "message": f"{verdict.message}; but {on_unseen}"}
    )


def _title(gate: Gate, kind: str, model: str) -> str:
    subject = " ".join(filter(None, [gate.split, gate.metric]))
    titles = {"gap": f"gap to the teacher in {subject}", "drop": f"drop in {model} {subject}"}
    return titles.get(kind, f"{model} {subject}")


def _worst_figure(gate: Gate, kind: str, part: str, record: Record, earlier: Earlier | None) -> float:
    if gate.metric in COSTS:
        return record.costs[gate.metric]
    model = gate.judged("student" in record.scores)
    sign = -1 if _is_better_lower(gate.metric) else 1

    def figure(over_seeds: Callable[[list[float]], float]) -> float:
        def of(run: Scores, name: str) -> float:
            return over_seeds(run[name][part][gate.metric])

        if kind == "gap":
            return sign * (of(record.scores, "teacher") - of(record.scores, "student"))
        if kind == "drop" and earlier:
            return sign * (of(earlier.before, model) - of(earlier.now, model))
        return of(record.scores, model)

    return (min if kind == "least" else max)(figure(fmean), figure(itemgetter(0)))


def _noise(metric: str, record: Record, model: str) -> float:
    """How much better the unseen rows' true score may be. Few rows can give too narrow an interval of their own."""
    low, high = record.intervals[model][UNSEEN][metric]
    value = record.scores[model][UNSEEN][metric][0]
    test_low, test_high = record.intervals[model]["test"][metric]
    by_size = (test_high - test_low) / 2 * (record.rows["test"] / record.rows[UNSEEN]) ** 0.5
    return max(value - low if _is_better_lower(metric) else high - value, by_size)


def _judged(title: str, metric: str, value: float, limit: float, is_floor: bool, note: str) -> Verdict:
    def shown(number: float) -> str:
        return f"{number:,.0f} bytes" if metric == "size" else f"{number:,.{4 if abs(number) < 1e4 else 12}g}"

    excess = limit - value if is_floor else value - limit
    has_passed = excess <= ROUNDING
    message = f"{shown(value)}, against at {'least' if is_floor else 'most'} {shown(limit)}"
    message += "" if has_passed else f": missed by {shown(excess)}"
    message += note and f" ({note})"
    return Verdict(gate=title, value=value, limit=limit, outcome="passed" if has_passed else "failed", message=message)
