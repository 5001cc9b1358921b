"""Finding and staging the tables that are given to be scored."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa

from hinctl.data.loading import load_table, staged_from_arrow
from hinctl.data.manifest import Manifest
from hinctl.data.sources.catalog import Entry, kind_of, list_tables, tables_in
from hinctl.data.sources.source import NewFile
from hinctl.data.spelling.numbers import check_unit
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.errors import InputError, listed, quoted
from hinctl.progress import log
from hinctl.schema.models import Schema, Table


@dataclass(frozen=True)
class InMemory:
    """Tables by name. Those that a `.hin` has stored have passed their `where` already."""

    tables: Mapping[str, pa.Table]
    is_stored: bool = False


# One table's file, a folder of tables, or tables in memory.
Rows = Path | InMemory


class NewTables:
    def __init__(self, workspace: Workspace, manifest: Manifest, schema: Schema, rows: Rows) -> None:
        self.workspace = workspace
        self.manifest = manifest
        self.schema = schema
        self.rows = rows
        self.staged: dict[str, Staged] = {}
        # Those that were staged by another schema.
        self.also_read: list[Staged] = []

    @property
    def files(self) -> list[Path]:
        return [file for staged in self._read for file in staged.source.files]

    @property
    def _read(self) -> list[Staged]:
        return [*self.staged.values(), *self.also_read]

    @property
    def are_several(self) -> bool:
        """Whether the rows are tables with names, and not one file."""
        return isinstance(self.rows, InMemory) or self._entries is not None

    @property
    def is_stored(self) -> bool:
        return isinstance(self.rows, InMemory) and self.rows.is_stored

    @cached_property
    def _entries(self) -> list[Entry] | None:
        """The tables of a folder or of a database. None for any other file, and for tables in memory."""
        if isinstance(self.rows, InMemory):
            return None
        if self.rows.is_dir():
            return list_tables(self.rows)
        return tables_in(self.rows) if kind_of(self.rows) == "database" else None

    @property
    def _folder(self) -> Path:
        assert isinstance(self.rows, Path)
        return self.rows if self.rows.is_dir() else self.rows.parent

    def unused(self) -> list[str]:
        """The tables that were given and not read."""
        if len(entries := self._entries or []) < 2:
            return []
        folder = self._folder
        files = {file.resolve() for file in self.files}
        sources = {(staged.table.source or staged.name).rpartition("#")[2].casefold() for staged in self._read}
        queries = " ".join(staged.table.sql or "" for staged in self._read).casefold()

        def is_read(source: str, stem: str, is_in_database: bool) -> bool:
            if is_in_database:
                return stem.casefold() in sources or stem.casefold() in queries
            return any(file.resolve() in files for file in (folder / source, *folder.glob(source)))

        return [entry.source for entry in entries if not is_read(entry.source, entry.stem, entry.declared is not None)]

    def require(self, first: str, others: list[str]) -> None:
        if isinstance(self.rows, Path) and others and self._entries is None:
            remedy = "Give a folder with all of these tables; one may be a header with no rows."
            raise InputError(f"A row of {quoted(first)} is also known by its rows in {listed(others)}. {remedy}")

    def stage_if_given(self, name: str, table: Table) -> Staged | None:
        if isinstance(self.rows, InMemory):
            return self.stage(name, table) if name in self.rows.tables else None
        if self._entries is None:
            return None
        if table.sql:
            # Only running a query shows whether its tables are there. If it fails, those are reported as unused.
            with suppress(InputError):
                return self.stage(name, table)
            return None
        return self.stage(name, table) if self._located(name, table) else None

    def stage(self, name: str, table: Table, named: list[str] | None = None, is_scored: bool = False) -> Staged:
        """Every row of a table that `is_scored` gets an answer, so none is left out as empty or as a total."""
        if isinstance(self.rows, InMemory):
            if name not in self.rows.tables:
                raise InputError(f"There is no table {quoted(name)}.")
            table = table.model_copy(update={"where": None}) if self.is_stored else table
            staged = staged_from_arrow(self.workspace, name, table, self.rows.tables[name])
        else:
            new = NewFile(is_scored, self.manifest.skipped_rows.get(name), self.schema.task_columns(name))
            folder, table = self._file_of(self.rows, name, table)
            staged = load_table(self.workspace, folder, name, table, named or table.columns_read, new)
            if is_scored and staged.empty_count:
                log.warning("%s: empty rows, which get an answer too: %s.", staged.source.label, staged.empty_count)
        return self.restated(staged, staged.table)

    def restated(self, staged: Staged, table: Table) -> Staged:
        """To be read as `table` says, in the spellings and units of training."""
        name = staged.name
        staged.table = table.model_copy(update={"source": staged.table.source})
        read = table.columns_read
        encoders = [encoder for encoder in self.manifest.encoders if encoder.table == name and encoder.column in read]
        for encoder in encoders:
            if "spelling" in encoder.settings:
                staged.trained_spellings[staged[encoder.column].name.casefold()] = encoder.settings["spelling"]
        for encoder in encoders:
            if encoder.profile.unit is not None and not self.is_stored:
                check_unit(staged[encoder.column], encoder.profile.unit, encoder.profile.size)
        self.staged[name] = staged
        return staged

    def _file_of(self, path: Path, name: str, table: Table) -> tuple[Path, Table]:
        if table.sql and path.is_dir():
            return path, table
        if located := self._located(name, table):
            return self._folder, located
        if not path.is_dir():
            return Path(), table.model_copy(update={"source": str(path.absolute()), "sql": None})
        remedy = "Add its file; a header with no rows says that there are none."
        raise InputError(f"{path} has no table {quoted(name)}. {remedy}")

    def _located(self, name: str, table: Table) -> Table | None:
        """With the source that the schema names, if that is given, or else the one of the table's name."""
        source = table.source or ""
        if Path(source).is_absolute() or ".." in Path(source).parts:
            # A source outside the folder is the training data, and not the rows to score.
            source = Path(source).name
        if self._entries is None:
            return None
        if (
            source
            and self.rows == self._folder
            and ((self._folder / source).is_file() or any(self._folder.glob(source)))
        ):
            return table.model_copy(update={"source": source})
        wanted = {name.casefold(), source.partition("#")[2].casefold()}
        exact = [entry for entry in self._entries if source.casefold() == entry.source.casefold()]
        named = exact or [entry for entry in self._entries if wanted & {entry.name.casefold(), entry.stem.casefold()}]
        if len(named) > 1:
            raise InputError(f"Table {quoted(name)} may be {listed(entry.source for entry in named)}. Keep one.")
        return table.model_copy(update={"source": named[0].source, "sql": None}) if named else None
