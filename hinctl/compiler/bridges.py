"""Rows of other tables that repeat a held-out link, as an order and its lines repeat a purchase."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

from hinctl.compiler.writer import Writer
from hinctl.data.manifest import Relation
from hinctl.data.store import edge_table
from hinctl.progress import log

LONGEST_CHAIN = 3


@dataclass(frozen=True)
class Chain:
    """A first step along any sparse relation, and then foreign keys or values alone."""

    first: Relation
    table: str
    # The columns of `table`, from the chain's start onwards.
    columns: str
    start: str
    end: str
    # Gives `start`, the `step` after it, and `finish`.
    query: str


def cut_bridges(writer: Writer, ends: tuple[str, str], pairs: str) -> None:
    """Where a row leads to both ends of one of `pairs`, delete its first steps towards them.

    One of the two has to be a column of the row. Two edge tables that meet at a node are evidence, not a copy.
    """
    workspace, chains = writer.workspace, list(_chains(writer, ends))
    for one, two in product(chains, repeat=2):
        listed = [each for each in (one, two) if each.first.kind == "pair"]
        if one.start != two.start or (one.end, two.end) != ends or len(listed) == 2:
            continue
        count = workspace.value(
            f"""CREATE OR REPLACE TEMP TABLE bridges AS SELECT start, one.step AS a, two.step AS b
            FROM ({one.query}) one JOIN ({two.query}) two USING (start) WHERE (one.finish, two.finish) IN ({pairs})"""
        )
        # A row with many partners, such as an order with many items, loses only the one.
        for chain in listed or (one, two):
            steps = f"SELECT start, {'a' if chain is one else 'b'} FROM bridges"
            chain.first.count -= workspace.value(f"DELETE FROM {chain.table} WHERE ({chain.columns}) IN ({steps})")
        if count:
            log.info("%s: paths that repeat a held-out link, and are cut: %d.", one.start, count)


def _chains(writer: Writer, ends: tuple[str, str]) -> Iterator[Chain]:
    relations = [(each, edge_table(index)) for index, each in enumerate(writer.relations) if each.kind != "dense"]
    chains = [
        Chain(each, table, columns, start, end, _started(table, columns))
        for each, table in relations
        for start, end, columns in (
            (each.source, each.target, "source, target"),
            (each.target, each.source, "target, source"),
        )
        if start not in ends and (columns == "source, target" or each.kind == "pair")
    ]
    for _ in range(LONGEST_CHAIN):
        yield from (chain for chain in chains if chain.end in ends)
        chains = [
            replace(chain, end=each.target, query=_extended(chain.query, table))
            for chain in chains
            for each, table in relations
            if each.source == chain.end not in ends and each.kind != "pair"
        ]


def _started(table: str, columns: str) -> str:
    return f"SELECT start, step, step AS finish FROM (SELECT {columns} FROM {table}) first_steps(start, step)"


def _extended(query: str, table: str) -> str:
    return f"SELECT start, step, target AS finish FROM ({query}) so_far JOIN {table} ON so_far.finish = source"
