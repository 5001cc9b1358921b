"""Inference from start to finish: for a folder with no schema, or for the tables whose columns a schema leaves out."""

from dataclasses import dataclass
from pathlib import Path

from hinctl.compiler.labels import known_labels, read_label
from hinctl.compiler.loading import load_table
from hinctl.compiler.plan import Plan
from hinctl.compiler.sources.catalog import Entry, list_tables
from hinctl.compiler.sql import Database
from hinctl.compiler.staging import Staged
from hinctl.errors import InputError, quoted, suggestion
from hinctl.inference.columns import choose_type, find_separator, share_node_types
from hinctl.inference.draft import Choice, Draft, commented
from hinctl.inference.edge_tables import infer_edge_table
from hinctl.inference.foreign_keys import adopt_declared, infer_composite_foreign_keys, infer_foreign_keys
from hinctl.inference.keys import infer_composite_key, infer_single_key
from hinctl.inference.split import find_split_column, infer_group
from hinctl.leaks.check import Leak, find_leaks
from hinctl.progress import log
from hinctl.schema.models import Schema, Table, Task, split_target

HEADING = "# Inferred by 'hinctl init'. Each comment gives the evidence for its line: check them, and edit freely."


@dataclass
class Inferred:
    drafts: dict[str, Draft]
    # The task's settings.
    task: dict[str, Choice]

    @property
    def tables(self) -> dict[str, Staged]:
        return {name: draft.staged for name, draft in self.drafts.items()}

    def schema(self, settled_only: bool = False) -> Schema:
        tables = {name: draft.table(settled_only) for name, draft in self.drafts.items()}
        return Schema(tables=tables, task=Task.model_validate({name: each.reading for name, each in self.task.items()}))

    def yaml(self) -> str:
        tables = [line for draft in self.drafts.values() for line in draft.yaml_lines()]
        return "\n".join([HEADING, "tables:", *tables, "task:", *commented(self.task, indent=2), ""])


def infer_schema(
    database: Database, folder: Path, target: str, encoding: str | None = None, seed: int | None = None
) -> Inferred:
    entries = {entry.name: entry for entry in list_tables(folder)}
    if not entries:
        raise InputError(
            f"{folder} holds no tables. hinctl reads .csv, .tsv, .parquet, .jsonl, SQLite and DuckDB files."
        )
    if not (parts := split_target(target, entries)):
        hint = suggestion(target.partition(".")[0], entries)
        raise InputError(f"--target {quoted(target)} is not TABLE.COLUMN for a table in {folder}. {hint}")
    drafts = {}
    for name, entry in entries.items():
        given = Table(source=entry.source, encoding=encoding if entry.is_text else None)
        drafts[name] = Draft(load_table(database, folder, name, given, parts[1:] if name == parts[0] else ()), given)
    main = drafts[parts[0]]
    label = main.staged[parts[1]].name
    split_column = find_split_column(main, label)
    withheld = {name: {label, split_column or label} if draft is main else set() for name, draft in drafts.items()}

    _find_keys(drafts, entries, withheld)
    _find_columns(drafts, entries, withheld)
    referred_to = {parent for draft in drafts.values() for parent in draft.parents()}
    for draft in drafts.values():
        if draft is not main and draft.name not in referred_to:
            infer_edge_table(draft)

    task = {"predict": Choice(f"{main.name}.{label}", "")}
    if split_column:
        task["split"] = Choice({"column": split_column}, "it names each row's part")
    elif group := infer_group(main, label):
        task["split"] = group
    if seed:
        task.setdefault("split", Choice({}, "")).reading["seed"] = seed
    inferred = Inferred(drafts, task)
    _settle_task(inferred, is_ours=True)
    return inferred


def complete_schema(schema: Schema, tables: dict[str, Staged]) -> Schema:
    """The schema with the columns inferred for each table that lists none."""
    if all(table.columns is not None for table in schema.tables.values()):
        return schema
    drafts = {name: Draft(tables[name], table) for name, table in schema.tables.items()}
    withheld = {
        name: {tables[name][column].name for column in (*schema.task_columns(name), *filter(None, [table.weight]))}
        for name, table in schema.tables.items()
    }
    _find_columns(drafts, {}, withheld)
    task = {name: Choice(value, "") for name, value in schema.task.model_dump(exclude_defaults=True).items()}
    inferred = Inferred(drafts, task)
    if schema.task.predict:
        _settle_task(inferred, is_ours=False)
    return inferred.schema()


def _find_keys(drafts: dict[str, Draft], entries: dict[str, Entry], withheld: dict[str, set[str]]) -> None:
    for name, draft in drafts.items():
        if (declared := entries[name].declared) and declared.key:
            draft.set_key(declared.key, "declared")
        else:
            infer_single_key(draft, [other for other in drafts.values() if other is not draft], withheld[name])


def _find_columns(drafts: dict[str, Draft], entries: dict[str, Entry], withheld: dict[str, set[str]]) -> None:
    everything, open_drafts = list(drafts.values()), [draft for draft in drafts.values() if draft.is_open]
    undeclared = []
    for draft in open_drafts:
        entry = entries.get(draft.name)
        if entry and entry.declared and entry.declared.foreign_keys:
            file = draft.staged.source.files
            siblings = {
                entries[each.name].stem.casefold(): each for each in everything if each.staged.source.files == file
            }
            adopt_declared(draft, entry.declared, siblings)
            for column in withheld[draft.name]:
                draft.columns.pop(column, None)
        else:
            undeclared.append(draft)
        infer_foreign_keys(draft, everything, withheld[draft.name])
        if entry and not draft.key:
            infer_composite_key(draft, withheld[draft.name])
    for draft in undeclared:
        infer_composite_foreign_keys(draft, everything)
    for draft in open_drafts:
        _type_the_rest(draft, withheld[draft.name])
        for column, choice in draft.columns.items():
            if choice.is_notable:
                log.warning("%s.%s: %s", draft.name, column, choice.why)
    share_node_types(open_drafts)


def _type_the_rest(draft: Draft, withheld: set[str]) -> None:
    ends = {draft.staged[name].name: name for name in draft.given.edge or []}
    for name, profile in draft.profiles.items():
        if ends and name not in ends:
            draft.columns.pop(name, None)
        elif name not in draft.columns and name not in withheld and (ends or [name] != draft.key):
            draft.columns[name] = Choice("category", "an end of the edge") if ends else choose_type(profile)


def _settle_task(inferred: Inferred, is_ours: bool) -> None:
    """Decide the task's kind, and leave out leaks. Leaving a column out can move a keyless row, so this repeats."""
    while True:
        plan = Plan(inferred.schema(settled_only=True), inferred.tables)
        if is_ours and "kind" not in inferred.task:
            label = read_label(plan)
            sep = find_separator(known_labels(plan)) if label.kind == "classify" else None
            inferred.task["kind"] = Choice("multilabel" if sep else label.kind, "from the training and validation rows")
            if sep:
                inferred.task["sep"] = Choice(sep, "")
            plan.schema = inferred.schema(settled_only=True)
        found = find_leaks(plan, read_label(plan))
        # What the user wrote is for the user to change: the compiler will ask.
        leaks = [leak for leak in found if (draft := inferred.drafts[leak.table.name]).is_open and not draft.given.edge]
        if not leaks:
            return
        for leak in leaks:
            _leave_out(inferred.drafts[leak.table.name], leak)


def _leave_out(draft: Draft, leak: Leak) -> None:
    log.warning("Left out %s.%s: %s.", draft.name, leak.column, leak.reason)
    draft.columns[leak.column] = Choice("ignore", f"LEAK: {leak.reason}")
    weight = draft.settings.pop("weight", None)
    if weight and weight.reading != leak.column:
        draft.columns[weight.reading] = Choice("number", "every value is a number")
    if not weight or weight.reading != leak.column:
        draft.settings.pop("edge", None)
