"""What is predicted. A task owns its examples, losses, calibration, metrics, folds and output columns.

Importing them loads neither torch nor SciPy's submodules, which `import scipy` defers. Compiling tables and scoring
with a student import them too, and have to start quickly.
"""

from dataclasses import replace
from pathlib import Path

from hinctl.data.examples import Examples
from hinctl.data.reader import HinReader
from hinctl.data.store import open_hin
from hinctl.graph.hin import Graph
from hinctl.recommend.history import History
from hinctl.schema.models import ROW_TASKS
from hinctl.tasks.classify import Classify
from hinctl.tasks.link import LinkTask
from hinctl.tasks.multilabel import Multilabel
from hinctl.tasks.regress import Regress
from hinctl.tasks.rows import RowTask
from hinctl.tasks.task import Task

__all__ = ["TASKS", "LinkTask", "RowTask", "Task", "deployed_history", "load_for_evaluation", "load_task", "register"]

TASKS: dict[str, type[Task]] = {task.KIND: task for task in (Classify, Multilabel, Regress, LinkTask)}


def register(task: type[RowTask]) -> None:
    """Offer another `task.kind` to schemas."""
    TASKS[task.KIND] = task
    ROW_TASKS.append(task.KIND)


def load_task(path: Path) -> Task:
    """What training sees of a `.hin`: no unseen rows, and no test labels."""
    with open_hin(path) as (connection, manifest):
        reader = HinReader(connection, manifest)
        return _task_on(Graph.of(reader.database().seen_part()), reader)


def load_for_evaluation(path: Path, task: Task | None = None) -> tuple[Task, Graph, Examples]:
    """The task, the graph with its unseen rows attached, and the test examples.

    A `task` that was loaded from the same file is used again, with all that it has computed.
    """
    with open_hin(path) as (connection, manifest):
        reader = HinReader(connection, manifest)
        whole = Graph.of(reader.database())
        task = task or _task_on(whole if whole.sizes == whole.seen else Graph.of(whole.database.seen_part()), reader)
        return task, whole, task.read_examples(reader, "test")


def deployed_history(task: LinkTask, path: Path) -> History:
    """For a model that has been chosen and trained, since it may hold the test links."""
    with open_hin(path) as (connection, manifest):
        reader = HinReader(connection, manifest)
        history = task.deployed(task.read_examples(reader, "test"))
        database = replace(history.database, cells=history.database.cells | reader.excluded_pairs())
        return replace(history, database=database)


def _task_on(graph: Graph, reader: HinReader) -> Task:
    task = TASKS[graph.manifest.target.kind]
    return task(graph, task.read_examples(reader, "train"), task.read_examples(reader, "valid"))
