"""Inference from start to finish: for a folder with no schema, or for the tables whose columns a schema leaves out."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from hinctl.compiler.labels import known_labels, read_label
from hinctl.compiler.plan import Plan
from hinctl.data.keys import is_unique
from hinctl.data.kinship import descendants
from hinctl.data.sources.catalog import Entry
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.errors import InputError, quoted, suggestion
from hinctl.leaks.check import Leak, find_leaks
from hinctl.progress import log
from hinctl.schema.models import Schema, TaskSettings, table_named
from hinctl.schema.strict import first_problem
from hinctl.schema_inference.columns import choose_type, find_separator, share_node_types
from hinctl.schema_inference.draft import LEAK, Choice, Draft, commented, one_line
from hinctl.schema_inference.edge_tables import infer_edge_table, make_edge_table
from hinctl.schema_inference.folder import open_folder
from hinctl.schema_inference.foreign_keys import adopt_declared, infer_composite_foreign_keys, infer_foreign_keys
from hinctl.schema_inference.hindsight import mark_hindsight
from hinctl.schema_inference.keys import infer_composite_key, infer_single_key
from hinctl.schema_inference.label_owner import group_by_label_owner
from hinctl.schema_inference.split import find_split_column, infer_random_split
from hinctl.schema_inference.times import (
    find_time,
    infer_time,
    is_events,
    leave_out_undated,
    refuse_unsaid_time,
    settle_undated,
)
from hinctl.temporal.build import TimedTask
from hinctl.temporal.forecast import DEFAULT_LABEL
from hinctl.temporal.links import TimedLinks, has_timed_links

HEADING = "# Inferred by 'hinctl init'. Each comment gives the evidence for its line: check them, and edit freely."


@dataclass
class Inferred:
    drafts: dict[str, Draft]
    # The task's settings.
    task: dict[str, Choice]
    # On the tables that are left out.
    notes: list[str] = field(default_factory=list)

    @property
    def tables(self) -> dict[str, Staged]:
        return {name: draft.staged for name, draft in self.drafts.items()}

    def schema(self, settled_only: bool = False) -> Schema:
        tables = {name: draft.table(settled_only) for name, draft in self.drafts.items()}
        try:
            return Schema.model_validate(
                {"tables": tables, "task": {name: choice.reading for name, choice in self.task.items()}}
            )
        except ValidationError as error:
            location, message = first_problem(error)
            raise InputError(f"{'.'.join(map(str, location))}: {message}") from error

    def yaml(self) -> str:
        tables = [line for draft in self.drafts.values() for line in draft.yaml_lines()]
        return "\n".join(
            [
                HEADING,
                *(f"# {one_line(note)}" for note in self.notes),
                "tables:",
                *tables,
                "task:",
                *commented(self.task, indent=2),
                "",
            ]
        )


def infer_schema(
    workspace: Workspace, folder: Path, target: str, encoding: str | None = None, changes: dict[str, Any] | None = None
) -> Inferred:
    """`changes` are settings of the split."""
    drafts, entries, main, label = open_folder(workspace, folder, target, encoding)
    split_column = find_split_column(main, label)
    withheld = {
        name: set(filter(None, [label, split_column])) if draft is main else set() for name, draft in drafts.items()
    }
    _describe_tables(drafts, entries, main, withheld)
    split = ({"column": split_column} if split_column else {}) | (changes or {})
    given_split = {"split": Choice(split, "")} if split else {}
    if label is None:
        time = find_time(main, with_periods=True)
        make_edge_table(main, any(main.name in draft.parents() for draft in drafts.values()))
        inferred = Inferred(drafts, {"link": Choice(main.name, "")} | given_split)
        if time and not split_column:
            log.info("%s is dated, so its links are split by %s.", main.name, time.reading)
            for draft in drafts.values():
                infer_time(draft)
            main.settings["time"] = Choice(time.reading, f"{time.why}; the later links are held out")
            _prepare_for_time(inferred, main, None)
            schema = Schema.model_construct(
                tables={name: draft.table() for name, draft in drafts.items()}, task=TaskSettings(link=[main.name])
            )
            undated = [name for name in drafts if schema.repeats_links(name) and not schema.time_of(name)]
            inferred.notes += leave_out_undated(drafts, undated)
        return inferred
    inferred = Inferred(drafts, {"predict": Choice(f"{main.name}.{label}", "")})
    for draft in drafts.values():
        infer_time(draft)
    if (time := main.settings.get("time")) and is_events(main, time.reading, drafts):
        time.why += "; each row is predicted at this time"
        log.info("%s is of dated events. Each row is predicted at its %s, from earlier rows.", main.name, time.reading)
        _prepare_for_time(inferred, main, label)
        inferred.notes.append(
            "To let each row read earlier labels, say when they become known, as in 'task.known: 2d'."
        )
        _settle_task(inferred, lambda: inferred.task.update(given_split))
        return inferred
    if time:
        main.settings["time"] = Choice("none", f"its rows are things, not events, although {time.reading} dates them")

    def choose_split(owner: Choice | None) -> None:
        named = Choice({"column": split_column}, "it names each row's part") if split_column else None
        split = named or owner or infer_random_split(main, label) or Choice({}, "")
        split.reading |= changes or {}
        inferred.task.pop("split", None)
        if split.reading:
            inferred.task["split"] = split

    plan = _settle_task(inferred, partial(choose_split, None))
    if not split_column and (owner := group_by_label_owner(plan, read_label(plan))):
        _settle_task(inferred, partial(choose_split, owner))
    return inferred


def infer_forecast(workspace: Workspace, folder: Path, task: dict[str, str], encoding: str | None = None) -> Inferred:
    """`task` has the forecast's settings."""
    drafts, entries, main, _ = open_folder(workspace, folder, task["forecast"], encoding, is_forecast=True)
    if not (over := table_named(task["over"], drafts)):
        raise InputError(f"--over {quoted(task['over'])} is no table in {folder}. {suggestion(task['over'], drafts)}")
    _describe_tables(drafts, entries, main, {name: set() for name in drafts})
    for draft in drafts.values():
        infer_time(draft)
    if not any("time" in draft.settings for draft in drafts.values()):
        for draft in (draft for draft in drafts.values() if draft is not main):
            infer_time(draft, with_periods=True)
    settings = task | {"forecast": main.name, "over": over[0], "label": task.get("label", DEFAULT_LABEL)}
    inferred = Inferred(drafts, {name: Choice(value, "") for name, value in settings.items()})
    if over[0] in settle_undated(drafts, main.name, True) or "time" not in drafts[over[0]].settings:
        remedy = "Write a schema that gives it 'time: COLUMN'; 'hinctl init --target' writes one to start from."
        raise InputError(f"No column of {quoted(over[0])} is plainly the date on which its rows came to be. {remedy}")
    _prepare_for_time(inferred, main, None)
    _settle_task(inferred)
    return inferred


def _describe_tables(
    drafts: dict[str, Draft], entries: dict[str, Entry], main: Draft, withheld: dict[str, set[str]]
) -> None:
    _find_keys(drafts, entries, withheld)
    _find_columns(drafts, entries, withheld)
    referred_to = {parent for draft in drafts.values() for parent in draft.parents()}
    for draft in drafts.values():
        if draft is not main and draft.name not in referred_to:
            infer_edge_table(draft)


def _prepare_for_time(inferred: Inferred, main: Draft, label: str | None) -> None:
    inferred.notes += leave_out_undated(inferred.drafts, settle_undated(inferred.drafts, main.name, label is None))
    mark_hindsight(inferred.drafts, main, label)


def complete_schema(schema: Schema, tables: dict[str, Staged]) -> Schema:
    """The schema with the columns inferred for each table that lists none."""
    drafts = {name: Draft(tables[name], table) for name, table in schema.tables.items()}
    if all(table.columns is not None for table in schema.tables.values()):
        refuse_unsaid_time(schema, drafts)
        return schema
    withheld = {
        name: {tables[name][column].name for column in (*schema.task_columns(name), *filter(None, [table.weight]))}
        for name, table in schema.tables.items()
    }
    _find_columns(drafts, {}, withheld)
    task = {name: Choice(value, "") for name, value in schema.task.model_dump(exclude_defaults=True).items()}
    inferred = Inferred(drafts, task)
    refuse_unsaid_time(schema, drafts)
    for draft in drafts.values():
        is_snapshot = schema.task.link and not schema.is_timed
        if draft.is_open and draft.given.time is None and not is_snapshot and draft.name != schema.subject:
            infer_time(draft)
    if schema.is_timed:
        settle_undated(drafts, schema.subject, bool(schema.task.forecast))
        mark_hindsight(drafts, drafts[schema.subject], schema.target[1] if schema.task.predict else None)
    if not schema.task.link:
        _settle_task(inferred)
    return inferred.schema()


def _find_keys(drafts: dict[str, Draft], entries: dict[str, Entry], withheld: dict[str, set[str]]) -> None:
    for name, draft in drafts.items():
        if (declared := entries[name].declared) and declared.key:
            # Where every reference is to some other unique columns, those are what identifies a row.
            declarations = [entry.declared for entry in entries.values() if entry.declared]
            foreign_keys = [foreign_key for other in declarations for foreign_key in other.foreign_keys]
            used = {tuple(to or declared.key) for _, parent, to in foreign_keys if parent.casefold() == name.casefold()}
            key = list(used.pop()) if len(used) == 1 else declared.key
            is_other = sorted(key) != sorted(declared.key) and is_unique([draft.staged[column] for column in key])
            draft.set_key(key if is_other else declared.key, "declared")
        else:
            infer_single_key(draft, [other for other in drafts.values() if other is not draft], withheld[name])


def _find_columns(drafts: dict[str, Draft], entries: dict[str, Entry], withheld: dict[str, set[str]]) -> None:
    everything = list(drafts.values())
    open_drafts = [draft for draft in drafts.values() if draft.is_open]
    undeclared = []
    for draft in open_drafts:
        entry = entries.get(draft.name)
        if entry and entry.declared and entry.declared.foreign_keys:
            file = draft.staged.source.files
            siblings = {
                entries[other.name].stem.casefold(): other for other in everything if other.staged.source.files == file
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
        for cells in draft.staged.label_sources:
            draft.columns[cells.name] = Choice("ignore", "the label is made from it")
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


def _settle_task(inferred: Inferred, choose_split: Callable[[], None] | None = None) -> Plan:
    """Decide the task's kind, and leave out leaks. Leaving one out can move rows between parts, so this repeats.

    `choose_split` is None where the user wrote the task.
    """
    while True:
        if choose_split:
            choose_split()
        schema = inferred.schema(settled_only=True)
        if has_timed_links(schema):
            return TimedLinks(schema, inferred.tables).compiled()[0]
        timed = TimedTask(schema, inferred.tables) if schema.is_timed else None
        plan = timed.plan_without_past if timed else Plan(schema, inferred.tables)
        if choose_split and "kind" not in inferred.task:
            label = read_label(plan)
            sep = find_separator(known_labels(plan)) if label.task.KIND == "classify" else None
            inferred.task["kind"] = Choice(
                "multilabel" if sep else label.task.KIND, "from the training and validation rows"
            )
            if sep:
                inferred.task["sep"] = Choice(sep, "")
            continue
        if timed:
            found = timed.leaks(plan, [])
        else:
            found = [leak for leak in find_leaks(plan, read_label(plan)) if not _is_late(leak, inferred)]
        # What the user wrote is for the user to change: the compiler will ask.
        leaks = [leak for leak in found if (draft := inferred.drafts[leak.table.name]).is_open and not draft.given.edge]
        if not leaks:
            return plan
        for leak in leaks:
            _leave_out(inferred.drafts[leak.table.name], leak)


def _is_late(leak: Leak, inferred: Inferred) -> bool:
    """Whether it is the time of the target's child rows. Without it their number would still tell the label."""
    schema = inferred.schema(settled_only=True)
    draft = inferred.drafts[leak.table.name]
    if leak.column != draft.table().time or draft.name not in descendants(schema.subject, schema.joins)[1:]:
        return False
    if draft.is_open and leak.column in draft.columns:
        draft.columns[leak.column].why = f"TO SETTLE: {leak.reason}. Add 'at: DATE' to the task"
    inferred.notes.append(f"Some rows of {draft.name} are later than the label. Say when that was made: 'task.at'.")
    return True


def _leave_out(draft: Draft, leak: Leak) -> None:
    log.warning("Left out %s.%s: %s.", draft.name, leak.column, leak.reason)
    draft.columns[leak.column] = Choice("ignore", LEAK + leak.reason)
    weight = draft.settings.pop("weight", None)
    if weight and weight.reading != leak.column:
        draft.columns[weight.reading] = Choice("number", "every value is a number")
    if not weight or weight.reading != leak.column:
        draft.settings.pop("edge", None)
