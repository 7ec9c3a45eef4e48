"""Parsing the MODEL argument."""

import re
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from detectors.errors import ModelError


class Kind(Enum):
    """The kinds of model that MODEL can name."""

    CHECKPOINT = auto()
    ONNX = auto()
    OPENVINO = auto()
    TORCHSCRIPT = auto()
    TENSORRT = auto()
    TORCHVISION = auto()
    HUGGING_FACE = auto()
    FACTORY = auto()


_BY_SUFFIX = {
    ".pt": Kind.CHECKPOINT,
    ".onnx": Kind.ONNX,
    ".xml": Kind.OPENVINO,
    ".torchscript": Kind.TORCHSCRIPT,
    ".engine": Kind.TENSORRT,
}


@dataclass(frozen=True)
class ModelName:
    """A parsed MODEL argument. `str` gives the argument back.

    Attributes:
        kind: Which adapter loads the model.
        location: A file, a folder, or the name of published weights.
        function: The name of the factory or of the torchvision builder.
    """

    kind: Kind
    location: str
    function: str = ""

    @property
    def path(self) -> Path:
        """The location as a path, which need not exist."""
        return Path(self.location).expanduser()

    def __str__(self) -> str:
        forms = {
            Kind.FACTORY: f"{self.location}:{self.function}",
            Kind.TORCHVISION: f"torchvision:{self.function}@{self.location}",
            Kind.HUGGING_FACE: f"hf:{self.location}",
        }
        return forms.get(self.kind, self.location)


def parse_model(text: str) -> ModelName:
    """Parse a MODEL argument, without loading anything.

    Raises:
        ModelError: If the text has none of the known forms.
    """
    if factory := re.fullmatch(r"(.+\.py):(\w+)", text):
        return ModelName(Kind.FACTORY, factory[1], factory[2])
    if text.startswith("torchvision:"):
        builder, _, weights = text.removeprefix("torchvision:").partition("@")
        return ModelName(Kind.TORCHVISION, weights or "DEFAULT", builder)
    if text.startswith("hf:"):
        return ModelName(Kind.HUGGING_FACE, text.removeprefix("hf:"))
    path = Path(text).expanduser()
    if kind := _BY_SUFFIX.get(path.suffix.lower()):
        return ModelName(kind, text)
    if path.name.endswith("_openvino_model") or (path / "metadata.yaml").is_file():
        return ModelName(Kind.OPENVINO, text)
    if re.fullmatch(r"yolo[\w-]+", text):
        return ModelName(Kind.CHECKPOINT, text)
    raise ModelError(
        "not a model. Give an Ultralytics model (.pt, .onnx, .torchscript, .engine or an OpenVINO "
        "folder), torchvision:NAME[@WEIGHTS], hf:REPO_OR_FOLDER or file.py:factory"
    )
