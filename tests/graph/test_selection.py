import numpy as np

from hinctl.graph.receptive_field import ReceptiveField
from hinctl.graph.selection import Selection, atomic, vanilla
from tests.support import graph_of


def test_vanilla_is_entities_for_messages_and_the_rest_for_features(shop):
    selection = vanilla(shop.manifest)
    assert selection.edges == ("product.brand", "order.customer_id", "order.product_id", "wish")
    assert {"word", "customer.city", "order/numbers"} <= set(selection.nodes)
    assert not {"customer", "brand", "order/quantiles"} & set(selection.nodes)
    assert len(atomic(shop.manifest).nodes) == len(shop.sizes)


def test_dead_switches_are_cleared(shop):
    def live(edges, depth):
        return Selection(("word",), edges, depth).live(shop.manifest)

    assert live(("product.brand",), 3) == Selection(("word",), (), 0)
    assert live(("product.brand", "wish"), 1).edges == ("wish",)
    assert live(("product.brand", "wish"), 2).edges == ("product.brand", "wish")


def test_a_field_holds_only_what_can_reach_its_rows():
    chain = graph_of({"t": 6}, {"next": ("t", "t", np.eye(6, k=1))})
    field = ReceptiveField(chain, Selection(("t",), ("next",), 2), np.array([1]))
    assert field.members["t"].tolist() == [0, 1, 2, 3]
    assert field.within == [1, 3, 4]
