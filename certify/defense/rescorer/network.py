"""The rescorer's network: a frozen DINOv2, and a linear head over the classes and background."""

import os
from collections.abc import Iterable
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from certify.defense.guard.network import normalised
from certify.defense.rescorer.info import Backbone
from detectors.protocol import Pixels
from detectors.runtimes.torch import choose_device, fastest_runtime

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
import transformers

_library: Any = transformers
_library.logging.set_verbosity_error()
_library.logging.disable_progress_bar()

SIDE = 98  # of the network's input: 7 x 7 tokens
_TOKEN_SIDE = 14
_POSITIONS = "embeddings.position_embeddings"


def network_input(image: Pixels, rect: list[int]) -> Pixels:
    """Cut a rectangle in original pixels, and only then stretch it to the network's square."""
    x1, y1, x2, y2 = rect
    method = cv2.INTER_AREA if max(x2 - x1, y2 - y1) > SIDE else cv2.INTER_CUBIC
    crop = image[y1:y2, x1:x2].copy()  # so that no kernel can read the pixels around it
    return np.asarray(cv2.resize(crop, (SIDE, SIDE), interpolation=method), np.uint8)


class Features(nn.Module):
    """From (batch, SIDE, SIDE, 3) pixels to the class token and the mean of the other tokens."""

    def __init__(self, backbone: Backbone) -> None:
        super().__init__()
        self.backbone = backbone
        config = transformers.Dinov2Config(
            **backbone.model_dump(), image_size=SIDE, patch_size=_TOKEN_SIDE
        )
        self.dino = transformers.Dinov2Model(config).eval().requires_grad_(False)
        # Stored for this input size already. When traced, the library would resize them again.
        positions = self.dino.embeddings.position_embeddings
        self.dino.embeddings.interpolate_pos_encoding = lambda *_: positions

    @staticmethod
    def pretrained(source: str) -> "Features":
        """Load DINOv2 from a Hugging Face repository or a local folder."""
        model, loading = _library.Dinov2Model.from_pretrained(
            source, dtype=torch.float32, output_loading_info=True
        )
        if loading["missing_keys"] or model.config.patch_size != _TOKEN_SIDE:
            raise ValueError("this is not a DINOv2 model")
        features = Features(
            Backbone(**{key: getattr(model.config, key) for key in Backbone.model_fields})
        )
        tokens = torch.zeros(1, 1 + (SIDE // _TOKEN_SIDE) ** 2, model.config.hidden_size)
        positions = model.embeddings.interpolate_pos_encoding(tokens, SIDE, SIDE)
        features.dino.load_state_dict(model.state_dict() | {_POSITIONS: positions})
        return features

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        tokens = self.dino(normalised(pixels.reshape(-1, SIDE, SIDE, 3))).last_hidden_state
        return (torch.cat([tokens[:, 0], tokens[:, 1:].mean(dim=1)], dim=1),)


class Network(nn.Module):
    """From (batch, SIDE, SIDE, 3) pixels to each class's logit. The background is last."""

    def __init__(self, features: Features, classes: int) -> None:
        super().__init__()
        self.features = features
        self.head = nn.Linear(2 * features.backbone.hidden_size, classes + 1).requires_grad_(False)

    def forward(self, pixels: torch.Tensor) -> tuple[torch.Tensor]:
        return (self.head(self.features(pixels)[0]),)


class CropRunner:
    """Runs a module on crops in fp32, one crop per call.

    The size of a batch moves the last digits of its results. A deployed detector scores only a
    few of the crops that certification scored, and must get the same answers for them.
    """

    def __init__(self, module: nn.Module, device: str | None) -> None:
        chosen = choose_device(device)
        self.runtime = fastest_runtime(module.eval(), (SIDE, SIDE), "fp32", chosen, cached=True)

    def __call__(self, crops: Iterable[Pixels]) -> list[NDArray[np.float32]]:
        inputs = ((crop, None) for crop in crops)
        # OpenVINO never forms a batch, and runs its inputs side by side.
        calls: Iterable[Iterable[tuple[Pixels, None]]] = (
            [inputs] if self.runtime.name == "openvino" else ([one] for one in inputs)
        )
        return [row for call in calls for row in self.runtime.map(call, lambda out, _: out[0] + 0)]
