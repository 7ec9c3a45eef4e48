"""Reading PyTorch weights as users save them, without running any code."""

import argparse
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from detectors.errors import ModelError

State = dict[str, torch.Tensor]

_STATE_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net")


def read_checkpoint(path: Path) -> Any:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    try:
        # torchvision's own training script saves its arguments beside the weights.
        with torch.serialization.safe_globals([argparse.Namespace]):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise ModelError(
            "the file holds more than weights, or is damaged; save it with "
            "torch.save(model.state_dict(), FILE)"
        ) from error


def unwrap(checkpoint: Any, marker: str) -> State:
    """`marker` begins some of the wanted keys, which shows what prefix they were given."""
    if isinstance(checkpoint, Mapping):
        for wrapper in _STATE_KEYS:
            if isinstance(checkpoint.get(wrapper), Mapping):
                return unwrap(checkpoint[wrapper], marker)
        # DataParallel, torch.compile and Lightning each put a prefix on every key.
        prefixes = {key.partition(marker)[0] for key in map(str, checkpoint) if marker in key}
        if len(prefixes) == 1:
            (prefix,) = prefixes
            return {key.removeprefix(prefix): value for key, value in checkpoint.items()}
    raise ModelError(
        f"found no single model's weights at the top or under {', '.join(_STATE_KEYS)}"
    )
