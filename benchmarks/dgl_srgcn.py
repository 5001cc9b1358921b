"""sRGCN written the ordinary way on DGL: the baseline for speed, and an independent check of hinctl's outputs."""

import math
import os
from copy import deepcopy

import numpy as np
import torch
from torch import nn
from torch.nn.functional import dropout, elu

from hinctl.graph.prepropagation import input_blocks
from hinctl.graph.receptive_field import EdgeTypes
from hinctl.models.gnn.operators.node_inputs import side_by_side

os.environ.setdefault("DGLBACKEND", "pytorch")
import dgl
import dgl.function as fn


class DglSRGCN(nn.Module):
    """The same function as `source`, a hinctl SRGCN, with a copy of its weights.

    `tuned=False` is the form in the Atomic HINs paper: every relation is weighted edges, and inputs are dense.
    `tuned=True` gives DGL its fastest kernels: dropped edges are removed so that unweighted relations can use
    `copy_u`, blocks of numbers are dense products, and inputs are sparse.
    """

    def __init__(self, source, graph, tuned):
        super().__init__()
        self.settings, self.target, self.tuned = source.settings, graph.target, tuned
        edge_types = EdgeTypes(graph, source.selection)
        self.types, self.arcs = edge_types.types, edge_types.arcs
        self.relations = [_Relation(arc, tuned) for arc in self.arcs]
        self.features, self.maps, self.norms = [], nn.ModuleList(), nn.ModuleList()
        for index, name in enumerate(self.types):
            scattered, full = side_by_side(input_blocks(graph, source.selection, name), graph.sizes[name])
            features = torch.tensor(np.hstack([scattered.toarray(), full]))
            self.features.append(features.to_sparse() if tuned else features)
            self._copy_input([(head.maps[index], head.norms[index]) for head in source.inputs])
        self.logits = nn.Parameter(source.logits.detach().clone())
        self.output = deepcopy(source.output)

    def _copy_input(self, heads):
        weights = torch.cat([torch.cat([linear.sparse, linear.dense]) for linear, _ in heads], dim=1)
        bias = torch.cat([linear.bias for linear, _ in heads])
        self.maps.append(nn.ParameterList([weights.detach(), bias.detach()]))
        norm = nn.GroupNorm(len(heads), len(bias))
        norm.weight.data = torch.cat([layer.weight for _, layer in heads]).detach()
        norm.bias.data = torch.cat([layer.bias for _, layer in heads]).detach()
        self.norms.append(norm)

    def forward(self, rows):
        settings = self.settings
        states = {
            name: norm(features @ weights + bias).view(-1, settings.heads, settings.width)
            for name, features, (weights, bias), norm in zip(
                self.types, self.features, self.maps, self.norms, strict=True
            )
        }
        edge_dropout = settings.edge_dropout if self.training else 0
        for layer, logits in enumerate(self.logits.unbind(1)):
            sent = {name: dropout(of_type, settings.dropout, self.training) for name, of_type in states.items()}
            for index, name in enumerate(self.types):
                entering = [edge_type for edge_type, arc in enumerate(self.arcs) if arc.receiver == name]
                strengths = (logits[:, [*entering, len(self.arcs) + index]] * math.sqrt(settings.width)).softmax(1)
                mixed = sent[name] * (dropout(torch.ones(len(sent[name]), 1, 1), edge_dropout) * strengths[:, -1:])
                for place, edge_type in enumerate(entering):
                    heard = self.relations[edge_type].mean(sent[self.arcs[edge_type].sender], edge_dropout)
                    mixed = mixed + heard * strengths[:, place, None]
                mixed = mixed + states[name] if layer else mixed
                states[name] = elu(mixed) if settings.activation == "elu" else mixed
        return self.output(states[self.target][rows].flatten(1))


class _Relation:
    def __init__(self, arc, tuned):
        self.shape = arc.weights.shape
        self.block = torch.tensor(arc.mean) if arc.is_dense and tuned else None
        self.removes_edges = tuned and not arc.relation.weighted
        if arc.is_dense:
            receivers, senders = np.indices(self.shape).reshape(2, -1)
            weights = arc.mean.ravel()
        else:
            edges = arc.mean.tocoo()
            receivers, senders, weights = edges.row, edges.col, edges.data
        self.senders, self.receivers = torch.tensor(senders).int(), torch.tensor(receivers).int()
        self.weights = torch.tensor(weights)[:, None]
        self.graph = self._graph(self.senders, self.receivers)
        self.shares = 1 / self.graph.in_degrees().clamp(min=1)[:, None]

    def _graph(self, senders, receivers):
        return dgl.create_block((senders, receivers), num_src_nodes=self.shape[1], num_dst_nodes=self.shape[0])

    def mean(self, states, edge_dropout):
        if self.block is not None:
            heard = dropout(self.block, edge_dropout) @ states.flatten(1)
        elif self.removes_edges:
            kept = torch.rand(len(self.senders)) >= edge_dropout
            graph = self._graph(self.senders[kept], self.receivers[kept]) if edge_dropout else self.graph
            heard = dgl.ops.copy_u_sum(graph, states.flatten(1)) * (self.shares / (1 - edge_dropout))
        else:
            with self.graph.local_scope():
                self.graph.srcdata["h"], self.graph.edata["w"] = states.flatten(1), dropout(self.weights, edge_dropout)
                self.graph.update_all(fn.u_mul_e("h", "w", "m"), fn.sum("m", "h"))
                heard = self.graph.dstdata["h"]
        return heard.view(-1, *states.shape[1:])
