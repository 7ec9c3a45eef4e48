"""Reading PyTorch weights as users save them, without running any code."""

import argparse
import pickle
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import Any

import numpy as np
import safetensors.torch
import torch

from detectors.errors import ModelError

State = dict[str, torch.Tensor]

_STATE_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net")


def _numpy_scalar(dtype: np.dtype[Any], content: bytes) -> Any:
    """Replaces NumPy's own function. `frombuffer` cannot create Python objects."""
    return np.frombuffer(content, dtype).item()


# Harmless types that training scripts save beside the weights. A pair gives the name that is saved.
_ALLOWED: list[Any] = [
    argparse.Namespace,
    np.dtype,
    *{type(np.dtype(code)) for code in np.typecodes["AllInteger"] + "?efdU"},
    *((_numpy_scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *(
        (pure, f"{module}.{name}")
        for pure in (PurePosixPath, PureWindowsPath)
        for name in (pure.__name__, pure.__name__.removeprefix("Pure"))
        for module in ("pathlib", "pathlib._local")
    ),
]


def read_checkpoint(path: Path) -> Any:
    """Read a safetensors file, or a file that `torch.save` wrote.

    Raises:
        ModelError: If the file is damaged, or holds objects that could run code.
    """
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    try:
        with torch.serialization.safe_globals(_ALLOWED):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        refused = re.search(r"GLOBAL (\S+)", str(error))
        cause = f"contains a {refused[1]}, which is" if refused else "is damaged, or is"
        raise ModelError(
            f"the file {cause} not safe to load; save only the weights, with "
            "torch.save(model.state_dict(), FILE)"
        ) from error


def unwrap(checkpoint: Any, marker: str) -> State:
    """Find the state dict in a checkpoint, and remove any common prefix from its keys.

    Args:
        checkpoint: What `read_checkpoint` returned.
        marker: Text with which some of the model's own keys begin. What precedes it is the prefix.

    Raises:
        ModelError: If the checkpoint does not hold the weights of exactly one model.
    """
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
        "the checkpoint must hold the weights of one model, at the top level or under one of "
        f"the keys {', '.join(_STATE_KEYS)}"
    )
