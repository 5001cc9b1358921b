"""A model's tensors, to and from one safetensors file."""

from pathlib import Path

import numpy as np
from safetensors.numpy import save
from torch import from_numpy, nn

from hinctl.artifacts.card import METADATA_KEY, Card, checksum_of, read_arrays
from hinctl.errors import InputError
from hinctl.files import replacing


def save_model(path: Path, arrays: dict[str, np.ndarray], card: Card) -> None:
    with replacing(path) as draft:
        draft.write_bytes(
            save(
                {name: np.ascontiguousarray(each) for name, each in arrays.items()},
                {METADATA_KEY: card.model_copy(update={"checksum": checksum_of(arrays)}).model_dump_json()},
            )
        )


def weights_of(model: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.numpy(force=True) for name, tensor in model.state_dict().items()}


def load_weights(path: Path, card: Card, model: nn.Module) -> None:
    try:
        model.load_state_dict({name: from_numpy(each) for name, each in read_arrays(path, card).items()})
    except RuntimeError as error:
        raise InputError(f"The weights in {path} do not fit its own description. Train it again.") from error
    model.eval()
