"""A classifier's file. It holds only numbers and names, so opening one runs no code."""

import hashlib
from pathlib import Path
from typing import Literal

import safetensors.torch
from pydantic import BaseModel

from certify.art.classifier import Classifier
from certify.art.identity import Identity
from certify.files import reading
from certify.overwriting import FileType, check_output, check_outside
from certify.tensor_files import read_description, write_tensors
from detectors.errors import blaming

_HEADER_KEY = "patchcert.classifier"


class _Kind(BaseModel):
    format: Literal[1, 2]
    kind: Literal["brain", "cnn"]


def save_model(path: Path, model: Classifier) -> None:
    """Write a classifier's file."""
    write_tensors(path, model.state_dict(), _HEADER_KEY, model.description)


def load_model(path: Path, device: str | None = None) -> Classifier:
    """Load a classifier of either kind. Raises InputError if the file is not one."""
    with reading(path):
        content = path.read_bytes()
        hint = "not a classifier; make one with `certify art train`"
        header = read_description(content, _HEADER_KEY, hint)
        if _Kind.model_validate_json(header).kind == "brain":
            model = _brain(path, header, content)
        else:
            model = _cnn(path, header, content, device)
    model.identity = Identity(name=path.name, sha256=hashlib.sha256(content).hexdigest())
    return model


def _brain(path: Path, header: str, content: bytes) -> Classifier:
    from certify.art.brain.classifier import Brain, BrainDescription

    description = BrainDescription.model_validate_json(header)
    with blaming(str(path)):
        return Brain(description, safetensors.torch.load(content))


def _cnn(path: Path, header: str, content: bytes, device: str | None) -> Classifier:
    from certify.art.cnn import Cnn, CnnDescription

    description = CnnDescription.model_validate_json(header)
    with blaming(str(path)):
        model = Cnn(description, device)
        model.load_state_dict(safetensors.torch.load(content))
    return model.requires_grad_(False)


def check_out(out: Path, data: Path, *inputs: object) -> None:
    """Check, before training starts, that a classifier may be saved as `out`."""
    check_outside(out, data)
    check_output(out, FileType.CLASSIFIER, *inputs)
