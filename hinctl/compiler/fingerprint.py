"""A hash of what the tables mean. It leaves out how their files are named, spelt and sorted."""

import hashlib
from typing import Any

from hinctl.compiler.labels import Label
from hinctl.compiler.links import edge_weight
from hinctl.compiler.pairs import is_link
from hinctl.compiler.plan import Plan
from hinctl.data.keys import key_of
from hinctl.data.manifest import Manifest
from hinctl.data.split import named_part
from hinctl.data.staging import Staged


def fingerprint(plan: Plan, label: Label | None, manifest: Manifest) -> str:
    # Scales follow from the cells, and a sentence encoder's last digits differ between machines.
    incidental: dict[str, Any] = {"mean": True, "scale": True, "profile": True, "settings": {"spelling"}}
    left_out: dict[str, Any] = dict.fromkeys(("settings", "raw_columns", "is_large", "skipped_rows", "timing"), True)
    left_out |= {"encoders": {"__all__": incidental}, "node_types": {"__all__": {"spelling"}}}
    optional = ("metric", "positive", "exclude", "link_timing", "is_split_drawn")
    left_out["target"] = {"link_timing": {"settings", "spellings"}}
    left_out["target"] |= {name: True for name in optional if not getattr(manifest.target, name)}
    description = manifest.model_dump_json(exclude=left_out)
    digests = [_digest(plan, label, staged) for staged in plan.tables.values()]
    split = plan.schema.task.split.model_dump_json(exclude={"time"})
    return hashlib.sha256(f"{description}{split}{digests}".encode()).hexdigest()[:32]


def _digest(plan: Plan, label: Label | None, staged: Staged) -> int:
    """A sum over rows, so that neither their order nor the number of threads matters."""
    task = plan.schema.task
    contents = [foreign_key.value for foreign_key in plan.foreign_keys_of(staged)]
    for attribute in plan.attributes_of(staged):
        # Sets and words follow from a cell's text, which is far quicker to hash.
        is_text = attribute.atoms.values and not attribute.atoms.number
        contents.append(staged[attribute.column].text if is_text else attribute.atoms.parsed)
    contents += [edge_weight(staged), is_link(staged, task)] if staged.table.edge else [key_of(staged)]
    if label and label.cells.table is staged:
        contents += [label.parsed, *plan.grouping]
    if task.split.column and plan.schema.task_columns(staged.name):
        contents.append(named_part(staged[task.split.column]))
    return staged.workspace.value(f"SELECT sum(hash(hash({', '.join(contents)}))) FROM {staged.sql}") or 0
