"""Writing a plan's graph."""

from itertools import pairwise

from hinctl.compiler import blocks, links, values
from hinctl.compiler.fingerprint import fingerprint
from hinctl.compiler.labels import Label, write_labels
from hinctl.compiler.pairs import is_link, write_pairs
from hinctl.compiler.plan import Plan
from hinctl.compiler.profiles import complete_profiles
from hinctl.compiler.raw_rows import is_large, write_raw_rows
from hinctl.compiler.timed_pairs import write_timed_pairs
from hinctl.compiler.writer import Writer
from hinctl.data.manifest import FORMAT_VERSION, Manifest, Target
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.data.timing import LinkTiming, Timing
from hinctl.errors import InputError, quoted, suggestion
from hinctl.tasks import TASKS


def write_graph(
    workspace: Workspace, plan: Plan, label: Label | None, device: str, timing: Timing | LinkTiming | None = None
) -> Manifest:
    """`label` is None for a link task. `device` is for sentence encoders."""
    writer = Writer(workspace)
    task = plan.schema.task
    target = write_labels(plan, label) if label else None
    for staged in plan.tables.values():
        if not staged.table.edge:
            links.write_rows(writer, staged, plan.foreign_keys)
    values.write_vocabularies(writer, plan.attributes)
    for staged in plan.tables.values():
        if staged.table.edge:
            links.write_edge_table(writer, staged, plan.ends_of(staged), is_link(staged, task))
        else:
            _write_columns(writer, plan, staged, device)
    predicted = [(plan.tables[name], plan.ends_of(plan.tables[name])) for name in task.link]
    complete_profiles(plan, writer.encoders)
    if isinstance(timing, LinkTiming):
        target, timing = write_timed_pairs(writer, task, predicted, timing), None
    manifest = Manifest(
        target=target or write_pairs(writer, task, predicted),
        node_types=writer.node_types,
        relations=writer.relations,
        encoders=writer.encoders,
        settings=plan.schema.model_dump(mode="json", exclude_defaults=True),
        raw_columns=write_raw_rows(plan) if label else {},
        is_large=is_large(plan),
        skipped_rows={name: staged.source.skipped for name, staged in plan.tables.items() if staged.source.skipped},
        timing=timing,
        fingerprint="",
    )
    if timing or task.link or any(relation.is_named_block for relation in manifest.relations):
        manifest.format_version = FORMAT_VERSION
    manifest.target.metric = task.metric
    manifest.target.positive = task.positive
    _check_metric(manifest.target)
    _check_positive(manifest.target)
    _check_metapaths(manifest)
    manifest.fingerprint = fingerprint(plan, label, manifest)
    writer.finish(manifest)
    return manifest


def _write_columns(writer: Writer, plan: Plan, staged: Staged, device: str) -> None:
    for foreign_key in plan.foreign_keys_of(staged):
        links.write_foreign_key(writer, foreign_key)
    attributes = plan.attributes_of(staged)
    for attribute in attributes:
        if attribute.atoms.value or attribute.atoms.values:
            values.write_value_edges(writer, attribute)
        if attribute.atoms.vector or attribute.atoms.sentence:
            blocks.write_vector(writer, attribute, device)
    numbers = [attribute for attribute in attributes if attribute.atoms.number]
    if plain := [attribute for attribute in numbers if not attribute.reading.node_type]:
        blocks.write_numbers(writer, staged, plain)
    if named := [attribute for attribute in numbers if attribute.reading.node_type]:
        blocks.write_named_blocks(writer, staged, named)


def _check_metric(target: Target) -> None:
    names = TASKS[target.kind].metric_names(target)
    if target.metric and target.metric not in names:
        raise InputError(f"task.metric: this task has no {quoted(target.metric)}. {suggestion(target.metric, names)}")


def _check_positive(target: Target) -> None:
    if target.positive and (len(target.classes) != 2 or target.kind == "multilabel"):
        raise InputError("task.positive is for a label of two classes that exclude each other. Remove it.")
    if target.positive and target.positive not in target.classes:
        hint = suggestion(target.positive, target.classes)
        raise InputError(f"task.positive: there is no class {quoted(target.positive)}. {hint}")


def _check_metapaths(manifest: Manifest) -> None:
    steps = [(relation.source, relation.target) for relation in manifest.relations if not relation.is_dense]
    steps += [(target, source) for source, target in steps]
    for path in manifest.target.metapaths or []:
        if path[0] != manifest.target.table or path[-1] != manifest.target.table:
            raise InputError(f"task.metapaths: {path} must start and end at {quoted(manifest.target.table)}.")
        for step in pairwise(path):
            if step not in steps:
                hint = suggestion(step[1], [there for here, there in steps if here == step[0]])
                raise InputError(f"task.metapaths: no relation joins {quoted(step[0])} to {quoted(step[1])}. {hint}")
