"""One atomizer for each column type. Each says, in SQL, what a cell turns into."""

from collections.abc import Callable

from hinctl.compiler.cells import Cells
from hinctl.compiler.columns.atoms import Atoms
from hinctl.compiler.columns.category import atomize_category
from hinctl.compiler.columns.date import atomize_date
from hinctl.compiler.columns.duration import atomize_duration
from hinctl.compiler.columns.number import atomize_number
from hinctl.compiler.columns.sets import atomize_set
from hinctl.compiler.columns.text import atomize_text
from hinctl.compiler.columns.vector import atomize_vector
from hinctl.schema.models import Reading

ATOMIZERS: dict[str, Callable[[Cells, Reading], Atoms]] = {
    "category": atomize_category,
    "set": atomize_set,
    "text": atomize_text,
    "number": atomize_number,
    "date": atomize_date,
    "duration": atomize_duration,
    "vector": atomize_vector,
}
