"""A date is a number of days, plus a node for its month, its weekday and, if it has a time, its hour."""

from hinctl.columns.atoms import Atoms
from hinctl.data.cells import Cells
from hinctl.data.spelling.dates import parse_date
from hinctl.schema.models import Reading


def atomize_date(cells: Cells, reading: Reading) -> Atoms:
    moment = parse_date(cells)
    hour = "CASE WHEN moment::TIME <> TIME '00:00' THEN strftime(moment, 'hour %H') END"
    calendar = f"[strftime(moment, 'month %m'), strftime(moment, 'weekday %u'), {hour}]"
    values = f"list_transform([{moment}], lambda moment: {calendar})[1]"
    return Atoms(moment, values=values, number=f"epoch({moment}) / 86400")
