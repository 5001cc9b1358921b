"""The models that learn from the graph, one file each."""

import warnings

from hinctl.teachers.iehgcn import IeHGCN
from hinctl.teachers.mlp import MLP
from hinctl.teachers.pshgcn import PSHGCN
from hinctl.teachers.rgat import RGAT
from hinctl.teachers.rgcn import RGCN
from hinctl.teachers.ridge import Ridge
from hinctl.teachers.rsage import RSAGE
from hinctl.teachers.simplehgn import SimpleHGN
from hinctl.teachers.srgcn import SRGCN
from hinctl.teachers.teacher import Teacher
from hinctl.teachers.trees import Trees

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
