"""What each column was like in training, to hold new rows against."""

from hinctl.compiler.plan import Plan
from hinctl.data.manifest import Encoder
from hinctl.data.spelling.numbers import unit_of
from hinctl.data.staging import Staged


def complete_profiles(plan: Plan, encoders: list[Encoder]) -> None:
    for staged in plan.tables.values():
        if of_table := [encoder for encoder in encoders if encoder.table == staged.name]:
            shares = filled_shares(staged, [encoder.column for encoder in of_table])
            for encoder, share in zip(of_table, shares, strict=True):
                encoder.profile.filled = share
                if encoder.type == "number":
                    encoder.profile.unit = unit_of(staged[encoder.column])


def filled_shares(staged: Staged, columns: list[str]) -> list[float]:
    """Of the seen rows. Unseen ones must leave no trace in a model."""
    shares = ", ".join(f"count({staged[column].sql}) / greatest(count(*), 1)" for column in columns)
    return list(staged.workspace.row(f"SELECT {shares} FROM {staged.sql} WHERE NOT {staged.unfitted}"))
