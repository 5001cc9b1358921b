"""A student on ONNX Runtime, from its `.onnx` or its `.model`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnxruntime
import pyarrow as pa
from pydantic import ValidationError

from hinctl.artifacts.card import FORMAT_VERSION, METADATA_KEY
from hinctl.artifacts.student_file import StudentFile
from hinctl.columns.plain import NotPlain
from hinctl.compiler.new_rows import RowReader, explained
from hinctl.compiler.new_tables import InMemory, Rows
from hinctl.data.manifest import Manifest
from hinctl.data.sql import Workspace, open_workspace
from hinctl.data.store import is_database
from hinctl.errors import InputError, check_format, listed, quoted, suggestion
from hinctl.files import PathLike, is_kind
from hinctl.progress import log
from hinctl.runtime.checksum import is_intact, is_sealed, sealed
from hinctl.runtime.plain import Feed, PlainFeeder
from hinctl.runtime.predictor import Predictor, Scored, as_table, joined
from hinctl.runtime.rows import Columns, as_arrow, names_of, table_like
from hinctl.runtime.signature import Signature
from hinctl.runtime.staged import StagedFeeder
from hinctl.schema.models import Table
from hinctl.tasks import TASKS
from hinctl.tasks.task import Answers

# Beyond this many rows DuckDB's start-up is repaid.
MAX_PLAIN_ROWS = 2048
NO_TEXTS = pa.array([], pa.string())


def load(path: PathLike, *, tower: str | None = None) -> "StudentPredictor":
    """A student's `.model` or `.onnx`, ready to `predict`. For a link student, `tower` is the node type to embed."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no model at {path}. 'hinctl distill' and 'hinctl export' make them.")
    if is_database(path):
        raise InputError(f"{path} is a graph. Give a student's .model or .onnx.")
    if not is_onnx(path):
        return StudentPredictor(serialised(StudentFile.read(path), tower), path)
    predictor = StudentPredictor(path.read_bytes(), path)
    if tower not in (None, predictor.signature.tower):
        raise InputError(f"{path} embeds {quoted(predictor.signature.tower)}. Export it again with --tower {tower}.")
    return predictor


def is_onnx(path: Path) -> bool:
    return path.is_file() and path.suffix != ".model" and not is_kind(path, "model")


def serialised(student: StudentFile, tower: str | None) -> bytes:
    from hinctl.runtime.network import network_of  # An exported file is run without the onnx package.

    if tower is not None and tower not in student.manifest.targets:
        raise InputError(
            f"--tower {quoted(tower)} is not scored by this model. {suggestion(tower, student.manifest.targets)}"
        )
    return sealed(network_of(student, tower or student.manifest.target.table).SerializeToString())


class StudentPredictor(Predictor):
    def __init__(self, network: bytes, path: Path) -> None:
        options = onnxruntime.SessionOptions()
        # A batch is too small to share out. Threads take whole batches.
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        # Shapes change from call to call.
        options.enable_mem_pattern = False
        remedy = "Give a file that 'hinctl distill' or 'hinctl export' wrote."
        damaged = InputError(f"{path} is damaged, or was changed. Copy the file again, or export it again.")
        if is_sealed(network) and not is_intact(network):
            raise damaged
        try:
            self.session = onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's errors have no base class of their own.
            raise InputError(f"{path} is not a hinctl model, or is cut short. {remedy}") from error
        try:
            self.signature = Signature.model_validate_json(
                self.session.get_modelmeta().custom_metadata_map[METADATA_KEY]
            )
        except (KeyError, ValidationError, UnicodeError) as error:
            raise InputError(f"{path} is an ONNX file, but not one of hinctl's. {remedy}") from error
        self.card = self.signature.card
        self.size = len(network)
        check_format(path, self.card.format_version, FORMAT_VERSION)
        if self.card.format_version > 1 and not is_sealed(network):
            raise damaged
        self._tables = self.signature.tables | self.signature.optional_tables
        self._unused: set[str] = set()
        self.plain = PlainFeeder(self.signature.tower, self._tables, self.signature.inputs)
        self._outputs = [tensor.name for tensor in self.session.get_outputs()]
        self._task = TASKS[self.card.task]
        self._sep = self.signature.schema_.task.sep or "|"
        # `predict` adds to these. Scoring tables does not.
        self._counts = np.zeros(len(self.signature.counted))

    @property
    def manifest(self) -> Manifest:
        return self.signature.manifest

    @property
    def columns(self) -> list[str]:
        return [column.column for column in self.signature.inputs if not column.group]

    @property
    def inputs(self) -> list[dict[str, Any]]:
        """Of the ONNX graph."""
        return [
            {"name": tensor.name, "type": tensor.type, "shape": tensor.shape} for tensor in self.session.get_inputs()
        ]

    @property
    def unknown(self) -> dict[str, int]:
        """For each relation, how many keys or values it has been given that it does not know."""
        return dict(self._by_relation(self._counts))

    def predict(self, rows: Any, related: Mapping[str, Any] | None = None) -> Any:
        """Score `rows`: a dict, a list of dicts, a pandas DataFrame or an Arrow table. The answer has the same form.

        `related` has other tables by name: those whose rows refer to these, and any parents that are new or changed.
        """
        if isinstance(rows, Mapping):
            return self.predict([rows], related)[0]
        if not isinstance(related, Mapping | None):
            raise InputError("'related' maps each table's name to its rows, as in related={'order': [...]}.")
        if self.manifest.timing and len(table_like(rows)) and not {*self.columns} <= {*names_of(rows)}:
            remedy = "Call hinctl.predict(MODEL, TABLES, at=...), or give the rows of 'hinctl export --format sql'."
            raise InputError(f"This model reads features of the past, such as {quoted(self.columns[-1])}. {remedy}")
        given = {**self._used(related or {}), self.signature.tower: rows}
        columns = self._columns(self._answers(given) if len(table_like(rows)) else self._no_answers())
        if isinstance(rows, Sequence):
            lists = [values.tolist() if isinstance(values, np.ndarray) else values for values in columns.values()]
            return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]
        table = as_table(columns)
        return table if isinstance(rows, pa.Table | pa.RecordBatch) else table.to_pandas().set_axis(rows.index)

    def run(self, feed: Feed) -> Answers:
        return dict(zip(self._outputs, self.session.run(self._outputs, feed), strict=True))

    def score(self, reader: RowReader, threads: int | None) -> Iterator[Scored]:
        for keys, answers in self._staged_answers(reader, threads, self.signature.tables):
            unknown = self._by_relation(answers.pop("unknown"))
            yield Scored(keys, answers, unknown)

    def _staged_answers(
        self, reader: RowReader, threads: int | None, tables: dict[str, Table]
    ) -> Iterator[tuple[pa.Table, Answers]]:
        with explained():
            feeder = StagedFeeder(self.signature, reader, tables)
        if not feeder.target.count:
            nothing = self._no_answers() | {"unknown": np.zeros(len(self.signature.counted))}
            yield reader.typed_keys(feeder.target, 0, 0), nothing
        with ThreadPoolExecutor(threads) as pool:
            for keys, batches in feeder.chunks():
                yield keys, _joined(list(pool.map(self.run, batches)))

    def _by_relation(self, counts: np.ndarray) -> Counter[str]:
        by_relation = Counter[str]()
        for relation, count in zip(self.signature.counted, counts, strict=True):
            by_relation[relation] += int(count)
        return +by_relation

    def reader(self, workspace: Workspace, rows: Rows, device: str) -> RowReader:
        keys = {name: pa.chunked_array([odd], pa.string()) for name, odd in self.signature.odd_keys.items()}
        return RowReader(workspace, self.signature.manifest, keys, rows, device)

    def _used(self, related: Mapping[str, Any]) -> Mapping[str, Any]:
        """Any other table is reported, once."""
        if not (unused := related.keys() - (self._tables.keys() - {self.signature.tower})):
            return related
        for name in unused - self._unused:
            log.warning("Table %s was given, but this model does not read it.", quoted(name))
        self._unused |= unused
        return {name: rows for name, rows in related.items() if name not in unused}

    def _answers(self, given: dict[str, Any]) -> Answers:
        if missing := [name for name in self.signature.tables if name not in given]:
            remedy = f"Give them as related={{{missing[0]!r}: rows}}; an empty list says that there are none."
            raise InputError(
                f"A row of {quoted(self.signature.tower)} is also known by its rows in {listed(missing)}. {remedy}"
            )
        # A link table's rows may be marked as no link, which the compiler sees to.
        label = self.signature.schema_.task.label
        is_marked = label and any(label.casefold() in map(str.casefold, names_of(rows)) for rows in given.values())
        answers = None
        if sum(len(table_like(rows)) for rows in given.values()) <= MAX_PLAIN_ROWS and not is_marked:
            with suppress(NotPlain):
                answers = self.run(self.plain.feed({name: Columns(rows) for name, rows in given.items()}))
        answers = answers or self._through_compiler(given)
        self._counts += answers.pop("unknown")
        return answers

    def _no_answers(self) -> Answers:
        types = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(float)": np.float32}
        outputs = (tensor for tensor in self.session.get_outputs() if tensor.name != "unknown")
        return {tensor.name: np.empty([0, *tensor.shape[1:]], types[tensor.type]) for tensor in outputs}

    def _through_compiler(self, given: dict[str, Any]) -> dict[str, Any]:
        tower = self.signature.tower
        tables = dict(self.signature.tables)
        if len(tables) == 1 and not any(column.root for column in self.signature.columns):
            tables[tower] = tables[tower].model_copy(update={"key": []})
        label = self.signature.schema_.task.label
        arrow = {}
        for name, rows in given.items():
            described = tables.get(name) or self._tables[name]
            empty = pa.table(dict.fromkeys(described.columns_read, NO_TEXTS))
            arrow[name] = as_arrow(rows, name, described, label) if len(rows) else empty
        if not arrow[tower].num_columns:
            arrow[tower] = pa.table({"row": np.arange(len(given[tower]))})
        with TemporaryDirectory() as scratch, open_workspace(Path(scratch, "rows")) as workspace:
            chunks = list(self._staged_answers(self.reader(workspace, InMemory(arrow), "auto"), None, tables))
        return _joined([answers for _, answers in chunks])

    def _columns(self, answers: Answers) -> dict[str, Any]:
        return self._task.output_columns(answers, self.card.classes, self._sep)


def _joined(parts: list[Answers]) -> Answers:
    unknown = sum(part.pop("unknown") for part in parts)
    return joined(parts) | {"unknown": unknown}
