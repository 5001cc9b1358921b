"""The columns that become attribute nodes, each with its name in the graph."""

from dataclasses import dataclass
from pathlib import Path

from hinctl.columns import type_of
from hinctl.columns.base import Atoms
from hinctl.compiler.sentences import encoder_identity
from hinctl.data.manifest import Encoder, numbers_of
from hinctl.data.staging import Staged
from hinctl.schema.models import Reading, Table


@dataclass(frozen=True)
class Attribute:
    """One reading of one column."""

    table: Staged
    column: str
    reading: Reading
    atoms: Atoms
    # The name of its relation, and of its node type unless the reading gives one.
    name: str

    @property
    def node_type(self) -> str:
        return self.reading.node_type or self.name

    @property
    def block(self) -> str:
        """The relation of a number."""
        return numbers_of(self.table.name, self.reading.node_type)

    @property
    def is_entity(self) -> bool:
        return bool(self.table.table.edge) if self.reading.entity is None else self.reading.entity

    def encoder(self, relation: str, outliers: int = 0, **fitted: list[float]) -> Encoder:
        settings = self.reading.model_dump(include={"sep", "missing", "invalid", "encoder"}, exclude_defaults=True)
        if spelling := self.table.spellings.get(self.table[self.column].name.casefold()):
            settings["spelling"] = spelling
        if self.reading.encoder and Path(self.reading.encoder).is_dir():
            settings["encoder_files"] = encoder_identity(self.reading.encoder)
        if outliers:
            settings["outliers"] = outliers
        return Encoder(
            table=self.table.name,
            column=self.column,
            type=self.reading.type,
            relation=relation,
            settings=settings,
            **fitted,
        )


def relation_name(name: str, table: Table, column: str, reading: Reading) -> str:
    """`table.column`, with a suffix where the column is read in several ways."""
    several = sum(other == column for other, _ in table.readings) > 1
    return f"{name}.{column}" + (f"/{reading.node_type or reading.ref or reading.type}" if several else "")


def attributes_of(staged: Staged) -> list[Attribute]:
    table = staged.table
    return [
        Attribute(staged, name, reading, type_of(reading).atomize(staged[name], reading), relation)
        for name, reading in table.readings
        if reading.type != "ref" and (table.edge is None or name in table.edge)
        for relation in [relation_name(staged.name, table, name, reading)]
    ]
