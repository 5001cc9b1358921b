"""A recipe's stages: each is its verb, behind the cache. A cached one imports nothing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import hinctl
from hinctl.data.manifest import Manifest
from hinctl.data.store import read_manifest
from hinctl.errors import InputError
from hinctl.files import check_folder
from hinctl.pipeline.cache import Cache, Entry, digest
from hinctl.pipeline.recipe import Recipe, options_of
from hinctl.pipeline.tables import encoder_folders, files_read
from hinctl.schema.models import read_schema
from hinctl.schema.strict import parse_settings
from hinctl.schema.yaml_file import YamlFile

# They say where a stage runs, and do not change its result.
PLACES = ("ray", "memory_limit")


@dataclass(frozen=True)
class Trained:
    """One seed's stages."""

    # The file of the selection, unless that is a built-in one.
    selection: Path | None
    # The teacher, and then the student.
    models: dict[str, Entry]
    evaluations: dict[str, Entry]


class Stages:
    def __init__(self, file: YamlFile, recipe: Recipe, data: Path, cache: Cache, machine: dict[str, Any]) -> None:
        """`machine` has the verbs' device and threads."""
        self.file = file
        self.recipe = recipe
        self.data = data
        self.cache = cache
        self.machine = machine

    @cached_property
    def graph(self) -> Entry:
        recipe = self.recipe
        tables = self.data
        if kind := recipe.importer:
            inputs = [kind, recipe.target, self.cache.fingerprint(tables)]
            tables = self._stage(
                "import",
                inputs,
                "tables",
                lambda to: hinctl.import_graph(kind, self.data, output=to, target=recipe.target),
            ).output
        check_folder(tables)
        schema = self.beside(recipe.schema_file) if recipe.schema_file else tables / "schema.yaml"
        written = read_schema(schema) if recipe.schema_file or schema.exists() else None
        if not written and not recipe.target:
            remedy = "Add 'target: TABLE.COLUMN' to infer one, or 'schema: FILE'."
            raise self.file.error(("tables",), f"{tables} has no schema.yaml. {remedy}")
        options = options_of(recipe.atomize) | {"target": None if kind else recipe.target}
        inputs = [
            self.cache.fingerprints(tables, files_read(tables, written)),
            written.model_dump_json() if written else "",
            *map(self.cache.fingerprint, encoder_folders(written)),
        ]
        return self._verb("atomize", inputs, "atomic.hin", [tables], options, schema=schema if written else None)

    @cached_property
    def manifest(self) -> Manifest:
        return read_manifest(self.graph.output)

    def trained(self, seed: int) -> Trained:
        recipe = self.recipe
        hin = self.graph.output
        content = digest(self.manifest.model_dump())
        options = options_of(recipe.train) | {"seed": seed}
        # A refined.yaml in the working folder is not this run's.
        source = recipe.train.selection or "auto"
        options.pop("selection", None)
        chosen = source
        selection = None
        if recipe.search:
            search = self._verb("refine", content, "refined.yaml", [hin], {"seed": seed} | options_of(recipe.search))
            # Another search that comes to the same choices trains nothing anew.
            chosen = digest(search.result["selection"], search.result["teacher"])
            selection = search.output
        elif source not in ("auto", "vanilla", "atomic"):
            selection = self.beside(source)
            chosen = self.cache.fingerprint(selection)
        teacher = self._verb("train", [content, chosen], "teacher.model", [hin], options, selection=selection or source)
        models = {"teacher": teacher}
        if recipe.distill:
            options = options_of(recipe.distill) | {"seed": seed}
            inputs = [content, teacher.fingerprint]
            models["student"] = self._verb("distill", inputs, "student.model", [hin], options, teacher=teacher.output)
        evaluations = {
            role: self._verb(
                "evaluate",
                [content, model.fingerprint],
                "",
                [model.output],
                {"baselines": recipe.report and role == list(models)[-1], "seed": seed},
                hin=hin,
            )
            for role, model in models.items()
        }
        return Trained(selection, models, evaluations)

    def network(self, student: Entry) -> Entry:
        options = options_of(self.recipe.export)
        return self._verb("export", student.fingerprint, "student.onnx", [student.output], options, format="onnx")

    def query(self, student: Entry) -> Entry:
        return self._verb("export", [student.fingerprint, "sql"], "student.sql", [student.output], {}, format="sql")

    def report(self, trained: Trained) -> Entry:
        def make(output: Path) -> dict[str, Any]:
            from hinctl.reporting.page import write_report  # Slow to import.

            models = {role: entry.output for role, entry in trained.models.items()}
            evaluations = {role: entry.result for role, entry in trained.evaluations.items()}
            write_report(output, self.graph.output, trained.selection, models, evaluations, **self.machine)
            return {}

        inputs = [entry.key for entry in trained.evaluations.values()]
        if trained.selection:
            inputs.append(self.cache.fingerprint(trained.selection))
        return self._stage("report", inputs, "report.html", make)

    def beside(self, written: str) -> Path:
        """A recipe's paths start from its own folder."""
        return self.file.path.parent / written

    def _verb(
        self, name: str, inputs: Any, output: str, arguments: list[Path], options: dict[str, Any], **paths: Any
    ) -> Entry:
        """`inputs` stand for the content of the `arguments` and `paths`."""

        def make(path: Path) -> dict[str, Any]:
            written = {"output": path} if output else {}
            return getattr(hinctl, name)(*arguments, **written, **options, **paths, **self.machine)

        settings = {key: value for key, value in options.items() if key not in PLACES}
        is_seeded = len(self.recipe.seeds) > 1 and name != "atomize" and "seed" in options
        return self._stage(name, [inputs, settings], output, make, f", seed {options['seed']}" if is_seeded else "")

    def _stage(
        self, name: str, inputs: Any, output: str, make: Callable[[Path], dict[str, Any]], note: str = ""
    ) -> Entry:
        def explained(path: Path) -> dict[str, Any]:
            if name in ("refine", "train"):
                self._check_settings()
            try:
                return make(path)
            except InputError as error:
                raise InputError(f"{self.file.path}, stage {name}: {error}") from error

        return self.cache.stage(name, inputs, output, explained, name + note)

    def _check_settings(self) -> None:
        """A slip in a late stage is found before the search, not after it."""
        from hinctl.distillation.student import StudentSettings  # These import torch.
        from hinctl.models.choice import possible_models
        from hinctl.models.config import ModelConfig

        recipe = self.recipe
        kind = self.manifest.target.kind
        model = recipe.train.model or (recipe.search and recipe.search.model)
        stage = "train"
        try:
            if model or not recipe.train.selection:
                ModelConfig.named(model or possible_models(kind), kind).changed(recipe.train.settings, "")
            stage = "distill"
            parse_settings(StudentSettings, recipe.distill.settings if recipe.distill else {}, "")
        except InputError as error:
            raise self.file.error((stage,), str(error)) from error
