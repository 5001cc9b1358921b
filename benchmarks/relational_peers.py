"""RSAGE, RGCN and RGAT from DGL's and PyG's own layers: the baselines for speed, and a check of hinctl's outputs."""

import os
from copy import deepcopy

import numpy as np
import torch
from scipy import sparse
from torch import nn
from torch.nn.functional import dropout

from hinctl.models.gnn.operators.layers import edge_types_within

os.environ.setdefault("DGLBACKEND", "pytorch")


class Peer(nn.Module):
    """The same function as `source`, with a copy of its weights. Each layer has only relations that reach the target.

    `twins` pairs each of the source's weights with a function that gives its copy's gradient in the same shape.
    """

    def __init__(self, kind, source, graph):
        super().__init__()
        self.kind, self.settings, self.target, self.device = kind, source.settings, graph.target, source.device
        self.twins, self.layers, self.modules_in_use = [], [], nn.ModuleList()
        self.inputs, self.output = self.copied(source.inputs), self.copied(source.output)
        self.features = {
            name: source.inputs.features(graph, name, np.arange(size)) for name, size in graph.sizes.items()
        }
        for hops, layer in zip(reversed(range(source.selection.depth)), source.layers, strict=True):
            edge_types = edge_types_within(graph, source.selection, hops, loops=False)
            relations = [
                (edge_type, self.relation(layer, edge_type, sparse.csr_array(edge_type.arc.unit)))
                for edge_type in edge_types
            ]
            own = {
                edge_type.receiver: self.copied(layer.own[edge_type.name])
                for edge_type in edge_types
                if edge_type.name in getattr(layer, "own", ())
            }
            self.layers.append((relations, own))

    def copied(self, module):
        self.modules_in_use.append(copy := deepcopy(module))
        for mine, theirs in zip(module.parameters(), copy.parameters(), strict=True):
            self.twins.append((mine, lambda theirs=theirs: theirs.grad))
        return copy

    def adopt(self, module, linear, weight, attention=None, vectors=()):
        self.modules_in_use.append(module.to(self.device))
        weight.data.copy_(linear.weight)
        self.twins.append((linear.weight, lambda: weight.grad))
        if vectors:
            for vector, values in zip(vectors, attention, strict=True):
                vector.data.copy_(values)
            self.twins.append((attention, lambda: torch.cat([vector.grad for vector in vectors])))

    def forward(self, rows):
        states = {name: self.inputs(features) for name, features in self.features.items()}
        for relations, own in self.layers:
            heard = {name: [linear(states[name])] for name, linear in own.items()}
            for edge_type, convolve in relations:
                heard.setdefault(edge_type.receiver, []).append(
                    convolve(states[edge_type.arc.sender], states[edge_type.receiver])
                )
            totals = {name: sum(rest, first) for name, (first, *rest) in heard.items()}
            if self.kind == "rsage":
                totals = {name: total / len(heard[name]) for name, total in totals.items()}
            states = {
                name: dropout(total.relu(), self.settings.dropout, self.training) for name, total in totals.items()
            }
        return self.output(states[self.target][rows])


class OnDgl(Peer):
    def relation(self, layer, edge_type, matrix):
        import dgl
        from dgl.nn import GATConv, GraphConv, SAGEConv

        edges, linear = matrix.tocoo(), layer.maps[edge_type.name]
        ends = torch.tensor(edges.col).int(), torch.tensor(edges.row).int()
        block = dgl.create_block(ends, num_src_nodes=matrix.shape[1], num_dst_nodes=matrix.shape[0])
        # Without weights DGL has faster kernels.
        weights = {} if (edges.data == 1).all() else {"edge_weight": torch.tensor(edges.data)}
        sizes = linear.in_features, linear.out_features
        if self.kind == "rsage":
            conv = SAGEConv(*sizes, "gcn")
            self.adopt(conv, linear, conv.fc_neigh.weight)
            conv.bias.data.copy_(linear.bias)
            self.twins.append((linear.bias, lambda: conv.bias.grad))
            return lambda sent, own: conv(block, (sent, own), **weights)
        if self.kind == "rgcn":
            conv, copy = (
                GraphConv(*sizes, "right", weight=False, bias=False, allow_zero_in_degree=True),
                self.copied(linear),
            )
            return lambda sent, own: conv(block, (sent, own), weight=copy.weight.T, **weights)
        conv = GATConv(sizes[0], sizes[1] // layer.heads, layer.heads, allow_zero_in_degree=True, bias=False)
        self.adopt(conv, linear, conv.fc.weight, layer.attention[edge_type.name], (conv.attn_l, conv.attn_r))
        return lambda sent, own: conv(block, (sent, own), **weights).flatten(1)


class OnPyg(Peer):
    """With sparse adjacency. Its attention takes no edge weights."""

    def relation(self, layer, edge_type, matrix):
        from torch_geometric.nn import GATConv, SimpleConv

        matrix, linear = matrix.sorted_indices(), layer.maps[edge_type.name]
        degrees = torch.tensor(np.diff(matrix.indptr), device=self.device)[:, None]
        parts = matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data
        adjacency = torch.sparse_csr_tensor(
            *map(torch.tensor, parts), matrix.shape, device=self.device, check_invariants=False
        )
        if self.kind == "rgat":
            conv = GATConv(
                linear.in_features, linear.out_features // layer.heads, layer.heads, add_self_loops=False, bias=False
            )
            self.adopt(conv, linear, conv.lin.weight, layer.attention[edge_type.name], (conv.att_src, conv.att_dst))
            return lambda sent, own: conv((sent, own), adjacency)
        # PyG has no GCN aggregator between two types, so these two are its plain sum and a linear layer.
        conv, copy = SimpleConv("sum"), self.copied(linear)
        if self.kind == "rsage":
            return lambda sent, own: copy((conv((sent, own), adjacency) + own) / (degrees + 1))
        if matrix.shape[1] < matrix.shape[0]:
            return lambda sent, own: conv((copy(sent), own), adjacency) / degrees.clamp(min=1)
        return lambda sent, own: copy(conv((sent, own), adjacency) / degrees.clamp(min=1))
