"""Products with many chains of matrices at once. Chains that start with the same matrices share that work."""

from collections import defaultdict

import numpy as np

from hinctl.data.database import Matrix

Chains = dict[int, list[Matrix]]


def summed_products(chains: Chains, weights: dict[int, np.ndarray]) -> np.ndarray | int:
    """The sum, over the chains, of the chain's product times its weights."""
    total = sum(weights[index] for index, chain in chains.items() if not chain)
    return sum((first @ summed_products(rest, weights) for first, rest in _branches(chains)), total)


def transposed_products(chains: Chains, dense: np.ndarray) -> dict[int, np.ndarray]:
    """For each chain, the transpose of its product times `dense`."""
    products = {index: dense for index, chain in chains.items() if not chain}
    for first, rest in _branches(chains):
        products |= transposed_products(rest, first.T @ dense)
    return products


def _branches(chains: Chains) -> list[tuple[Matrix, Chains]]:
    firsts = {id(chain[0]): chain[0] for chain in chains.values() if chain}
    rests: dict[int, Chains] = defaultdict(dict)
    for index, chain in chains.items():
        if chain:
            rests[id(chain[0])][index] = chain[1:]
    return [(first, rests[key]) for key, first in firsts.items()]
