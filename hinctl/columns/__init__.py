"""One atomizer for each column type. Each says, in SQL, what a cell turns into."""

from collections.abc import Callable

from hinctl.columns.atoms import Atoms
from hinctl.columns.category import atomize_category
from hinctl.columns.date import atomize_date
from hinctl.columns.duration import atomize_duration
from hinctl.columns.number import atomize_number
from hinctl.columns.sets import atomize_set
from hinctl.columns.text import atomize_text
from hinctl.columns.vector import atomize_vector
from hinctl.data.cells import Cells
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
