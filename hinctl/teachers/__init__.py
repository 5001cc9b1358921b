"""The models that learn from the graph, one file each."""

from hinctl.errors import InputError, quoted, suggestion
from hinctl.teachers.average import Average
from hinctl.teachers.ridge import Ridge
from hinctl.teachers.srgcn import SRGCN
from hinctl.teachers.teacher import Teacher

TEACHERS: dict[str, type[Teacher]] = {"srgcn": SRGCN, "ridge": Ridge}


def teacher_named(names: str) -> type[Teacher]:
    """One name, or several with commas between them for their average."""
    kinds = []
    for name in dict.fromkeys(name.strip() for name in names.split(",")):
        if name not in TEACHERS:
            raise InputError(f"There is no model named {quoted(name)}. {suggestion(name, TEACHERS)}")
        kinds.append(TEACHERS[name])
    return kinds[0] if len(kinds) == 1 else Average.of(kinds)
