"""Rows of other tables that repeat a held-out link, as an order and its lines repeat a purchase."""

from itertools import product

from hinctl.compiler.writer import Writer
from hinctl.graph.metapaths import MetaPath, Step, metapaths, steps_of
from hinctl.progress import log

MAX_CHAIN_LENGTH = 3


def cut_bridges(writer: Writer, ends: tuple[str, str], pairs: str) -> None:
    """Where a row leads to both ends of one of `pairs`, delete its first steps towards them.

    One of the two has to be a column of the row. Two edge tables that meet at a node are evidence, not a copy.
    """
    workspace = writer.workspace
    for one, two in product(_paths_to(writer, ends), repeat=2):
        firsts = {"a": one.steps[0], "b": two.steps[0]}
        listed = {name: step for name, step in firsts.items() if step.relation.is_edge_table}
        if one.start != two.start or (one.end, two.end) != ends or len(listed) == 2:
            continue
        count = workspace.value(
            f"""CREATE OR REPLACE TEMP TABLE bridges AS SELECT start, one.step AS a, two.step AS b
            FROM ({_walk(writer, one)}) one JOIN ({_walk(writer, two)}) two USING (start)
            WHERE (one.finish, two.finish) IN ({pairs})"""
        )
        # A row with many partners, such as an order with many items, loses only the one.
        for name, step in (listed or firsts).items():
            is_bridge = f"({_columns(step)}) IN (SELECT start, {name} FROM bridges)"
            step.relation.count -= workspace.value(f"DELETE FROM {writer.edges(step.relation)} WHERE {is_bridge}")
        if count:
            log.info("%s: paths that repeat a held-out link, and are cut: %d.", one.start, count)


def _paths_to(writer: Writer, ends: tuple[str, str]) -> list[MetaPath]:
    """A first step along any sparse relation, and then foreign keys or values alone."""

    def allows(path: MetaPath, step: Step) -> bool:
        return path.end not in ends and (not path.steps if step.relation.is_edge_table else step.to_source)

    steps = steps_of(relation for relation in writer.relations if not relation.is_dense)
    paths = [path for start in writer.node_types for path in metapaths(start.name, steps, MAX_CHAIN_LENGTH, allows)]
    return sorted((path for path in paths if path.steps and path.end in ends), key=lambda path: path.length)


def _columns(step: Step) -> str:
    return "source, target" if step.to_source else "target, source"


def _walk(writer: Writer, path: MetaPath) -> str:
    """A query for each `start`, the `step` after it, and its `finish`."""
    first, *rest = path.steps
    edges = f"SELECT {_columns(first)} FROM {writer.edges(first.relation)}"
    query = f"SELECT start, step, step AS finish FROM ({edges}) first_steps(start, step)"
    for step in rest:
        joined = f"({query}) so_far JOIN {writer.edges(step.relation)} ON so_far.finish = source"
        query = f"SELECT start, step, target AS finish FROM {joined}"
    return query
