"""The models that `--model` can name."""

import warnings

from hinctl.models.gnn.iehgcn import IeHGCN
from hinctl.models.gnn.mlp import MLP
from hinctl.models.gnn.precomputed import ScalableSRGCN
from hinctl.models.gnn.pshgcn import PSHGCN
from hinctl.models.gnn.rgat import RGAT
from hinctl.models.gnn.rgcn import RGCN
from hinctl.models.gnn.rsage import RSAGE
from hinctl.models.gnn.simplehgn import SimpleHGN
from hinctl.models.model import Model
from hinctl.models.ranker import Ranker
from hinctl.models.recommender import Ease, Popular, Repeated
from hinctl.models.ridge import Ridge
from hinctl.models.trees import Trees

# A dense block's nodes receive from no other type, so a map of their input can have no columns.
warnings.filterwarnings("ignore", "Initializing zero-element tensors")

TEACHERS: dict[str, type[Model]] = {
    model.NAME: model
    for models in (
        (ScalableSRGCN, Ridge, RSAGE, RGCN, RGAT, SimpleHGN, IeHGCN, PSHGCN, MLP, Trees),
        (Ranker, Ease, Popular, Repeated),
    )
    for model in models
}


def register(model: type[Model]) -> None:
    TEACHERS[model.NAME] = model
