"""A model's tensors, to and from one safetensors file."""

from pathlib import Path

from safetensors.torch import load_file, save
from torch import nn

from hinctl.artifacts.card import METADATA_KEY, Card
from hinctl.errors import InputError
from hinctl.files import replacing


def save_model(path: Path, model: nn.Module, card: Card) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in model.state_dict().items()}
    with replacing(path) as draft:
        draft.write_bytes(save(tensors, {METADATA_KEY: card.model_dump_json()}))


def load_weights(path: Path, model: nn.Module) -> None:
    try:
        model.load_state_dict(load_file(path))
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit its own description. Train it again.") from error
    model.eval()
