"""Finding and staging the tables that are given to be scored."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from hinctl.data.loading import load_table, staged_from_arrow
from hinctl.data.manifest import Manifest
from hinctl.data.sources.catalog import list_tables
from hinctl.data.sources.source import NewFile
from hinctl.data.spelling.numbers import check_unit
from hinctl.data.sql import Workspace
from hinctl.data.staging import Staged
from hinctl.errors import InputError, listed, quoted
from hinctl.progress import log
from hinctl.schema.models import Table


@dataclass(frozen=True)
class InMemory:
    """Tables by name. Those that a `.hin` has stored have passed their `where` already."""

    tables: Mapping[str, pa.Table]
    is_stored: bool = False


# One table's file, a folder of tables, or tables in memory.
Rows = Path | InMemory


class NewTables:
    def __init__(self, workspace: Workspace, manifest: Manifest, rows: Rows) -> None:
        self.workspace = workspace
        self.manifest = manifest
        self.rows = rows
        self.staged: dict[str, Staged] = {}

    @property
    def files(self) -> list[Path]:
        return [file for staged in self.staged.values() for file in staged.source.files]

    @property
    def is_stored(self) -> bool:
        return isinstance(self.rows, InMemory) and self.rows.is_stored

    def unused(self) -> list[str]:
        """The folder's tables that were not read."""
        if isinstance(self.rows, InMemory) or not self.rows.is_dir():
            return []
        folder = self.rows
        files = {file.resolve() for file in self.files}
        sources = {(staged.table.source or name).rpartition("#")[2].casefold() for name, staged in self.staged.items()}
        queries = " ".join(staged.table.sql or "" for staged in self.staged.values()).casefold()

        def is_read(source: str, stem: str, is_in_database: bool) -> bool:
            if is_in_database:
                return stem.casefold() in sources or stem.casefold() in queries
            return any(file.resolve() in files for file in (folder / source, *folder.glob(source)))

        entries = list_tables(folder)
        return [entry.source for entry in entries if not is_read(entry.source, entry.stem, entry.declared is not None)]

    def require(self, first: str, others: list[str]) -> None:
        if isinstance(self.rows, Path) and others and not self.rows.is_dir():
            remedy = "Give a folder with all of these tables; one may be a header with no rows."
            raise InputError(f"A row of {quoted(first)} is also known by its rows in {listed(others)}. {remedy}")

    def stage_if_given(self, name: str, table: Table) -> Staged | None:
        if isinstance(self.rows, InMemory):
            return self.stage(name, table) if name in self.rows.tables else None
        if not self.rows.is_dir():
            return None
        if table.sql:
            # Only running a query shows whether its tables are there. If it fails, those are reported as unused.
            with suppress(InputError):
                return self.stage(name, table)
            return None
        return self.stage(name, table) if _located(self.rows, name, table) else None

    def stage(self, name: str, table: Table, named: list[str] | None = None, is_scored: bool = False) -> Staged:
        """Every row of a table that `is_scored` gets an answer, so none is left out as empty or as a total."""
        if isinstance(self.rows, InMemory):
            if name not in self.rows.tables:
                raise InputError(f"There is no table {quoted(name)}.")
            table = table.model_copy(update={"where": None}) if self.is_stored else table
            staged = staged_from_arrow(self.workspace, name, table, self.rows.tables[name])
        else:
            new = NewFile(is_scored, self.manifest.skipped_rows.get(name))
            folder, table = self._file_of(self.rows, name, table)
            staged = load_table(self.workspace, folder, name, table, named or table.columns_read, new)
            if is_scored and staged.empty_count:
                log.warning("%s: empty rows, which get an answer too: %s.", staged.source.label, staged.empty_count)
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
        if not path.is_dir():
            return Path(), table.model_copy(update={"source": str(path.absolute()), "sql": None})
        if located := table if table.sql else _located(path, name, table):
            return path, located
        remedy = "Add its file; a header with no rows says that there are none."
        raise InputError(f"{path} has no table {quoted(name)}. {remedy}")


def _located(folder: Path, name: str, table: Table) -> Table | None:
    """With the source that the schema names, if the folder has it, or else with none: the file of the table's name."""
    entries = list_tables(folder)
    source = table.source or ""
    if Path(source).is_absolute() or ".." in Path(source).parts:
        # A source outside the folder is the training data, and not the rows to score.
        source = Path(source).name
    file, _, member = source.partition("#")
    members = {entry.source.casefold() for entry in entries}
    if source and ((folder / source).is_file() or (source.casefold() in members if member else any(folder.glob(file)))):
        return table.model_copy(update={"source": source})
    is_named = any(name.casefold() in (entry.name.casefold(), entry.stem.casefold()) for entry in entries)
    return table.model_copy(update={"source": None}) if is_named else None
