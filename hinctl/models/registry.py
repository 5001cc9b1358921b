"""The models that learn from the graph, one file each."""

import warnings

from hinctl.models.gnn.iehgcn import IeHGCN
from hinctl.models.gnn.mlp import MLP
from hinctl.models.gnn.network import Teacher
from hinctl.models.gnn.pshgcn import PSHGCN
from hinctl.models.gnn.rgat import RGAT
from hinctl.models.gnn.rgcn import RGCN
from hinctl.models.gnn.rsage import RSAGE
from hinctl.models.gnn.simplehgn import SimpleHGN
from hinctl.models.gnn.srgcn import SRGCN
from hinctl.models.ridge import Ridge
from hinctl.models.trees import Trees

# A dense block's nodes hear no other type, so a map of their input can have no columns.
warnings.filterwarnings("ignore", "Initializing zero-element tensors")

TEACHERS: dict[str, type[Teacher]] = {
    "srgcn": SRGCN,
    "ridge": Ridge,
    "rsage": RSAGE,
    "rgcn": RGCN,
    "rgat": RGAT,
    "simplehgn": SimpleHGN,
    "iehgcn": IeHGCN,
    "pshgcn": PSHGCN,
    "mlp": MLP,
    "trees": Trees,
}
