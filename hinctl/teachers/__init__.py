"""The graph neural networks, one file each."""

from hinctl.errors import InputError, quoted, suggestion
from hinctl.teachers.srgcn import SRGCN
from hinctl.teachers.teacher import Teacher

TEACHERS: dict[str, type[Teacher]] = {"srgcn": SRGCN}


def teacher_named(name: str) -> type[Teacher]:
    if name not in TEACHERS:
        raise InputError(f"There is no model named {quoted(name)}. {suggestion(name, TEACHERS)}")
    return TEACHERS[name]
