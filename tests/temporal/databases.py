"""Random databases with time, and other futures for them."""

import numpy as np
import pandas as pd

from tests.support import write_tables

START = pd.Timestamp("2024-01-01")
DAYS = 240
VALID, TEST = "2024-05-31", "2024-07-15"
TABLES = """
tables:
  shop: {key: id, columns: {size: number}}
  customer:
    key: id
    time: joined
    columns: {shop_id: {ref: shop}, city: category, joined: date, upgraded: date}
  product: {key: id, time: listed, columns: {weight: number, kind: category}}
  sale:
    key: id
    time: placed
    columns:
      customer_id: {ref: customer, dangling: keep}
      channel: category
      total: number
      paid: {type: number, known: paid_on}
      stars: {type: number, known: 3d}
      due: {type: date, known: always}
      shipped: date
  line:
    time: sale_id
    columns: {sale_id: {ref: sale, dangling: drop}, product_id: {ref: product, dangling: drop}, quantity: number}
"""
TASKS = {
    "forecast": "{forecast: customer, over: sale, horizon: 1mo, label: count(*) = 0, active: 60d, %s}",
    "rows": "{predict: sale.returned, known: 5d, %s}",
}


def schema(task):
    split = f"split: {{time: [{VALID}, {TEST}]}}"
    return f"{TABLES}task: {TASKS[task] % split}\n"


def database(seed, customers=50, sales=700, prefix=""):
    """Times fall on few hours, so that many tie with each other and with a cut-off."""
    draw = np.random.default_rng(seed)

    def days(count, low=0, high=DAYS):
        return pd.to_timedelta(draw.integers(low, high, count), "D")

    def with_gaps(values):
        return pd.Series(values).where(draw.random(len(values)) > 0.1)

    def keys(letter, count):
        return [f"{prefix}{letter}{number}" for number in range(count)]

    customer = {
        "id": keys("C", customers),
        "shop_id": draw.choice(["S0", "S1", "S2"], customers),
        "city": draw.choice(["Cork", "Delft", "Ghent"], customers),
        "joined": START + days(customers, -200, 200),
        "upgraded": with_gaps(START + days(customers)),
    }
    product = {
        "id": keys("P", 25),
        "listed": START + days(25, -300, 200),
        "weight": draw.random(25),
        "kind": draw.choice(["food", "toy"], 25),
    }
    placed = START + days(sales) + pd.to_timedelta(draw.choice([0, 0, 9, 17], sales), "h")
    buyers = (customers * draw.random(sales) ** 2).astype(int)
    total = draw.lognormal(3, 1, sales)
    sale = {
        "id": keys("O", sales),
        "customer_id": np.array(customer["id"])[buyers],
        "placed": placed,
        "channel": with_gaps(draw.choice(["web", "shop", "phone"], sales)),
        "total": total,
        "paid": with_gaps(draw.random(sales)),
        "paid_on": with_gaps(placed.normalize() + days(sales, 0, 20)),
        "stars": draw.integers(1, 6, sales).astype(float),
        "due": placed + days(sales, 10, 40),
        "shipped": with_gaps(placed + days(sales, 0, 10)),
        "returned": np.where(draw.random(sales) < 0.15 + 0.4 * (buyers % 2) + 0.2 * (total > 20), "yes", "no"),
    }
    line = {
        "sale_id": draw.choice(sale["id"], 2 * sales),
        "product_id": draw.choice(product["id"], 2 * sales),
        "quantity": draw.integers(1, 9, 2 * sales),
    }
    shop = {"id": ["S0", "S1", "S2"], "size": [10, 20, 40]}
    tables = {"shop": shop, "customer": customer, "product": product, "sale": sale, "line": line}
    return {name: pd.DataFrame(columns) for name, columns in tables.items()}


def another_future(tables, moment, seed):
    """All that came to be known after `moment` is changed or deleted, and other rows are added."""
    draw = np.random.default_rng(seed)
    moment = pd.Timestamp(moment)
    tables = {name: table.copy() for name, table in tables.items()}
    sale, customer, product, line = (tables[name] for name in ("sale", "customer", "product", "line"))

    def change(table, rows, column, choices):
        table.loc[rows, column] = draw.choice(choices, rows.sum())

    is_later = sale.placed > moment
    change(sale, is_later, "total", [1e12, -5.0, np.nan])
    change(sale, is_later, "channel", ["fax", "web"])
    change(sale, is_later, "customer_id", customer.id)
    change(sale, ~(sale.paid_on <= moment) | is_later, "paid", [1e6, np.nan])
    change(sale, sale.placed + pd.Timedelta(days=3) > moment, "stars", [9.0, np.nan])
    change(customer, customer.joined > moment, "city", ["Oslo", "Cork"])
    change(product, product.listed > moment, "weight", [1e3, -1.0])
    change(line, line.sale_id.isin(sale.id[is_later]), "quantity", [1000, 2000])
    for table, column in ((sale, "shipped"), (customer, "upgraded")):
        table.loc[table[column] > moment, column] += pd.Timedelta(days=11)
    deleted = sale.id[is_later & (draw.random(len(sale)) < 0.3)]
    added = database(seed + 1, prefix="new ")["sale"].query("placed > @moment")
    added["customer_id"] = draw.choice(customer.id, len(added))
    tables["sale"] = pd.concat([added, sale[~sale.id.isin(deleted)]])
    return tables


def with_other_labels(tables, known_after):
    sale = tables["sale"].copy()
    is_unknown = sale.placed > pd.Timestamp(known_after)
    sale.loc[is_unknown, "returned"] = sale.returned[is_unknown].map({"yes": "no", "no": "yes"})
    return tables | {"sale": sale}


def written(folder, tables, task):
    write_tables(folder, {"schema.yaml": schema(task)})
    for name, table in tables.items():
        table.to_parquet(folder / f"{name}.parquet", index=False)
    return folder
