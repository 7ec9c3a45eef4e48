"""Trained models on disk: one safetensors file, with a JSON description in its header."""

import json
from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from pydantic import BaseModel

from certify.files import write_whole


def write_tensors(
    path: Path, tensors: Mapping[str, torch.Tensor], key: str, description: BaseModel
) -> None:
    """Write the tensors, with `description` stored in the header under `key`."""
    state = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_whole(path, safetensors.torch.save(state, {key: description.model_dump_json()}))


def read_description(content: bytes, key: str, otherwise: str) -> str:
    """Return the JSON that `write_tensors` stored under `key`, or raise `ValueError(otherwise)`.

    This parses the bytes that the caller has hashed. safetensors can read a header only from a
    path, and the file could change in between.
    """
    length = int.from_bytes(content[:8], "little")
    try:
        return str(json.loads(content[8 : 8 + length])["__metadata__"][key])
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(otherwise) from error
