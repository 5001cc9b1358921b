"""How much memory a training needs, from the graph's counts alone, and so how it is to run."""

from typing import Any

import psutil
import torch

from hinctl.errors import InputError
from hinctl.graph.hin import Graph
from hinctl.graph.selection import Selection, distances
from hinctl.models.gnn.precomputed import MAX_PATHS, TABLE_BYTES
from hinctl.models.kernel_ridge.gram import SKETCH_WIDTH

# On a CPU, batches are quicker than the whole graph beyond this, even where there is room.
LARGEST_FULL_BYTES = 6 << 30
USABLE_SHARE = 0.8
# Copies that a training keeps: of a layer's states, of a weight, and in bytes of an edge (for each head of attention).
STATE_COPIES, WEIGHT_COPIES, EDGE_BYTES, ATTENTION_BYTES = 5, 6, 60, 70


def free_bytes(device: torch.device) -> int:
    return torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available


def choose_mode(model: str, settings: Any, graph: Graph, selection: Selection, device: torch.device) -> str:
    """The mode that was asked for, or the first that fits. What cannot fit is refused."""
    needs = estimates(model, settings, graph, selection)
    asked, room = getattr(settings, "mode", "auto"), USABLE_SHARE * free_bytes(device)
    if asked != "auto" and asked not in needs:
        raise InputError(f"--set mode={asked}: only srgcn with activation=identity has that form. Use mode=sampled.")
    modes = list(needs) if asked == "auto" else [asked]
    if len(modes) > 1 and device.type == "cpu" and needs["full"] > LARGEST_FULL_BYTES:
        modes.remove("full")
    if fitting := [mode for mode in modes if needs[mode] <= room]:
        return fitting[0]
    least = min(modes, key=needs.__getitem__)
    raise InputError(
        f"{model} needs about {needs[least] / 1e9:,.1f} GB (mode={least}), and {device} has {room / 1e9:,.1f} GB. "
        "Switch off large node types or lower the depth in refined.yaml, or lower width, batch_size or fan_out."
    )


def estimates(model: str, settings: Any, graph: Graph, selection: Selection) -> dict[str, float]:
    """Bytes beyond the loaded graph, for each mode that the model has, the preferred one first."""
    depth = selection.depth * (2 if model == "pshgcn" else model != "mlp")
    hops = {name: hop for name, hop in distances(graph.manifest, selection.edges).items() if hop <= depth}
    arcs = [arc for arc in graph.arcs if arc.relation.name in selection.edges and hops.get(arc.receiver, depth) < depth]
    nodes = sum(graph.sizes[name] for name in hops)
    dense = sum(graph.seen[name] for name in selection.nodes if name in graph.dense_types)
    identities = sum(graph.seen[name] for name in selection.nodes) - dense
    inputs = 4 * dense * sum(graph.sizes.values())
    outputs = settings.link_width if graph.has_links else graph.train.classes.shape[1]
    if model == "trees":
        return {"full": inputs}
    if model == "ridge":
        return {"full": 2 * inputs + 4 * STATE_COPIES * outputs * (nodes + identities * len(hops))}

    is_srgcn, has_attention = model == "srgcn", model in ("rgat", "simplehgn")
    width = settings.width * (settings.heads if is_srgcn else 1)
    weights = 4 * WEIGHT_COPIES * identities * width * (len(hops) if is_srgcn else 1)
    states = sum(graph.sizes[name] * (depth - hop + 1) for name, hop in hops.items())
    # A dense block is a plain product, except under attention.
    edges = sum(
        arc.weights.size * (depth - hops[arc.receiver]) / (8 if arc.is_dense and not has_attention else 1)
        for arc in arcs
    )
    per_edge = ATTENTION_BYTES * settings.heads if has_attention else EDGE_BYTES
    field = 4 * (STATE_COPIES * (states * width + len(graph.train) * outputs) + 3 * nodes * dense) + per_edge * edges
    needs = {"full": inputs + weights + field}
    if is_srgcn and settings.activation == "identity":
        row = 2 * (dense + min(identities, SKETCH_WIDTH))
        needs["precomputed"] = inputs + min(TABLE_BYTES, MAX_PATHS * row * graph.target_count) + 4 * row * nodes
    # A batch's field grows by this factor with each layer, until it is the whole.
    growth = 1 + settings.fan_out * len(arcs) / len(hops)
    return needs | {"sampled": inputs + weights + field * min(1, settings.batch_size * growth**depth / max(1, states))}
