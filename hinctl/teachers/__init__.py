"""The models that learn from the graph, one file each."""

from hinctl.teachers.ridge import Ridge
from hinctl.teachers.srgcn import SRGCN
from hinctl.teachers.teacher import Teacher

TEACHERS: dict[str, type[Teacher]] = {"srgcn": SRGCN, "ridge": Ridge}
