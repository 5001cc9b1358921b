"""The compiler's passes, in order."""

import hashlib
from itertools import pairwise
from pathlib import Path

from hinctl.compiler import blocks, links, values
from hinctl.compiler.attributes import Attribute, attributes_of
from hinctl.compiler.keys import ForeignKey, check_key, key_of
from hinctl.compiler.labels import label_of, write_labels
from hinctl.compiler.split import hide_unseen, write_split
from hinctl.compiler.sql import Database
from hinctl.compiler.staging import Staged
from hinctl.compiler.writer import Writer
from hinctl.errors import InputError, quoted, suggestion
from hinctl.graph.manifest import Manifest
from hinctl.progress import log
from hinctl.schema.models import Schema


def stage_tables(database: Database, folder: Path, schema: Schema) -> dict[str, Staged]:
    tables = {}
    for name, table in schema.tables.items():
        if table.columns is None:
            raise InputError(f"Table {quoted(name)} lists no 'columns'. List them, or write 'columns: {{}}' for none.")
        needed = [*table.key, *(column for column, _ in table.readings), *filter(None, [table.weight])]
        if name == schema.target[0]:
            needed += [*_task_columns(schema), *schema.task.split.group]
        tables[name] = Staged(database, folder, name, table, needed)
    return tables


def compile_graph(database: Database, schema: Schema, tables: dict[str, Staged]) -> Manifest:
    """Write the atomic graph of the staged tables into `database`."""
    target = tables[schema.target[0]]
    _withhold_task_columns(target, schema)
    foreign_keys = [
        ForeignKey(staged, column, reading, tables[reading.ref])
        for staged in tables.values()
        for column, reading in staged.table.readings
        if reading.ref
    ]
    for staged in tables.values():
        check_key(staged)
    for link in foreign_keys:
        links.check_dangling(link)
    attributes = [attribute for staged in tables.values() for attribute in attributes_of(staged)]
    weights = {name: links.edge_weight(staged) for name, staged in tables.items() if staged.table.edge}
    contents = {
        name: [link.value for link in foreign_keys if link.child is staged]
        + [attribute.atoms.parsed for attribute in attributes if attribute.table is staged]
        for name, staged in tables.items()
    }

    write_split(target, schema.task.split, contents[target.name])
    label = target[schema.target[1]]
    task = write_labels(label, schema)
    hide_unseen(target, foreign_keys)

    writer = Writer(database)
    for staged in tables.values():
        if not staged.table.edge:
            links.write_rows(writer, staged, foreign_keys)
    values.write_vocabularies(writer, attributes)
    for name, staged in tables.items():
        own_keys = [link for link in foreign_keys if link.child is staged]
        own_attributes = [attribute for attribute in attributes if attribute.table is staged]
        if staged.table.edge:
            ends: dict[str, ForeignKey | Attribute] = {each.column: each for each in own_keys}
            ends |= {each.column: each for each in own_attributes}
            links.write_edge_table(writer, staged, [ends[column] for column in staged.table.edge], weights[name])
        else:
            _write_columns(writer, staged, own_keys, own_attributes)

    manifest = Manifest(
        fingerprint="",
        node_types=writer.node_types,
        relations=writer.relations,
        encoders=writer.encoders,
        target=task,
        settings=schema.model_dump(mode="json", exclude_defaults=True),
    )
    _check_metapaths(manifest)
    contents[target.name].append(label_of(label, schema))
    if schema.task.split.column:
        contents[target.name].append(f"lower({target[schema.task.split.column].text})[1]")
    digests = [
        _digest(staged, [weights.get(name) or key_of(staged), *contents[name]]) for name, staged in tables.items()
    ]
    manifest.fingerprint = _fingerprint(manifest, schema, digests)
    writer.finish(manifest)
    return manifest


def _task_columns(schema: Schema) -> list[str]:
    return [schema.target[1], *filter(None, [schema.task.split.column])]


def _withhold_task_columns(target: Staged, schema: Schema) -> None:
    withheld = [target[column] for column in _task_columns(schema)]
    listed = [column for column, _ in target.table.readings if target[column] in withheld]
    for column in listed:
        log.info("Column %r holds the label or the split, so it is not an attribute.", column)
    columns = {name: readings for name, readings in (target.table.columns or {}).items() if name not in listed}
    target.table = target.table.model_copy(update={"columns": columns})


def _write_columns(writer: Writer, staged: Staged, foreign_keys: list[ForeignKey], attributes: list[Attribute]) -> None:
    for link in foreign_keys:
        links.write_foreign_key(writer, link)
    for attribute in attributes:
        if attribute.atoms.value or attribute.atoms.values:
            values.write_value_edges(writer, attribute)
        if attribute.atoms.vector:
            blocks.write_vector(writer, attribute)
    if numbers := [attribute for attribute in attributes if attribute.atoms.number]:
        blocks.write_numbers(writer, staged, numbers)


def _check_metapaths(manifest: Manifest) -> None:
    steps = [(relation.source, relation.target) for relation in manifest.relations if relation.kind != "dense"]
    steps += [(target, source) for source, target in steps]
    for path in manifest.target.metapaths or []:
        if path[0] != manifest.target.table or path[-1] != manifest.target.table:
            raise InputError(f"task.metapaths: {path} must start and end at {quoted(manifest.target.table)}.")
        for step in pairwise(path):
            if step not in steps:
                hint = suggestion(step[1], [there for here, there in steps if here == step[0]])
                raise InputError(f"task.metapaths: no relation joins {quoted(step[0])} to {quoted(step[1])}. {hint}")


def _digest(staged: Staged, contents: list[str]) -> int:
    """A sum over rows, so that neither their order nor the number of threads matters."""
    return staged.database.value(f"SELECT sum(hash(hash(unseen, {', '.join(contents)}))) FROM {staged.sql}") or 0


def _fingerprint(manifest: Manifest, schema: Schema, digests: list[int]) -> str:
    """Covers what the tables mean, and leaves out how their files are named and spelt."""
    split = schema.task.split.model_dump_json()
    description = manifest.model_dump_json(exclude={"settings"}) + split + repr(digests)
    return hashlib.sha256(description.encode()).hexdigest()[:32]
