"""A neural network as a classifier."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from certify.art.backbones import build_backbone
from certify.art.classifier import Classifier, Description
from certify.art.task import Task
from certify.errors import InputError
from detectors.errors import blaming
from detectors.runtimes.torch import choose_device, exact_inference, has_quick_bf16

INCEPTION = "timm:inception_v3.tv_in1k"
_PIXELS_A_PASS = 128 * 32 * 32  # on a CPU, more falls out of the cache


class CnnDescription(Description):
    kind: Literal["cnn"] = "cnn"
    backbone: str


class Cnn(nn.Module):
    """Called with pixels from 0 to 255, it is quick and has gradients. `scores` is the verdict."""

    mean: Tensor
    spread: Tensor

    def __init__(self, description: CnnDescription, device: str | None, start: str = "") -> None:
        """`start` names the pretrained weights. Without it they are random, to be loaded over."""
        super().__init__()
        with blaming("--device"):
            self.description, self.device = description, choose_device(device)
        name, classes = start or description.backbone, len(description.task.classes)
        with blaming(name):
            self.network, *statistics = build_backbone(name, classes, pretrained=bool(start))
        for key, values in zip(("mean", "spread"), statistics, strict=True):
            self.register_buffer(key, 255 * torch.tensor(values)[:, None, None])
        placed: Any = self
        placed.to(self.device, memory_format=torch.channels_last).eval()
        pixels = _PIXELS_A_PASS * (32 if self.device.type == "cuda" else 1)
        self.images_a_pass = max(pixels // description.side**2, 8)

    def forward(self, images: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, has_quick_bf16(self.device)):
            return self.logits(images)

    def scores(self, images: Tensor) -> Tensor:
        with exact_inference(self.device):
            return torch.cat([self.logits(part) for part in images.split(self.images_a_pass)]).cpu()

    def logits(self, images: Tensor) -> Tensor:
        normal = (images.to(self.device).float() - self.mean) / self.spread
        logits: Tensor = self.network(normal.contiguous(memory_format=torch.channels_last))
        return logits.float()


def imagenet_inception(device: str | None) -> Cnn:
    from torchvision.models import Inception_V3_Weights

    task = Task(folders=Inception_V3_Weights.IMAGENET1K_V1.meta["categories"])
    description = CnnDescription(format=1, task=task, side=299, backbone=INCEPTION)
    return Cnn(description, device, INCEPTION).requires_grad_(False)


def with_gradients(model: Classifier, advice: str = "Give a CNN") -> Cnn:
    if not isinstance(model, Cnn):
        raise InputError(f"Brain Programming has no gradients. {advice}")
    return model
