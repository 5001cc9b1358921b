"""The tables of a synthetic shop.

Each customer has a hobby, which is the label. It shows in what they order and wish for, and hardly at all in their own
columns, so a model has to use the related rows.
"""

import csv
import random
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from pathlib import Path

WORDS = {
    "cooking": ["pan", "knife", "whisk", "spice", "oven", "apron", "ladle", "grater"],
    "cycling": ["helmet", "pedal", "chain", "saddle", "tyre", "pump", "bell", "pannier"],
    "gardening": ["seed", "spade", "hose", "compost", "planter", "rake", "trellis", "shears"],
    "music": ["string", "pick", "drum", "stand", "cable", "tuner", "reed", "capo"],
}
HOBBIES = list(WORDS)
EVERYDAY_WORDS = ["steel", "classic", "compact", "deluxe", "light", "sturdy", "red", "green", "travel", "starter"]
TAGS = ["gift", "eco", "sale", "new", "bulky", "imported"]
CITIES = ["Aarhus", "Bergen", "Cork", "Delft", "Évora", "Ghent"]
BRANDS = 24
# How often a customer picks a product of their own hobby on purpose.
LOYALTY = 0.55


def write(folder: Path, name: str, header: str, rows: Iterable[Sequence[object]]) -> None:
    with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(header.split())
        writer.writerows(rows)


def generate(folder: Path, customer_count: int = 1000, seed: int = 0) -> None:
    draw = random.Random(seed)
    folder.mkdir(parents=True, exist_ok=True)
    shelves: dict[str, list[str]] = {hobby: [] for hobby in HOBBIES}
    products = []
    for number in range(customer_count // 5):
        hobby = HOBBIES[number % len(HOBBIES)]
        words = [*draw.sample(EVERYDAY_WORDS, 2), draw.choice(WORDS[hobby])]
        tags = "|".join(draw.sample(TAGS, draw.randint(0, 3)))
        brand = draw.randrange(number % len(HOBBIES), BRANDS, len(HOBBIES) if draw.random() < 0.7 else 1)
        price = round(draw.lognormvariate(3, 0.8), 2)
        products.append((f"P{number:04}", " ".join(words), f"brand {brand}", tags, price))
        shelves[hobby].append(products[-1][0])

    def product_for(hobby: str) -> str:
        return draw.choice(shelves[hobby if draw.random() < LOYALTY else draw.choice(HOBBIES)])

    customers, orders, wishes = [], list[Sequence[object]](), []
    for number in range(customer_count):
        customer = f"C{number:04}"
        hobby = draw.choice(HOBBIES)
        age = round(draw.gauss(48 if hobby == "gardening" else 42, 14)) if draw.random() < 0.9 else ""
        joined = date(2021, 1, 1) + timedelta(days=draw.randrange(700))
        customers.append((customer, draw.choice(CITIES), age, joined, hobby))
        for _ in range(draw.randint(1, 7)):
            placed = joined + timedelta(days=draw.randrange(365))
            orders.append((len(orders) + 1, customer, product_for(hobby), draw.randint(1, 4), placed))
        wishes += [(customer, product_for(hobby), draw.randint(1, 3)) for _ in range(draw.randint(0, 2))]

    write(folder, "customer", "id city age joined hobby", customers)
    write(folder, "product", "id name brand tags price", products)
    write(folder, "order", "id customer_id product_id quantity placed", orders)
    write(folder, "wish", "customer_id product_id priority", wishes)
