"""`run.json`: what a run was given, what it did and what it found."""

from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from hinctl.errors import InputError, check_format

FORMAT_VERSION = 1
RECORD = "run.json"


# For each model, part and metric: a value for each seed.
Scores = dict[str, dict[str, dict[str, list[float]]]]
# For each model, part and metric: the two ends of a 95% interval.
Intervals = Scores


class Verdict(BaseModel):
    gate: str
    # None where the figure was not measured.
    value: float | None
    limit: float
    # A drop is skipped in a first run.
    outcome: Literal["passed", "failed", "skipped"]
    message: str


class Step(BaseModel):
    stage: str
    key: str
    # Of the file that it wrote, if any.
    fingerprint: str
    cached: bool
    # When it last really ran.
    seconds: float


class Record(BaseModel):
    format_version: int = FORMAT_VERSION
    name: str
    status: Literal["unfinished", "passed", "failed"] = "unfinished"
    # Why it did not finish, if it was refused.
    error: str | None = None
    started: str
    seconds: float = 0
    versions: dict[str, str]
    recipe: dict[str, Any]
    seeds: list[int]
    # The graph's fingerprint, what it predicts, and the labelled rows of each part.
    graph: str = ""
    task: str = ""
    rows: dict[str, int] = {}
    # Each model's settings in full, and the teacher's selection. These, `metrics` and `files` are the first seed's.
    settings: dict[str, Any] = {}
    # Of the model that is published.
    metrics: dict[str, dict[str, float]] = {}
    scores: Scores = {}
    # These four are `evaluate`'s of the published model. `intervals` has each model's, for the first seed.
    headline: dict[str, Any] | None = None
    differences: dict[str, Any] | None = None
    cross_validated: dict[str, Any] | None = None
    notes: list[str] = []
    intervals: Intervals = {}
    costs: dict[str, float] = {}
    gates: list[Verdict] = []
    stages: list[Step] = []
    # Within the run folder.
    files: dict[str, str] = {}
    published: list[str] = []


def read_record(path: Path) -> Record:
    try:
        record = Record.model_validate_json(path.read_bytes())
    except (OSError, ValidationError) as error:
        raise InputError(
            f"{path} is missing, or is not the record of a run. Give a {RECORD} of 'hinctl run'."
        ) from error
    check_format(path, record.format_version, FORMAT_VERSION)
    return record


def record_in(folder: Path) -> Record | None:
    with suppress(InputError):
        return read_record(folder / RECORD)
    return None
