import torch

from hinctl.graph.selection import Selection
from hinctl.search.importance import removal_costs
from hinctl.search.sieve import Sieve

CPU = torch.device("cpu")


def test_the_sieve_tells_signal_from_noise_and_prices_each_part(shop_task, shop):
    sieve = Sieve(shop_task, 0, CPU)
    assert sieve.score(Selection(("word",), (), 0)) < 0.85
    assert sieve.score(Selection(("customer.city",), (), 0)) > 0.98
    # A customer's own identity says nothing about any other customer, and must not leak its label either.
    assert sieve.score(Selection(("customer",), (), 0)) > 0.98
    word, city, *dropped = removal_costs(shop.manifest, Selection(("customer.city", "word"), (), 0), sieve.score)
    assert (word["name"], word["columns"], city["columns"]) == ("word", ["product.name"], ["customer.city"])
    assert word["cost"] > 0.1 > 0.01 > city["cost"]
    assert {(part["kept"], part["cost"]) for part in dropped} == {(False, None)}


def test_a_column_that_only_names_the_group_earns_nothing(build):
    rows = "".join(f"{row},g{row // 5},{hash((row // 5, 7)) % 3}\n" for row in range(400))
    table = "tables: {t: {key: id, columns: {g: category}}}\n"
    scores = [
        Sieve(build(table + task, t="id,g,y\n" + rows).task(), 0, CPU).score(Selection(("t.g",), (), 0))
        for task in ("task: {predict: t.y, split: {group: []}}", "task: {predict: t.y, split: {group: g}}")
    ]
    assert scores[0] < 0.3 and scores[1] > 0.95
