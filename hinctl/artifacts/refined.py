"""`refined.yaml`: a selection that a person can read and edit."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator

from hinctl.data.manifest import Manifest
from hinctl.errors import InputError, check_format, listed, quoted, suggestion
from hinctl.files import PathLike, replacing
from hinctl.graph.selection import DEFAULT_DEPTH, MAX_DEPTH, Selection, atomic, vanilla
from hinctl.progress import log
from hinctl.schema.strict import Strict
from hinctl.schema.yaml_file import YamlFile, inline

FORMAT_VERSION = 1
DEFAULT_PATH = Path("refined.yaml")
BUILT_IN = {"vanilla": vanilla, "atomic": atomic}


class RecommendedConfig(Strict):
    """The teacher that `train` makes on a selection, unless told otherwise."""

    model: str | None = None
    # Whether boosted trees join it, if they lower its validation loss.
    trees: bool = False
    # For each model, the settings that differ from its defaults.
    settings: dict[str, dict[str, Any]] = Field(default_factory=dict)


class Rung(Strict):
    name: str
    # How many finished all of its folds, vanilla included.
    candidates: int
    folds: int
    model: str
    narrow: bool
    # Vanilla's held-out loss, and the other candidates' in ascending order.
    vanilla_loss: float | None = None
    losses: list[float] = Field(default_factory=list)


class SearchRecord(Strict):
    budget: int
    seed: int
    strategy: str = "genetic"
    genomes: int | None = None
    # Distinct candidates that were scored in closed form, and that were really trained.
    sieved: int
    trained: int
    rungs: list[Rung] = Field(default_factory=list)
    # Trainings, not candidates.
    failed: int = 0
    tuning_trials: int = 0
    pruned: int = 0
    cut_short: bool = False
    # On the last rung. None if there was no time for any.
    loss: float | None = None
    vanilla_loss: float | None = None
    # The winner's loss under each model of the finals, before tuning.
    models: dict[str, float] = Field(default_factory=dict)
    # Each candidate that beat all before it: its number, from 1, and its score.
    progress: list[tuple[int, float]] = Field(default_factory=list)
    # For each "node" and "edge" that is on, how far the sieve's error rises without it.
    costs: dict[str, dict[str, float]] = Field(default_factory=dict)


class Refined(Strict):
    format_version: int = FORMAT_VERSION
    # Left out, the selection applies to any graph that has its names.
    graph: str | None = None
    depth: int = Field(ge=0, le=MAX_DEPTH)
    nodes: dict[str, bool]
    edges: dict[str, bool] | None = None
    teacher: RecommendedConfig | None = None
    search: SearchRecord | None = None

    @field_validator("search", mode="wrap")
    @classmethod
    def _only_a_record(cls, given: Any, parse: ValidatorFunctionWrapHandler) -> SearchRecord | None:
        with suppress(ValidationError):
            return parse(given)
        return None


def open_refined(path: Path) -> tuple[YamlFile, Refined]:
    file = YamlFile(path)
    version = file.content.get("format_version") if isinstance(file.content, dict) else None
    if isinstance(version, str) and version.isdecimal():
        check_format(path, int(version), FORMAT_VERSION)
    return file, file.parse(Refined)


def default_selections(manifest: Manifest) -> dict[str, Selection]:
    """The built-in ones that differ, by name."""
    names = {make(manifest).live(manifest): name for name, make in BUILT_IN.items()}
    return {name: selection for selection, name in names.items()}


def choose_selection(
    source: PathLike | None, manifest: Manifest, hin: Path, depth: int = DEFAULT_DEPTH
) -> tuple[Selection, RecommendedConfig]:
    """What --selection means: a built-in name or a file; by default `refined.yaml` if there is one, else vanilla."""
    if source is None:
        source = DEFAULT_PATH if DEFAULT_PATH.exists() else "vanilla"
    if isinstance(source, str) and source in BUILT_IN:
        return BUILT_IN[source](manifest, depth).live(manifest), RecommendedConfig()
    if not Path(source).is_file():
        raise InputError(f"--selection {quoted(source)} is no file. Give vanilla, atomic, or a file like refined.yaml.")
    return read_selection(Path(source), manifest, hin)


def read_selection(path: Path, manifest: Manifest, hin: Path) -> tuple[Selection, RecommendedConfig]:
    file, refined = open_refined(path)
    if refined.graph not in (None, manifest.fingerprint):
        command = f"hinctl refine {hin}" + ("" if path == DEFAULT_PATH else f" -o {path}")
        raise InputError(f"{path} was made for another graph than {hin}. Run: {command}")

    def switched_on(section: str, switches: dict[str, bool], names: tuple[str, ...]) -> tuple[str, ...]:
        for name in switches:
            if name not in names:
                raise file.error((section, name), f"{hin} has nothing named {quoted(name)}. {suggestion(name, names)}")
        return tuple(name for name in names if switches.get(name))

    everything = atomic(manifest)
    nodes = switched_on("nodes", refined.nodes, everything.nodes)
    selection = Selection(nodes, switched_on("edges", refined.edges or {}, everything.edges), refined.depth)
    live = selection.live(manifest)
    if idle := [name for name in selection.edges if name not in live.edges]:
        log.info(
            "%s: %s cannot reach the target within depth %d, and does nothing.", path, listed(idle), selection.depth
        )
    if not live.nodes:
        raise file.error(("nodes",), "no node type that is linked to the target is on. Set at least one to true.")
    return live, refined.teacher or RecommendedConfig()


def write_refined(
    path: Path, manifest: Manifest, selection: Selection, recommended: RecommendedConfig, search: SearchRecord
) -> None:
    nodes = [(name, name in selection.nodes, f"nodes: {count:,}") for name, count in manifest.node_counts().items()]
    edge_counts = {relation.name: relation.count for relation in manifest.relations}
    edges = [(name, name in selection.edges, f"edges: {count:,}") for name, count in edge_counts.items()]
    text = f"""\
# The schema that 'hinctl refine' chose. Edit it freely: train and distill read it, and the next refine replaces it.
format_version: {FORMAT_VERSION}
graph: {inline(manifest.fingerprint)}

# Layers of message passing.
depth: {selection.depth}

# true: each node of this type has a learned identity, which the rows linked to it see as a feature.
nodes:
{_switches(nodes)}

# true: messages pass along this relation, in both directions.
edges:
{_switches(edges)}

# The model that train makes, and the settings that differ from its defaults. --model and --set come before these.
{_section("teacher", recommended)}
# A record of the search. The losses are cross-validated; the winner's is optimistic, as it was chosen for it.
{_section("search", search)}"""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def _section(name: str, content: Strict) -> str:
    return yaml.safe_dump(
        {name: content.model_dump(mode="json", exclude_none=True)}, sort_keys=False, default_flow_style=None, width=120
    )


def _switches(switches: list[tuple[str, bool, str]]) -> str:
    entries = [(f"  {inline(name)}: {str(is_on).lower()}", note) for name, is_on, note in switches]
    width = max((len(entry) for entry, _ in entries), default=0)
    return "\n".join(f"{entry:<{width}}  # {note}" for entry, note in entries)
