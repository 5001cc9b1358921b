"""The tables of a synthetic shop that loses customers.

Each customer orders at a pace of their own until they leave, which a complaint makes likelier.
"""

import random
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path

from hinctl.example.shop import CITIES, write

START = date(2023, 1, 1)
DAYS = 730
# The chance of leaving after an order, and after one that drew a complaint.
LEAVING, LEAVING_UPSET = 0.03, 0.5
COMPLAINING = 0.08


def generate(folder: Path, customer_count: int = 1000, seed: int = 0) -> None:
    draw = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    customers, orders, complaints = (list[Sequence[object]]() for _ in range(3))
    for number in range(customer_count):
        customer = f"C{number:04}"
        day = draw.uniform(0, DAYS - 30)
        gap = draw.lognormvariate(3.1, 0.6)
        customers.append((customer, draw.choice(CITIES), START + timedelta(int(day))))
        while day < DAYS:
            placed = START + timedelta(int(day))
            orders.append((len(orders) + 1, customer, placed, round(draw.lognormvariate(3.5, 0.6), 2)))
            is_upset = draw.random() < COMPLAINING and day + 2 < DAYS
            if is_upset:
                complaints.append(
                    (len(complaints) + 1, customer, placed + timedelta(2), draw.choice(["late", "broken"]))
                )
            if draw.random() < (LEAVING_UPSET if is_upset else LEAVING):
                break
            day += draw.expovariate(1 / gap)
    write(folder, "customer", "id city joined", customers)
    write(folder, "order", "id customer_id placed total", orders)
    write(folder, "complaint", "id customer_id received topic", complaints)
