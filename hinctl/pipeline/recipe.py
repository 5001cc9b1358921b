"""A recipe: the tables, each stage's settings, the seeds and the gates."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from hinctl.errors import InputError, quoted
from hinctl.pipeline.gates import Gate
from hinctl.schema.strict import Name, Strict, as_list, invalid
from hinctl.schema.yaml_file import YamlFile

Seed = Annotated[int, Field(ge=0, lt=2**31)]
Settings = Annotated[dict[Name, str | float | bool], Field(alias="set", description="As with --set.")]


class Atomize(Strict):
    seed: Seed | None = Field(None, description="Draws the split anew.")
    unseen: float | None = Field(None, ge=0, le=1, description="In place of the schema's task.split.unseen.")
    memory_limit: Name | None = None


class Refine(Strict):
    budget: int | None = Field(None, ge=1)
    tune: int | None = Field(None, ge=0)
    time_limit: Name | float | None = None
    strategy: Literal["genetic", "greedy", "random"] | None = None
    model: Name | None = None
    settings: Settings = Field({})
    exact: bool | None = None
    ray: Name | None = None
    seed: Seed | None = Field(None, description="One search for all seeds. Left out, each seed has its own.")


class Train(Strict):
    model: Name | None = None
    selection: Name | None = Field(None, description="vanilla, atomic or a file, in place of a search.")
    settings: Settings = Field({})
    refit: bool | None = None


class Distill(Strict):
    plus: bool | None = None
    inputs: Literal["auto", "keys", "features"] | None = None
    settings: Settings = Field({})


class Export(Strict):
    tower: Name | None = None


def _switched(given: Any) -> Any:
    """`false` leaves a stage out. `true`, or nothing, runs it with its defaults."""
    word = "true" if given is None else str(given).lower()
    return {"true": {}, "yes": {}, "false": None, "no": None}.get(word, given)


def _or_defaults(given: Any) -> Any:
    return {} if given is None else given


def _seeds(given: Any) -> Any:
    return given.strip("[]").split(",") if isinstance(given, str) else as_list(given)


def _gates(given: Any) -> Any:
    return as_list(given or [])


class Recipe(Strict):
    tables: Name | None = Field(None, description="The folder of tables, from this file. --data comes before it.")
    source: Name | None = Field(None, description="Where the data comes from, for people.")
    importer: Literal["hgb", "dgl", "pyg"] | None = Field(None, alias="import", description="Import `tables` first.")
    schema_file: Name | None = Field(None, alias="schema", description="By default, schema.yaml among the tables.")
    target: Name | None = Field(None, description="TABLE.COLUMN, or an edge table for its links.")
    seeds: Annotated[list[Seed], BeforeValidator(_seeds, Seed | list[Seed])] = Field([0], min_length=1, max_length=100)
    atomize: Annotated[Atomize, BeforeValidator(_or_defaults, Atomize | None)] = Atomize()
    refine: Annotated[Refine | None, BeforeValidator(_switched, Refine | bool | None)] = Refine()
    train: Annotated[Train, BeforeValidator(_or_defaults, Train | None)] = Train()
    distill: Annotated[Distill | None, BeforeValidator(_switched, Distill | bool | None)] = Distill()
    export: Annotated[Export, BeforeValidator(_or_defaults, Export | None)] = Export()
    report: bool = Field(True, description="Also train the baselines, and write report.html.")
    gates: Annotated[list[Gate], BeforeValidator(_gates, Gate | list[Gate] | None)] = Field([])

    @property
    def search(self) -> Refine | None:
        return None if self.train.selection else self.refine

    @model_validator(mode="after")
    def _stages_fit(self) -> Self:
        if len(set(self.seeds)) < len(self.seeds):
            raise invalid("a seed stands twice. Remove one.", "seeds")
        for index, gate in enumerate(self.gates):
            if gate.needs_student and not self.distill:
                raise invalid("this gate is about the student. Remove it, or 'distill: false'.", "gates", index)
            judges_student = self.distill and (gate.model != "teacher" or gate.needs_student)
            if self.train.refit and gate.split == "valid" and judges_student:
                raise invalid("with 'refit' the student has learned the validation rows. Gate on test.", "gates", index)
        for name in {"plus", "inputs"} & set(self.distill.settings if self.distill else ()):
            raise invalid(f"{name} stands beside 'set', not in it. Move it up.", "distill", "set", name)
        return self


def options_of(stage: Strict) -> dict[str, Any]:
    """The keywords of the stage's verb. What a recipe leaves out takes the verb's default."""
    return stage.model_dump(by_alias=False, exclude_defaults=True)


def read_recipe(path: Path, changes: Mapping[str, Any]) -> tuple[YamlFile, Recipe]:
    """`changes` have keys such as `refine.budget`, `train.set.lr` or `gates.0.least`."""
    file = YamlFile(path)
    if isinstance(file.content, dict) and "task" in file.content:
        raise InputError(f"{path} is a schema. A recipe names one; 'hinctl init --example demo' writes one of each.")
    file.parse(Recipe)
    for key, value in changes.items():
        *parents, name = key.split(".", 2)
        if value == "":
            raise InputError(f"--set {quoted(key)} has no value. Write one after the =.")
        section = file.content
        for parent in parents:
            if isinstance(section, list):
                section = dict(zip(map(str, range(len(section))), section, strict=True))
            if not isinstance(section.get(parent), dict | list):
                section[parent] = {}
            section = section[parent]
        if not isinstance(section, dict):
            raise InputError(f"--set {quoted(key)} names a part of a list. Write seeds=0,1 or gates.0.least=0.8.")
        section[name] = value
        try:
            file.parse(Recipe)
        except InputError as error:
            raise InputError(f"--set {quoted(key)}: {str(error).partition('): ')[2] or error}") from error
    return file, file.parse(Recipe)
