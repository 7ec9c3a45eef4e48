"""A neural network as a classifier."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from certify.art.backbones import build_backbone
from certify.art.classifier import Classifier, Description
from certify.art.identity import Identity
from certify.art.task import Task
from certify.errors import InputError
from detectors.errors import blaming
from detectors.runtimes.torch import choose_device, exact_inference, has_quick_bf16

INCEPTION = "timm:inception_v3.tv_in1k"
_PIXELS_PER_BATCH = 128 * 32 * 32  # larger batches do not fit a CPU's cache


class CnnDescription(Description):
    """The header of a CNN's file."""

    kind: Literal["cnn"] = "cnn"
    backbone: str


class Cnn(nn.Module):
    """A CNN that takes pixels from 0 to 255. Use `scores` for any result that is reported."""

    identity: Identity | None = None
    mean: Tensor
    spread: Tensor

    def __init__(self, description: CnnDescription, device: str | None, start: str = "") -> None:
        """`start` names pretrained weights. Without it, the weights are random until loaded."""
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
        pixels = _PIXELS_PER_BATCH * (32 if self.device.type == "cuda" else 1)
        self.batch_size = max(pixels // description.side**2, 8)

    def forward(self, images: Tensor) -> Tensor:
        """Return logits with gradients, using bf16 where that is faster."""
        with torch.autocast(self.device.type, torch.bfloat16, has_quick_bf16(self.device)):
            return self.logits(images)

    def scores(self, images: Tensor) -> Tensor:
        """Return logits in exact fp32, without gradients."""
        with exact_inference(self.device):
            return torch.cat([self.logits(part) for part in images.split(self.batch_size)]).cpu()

    def logits(self, images: Tensor) -> Tensor:
        """Return logits with gradients, in the current precision."""
        normal = self.normalised(images).contiguous(memory_format=torch.channels_last)
        logits: Tensor = self.network(normal)
        return logits.float()

    def normalised(self, images: Tensor) -> Tensor:
        """Return the images as the network takes them."""
        return (images.to(self.device).float() - self.mean) / self.spread


def imagenet_inception(device: str | None) -> Cnn:
    """Load Inception-V3 with its ImageNet weights and class names."""
    from torchvision.models import Inception_V3_Weights

    task = Task(folders=Inception_V3_Weights.IMAGENET1K_V1.meta["categories"])
    description = CnnDescription(format=2, task=task, side=299, backbone=INCEPTION)
    return Cnn(description, device, INCEPTION).requires_grad_(False)


def with_gradients(model: Classifier, advice: str = "Give a CNN") -> Cnn:
    """Return the model if it is a CNN. Otherwise raise InputError, ending with `advice`."""
    if not isinstance(model, Cnn):
        raise InputError(f"Brain Programming has no gradients. {advice}")
    return model
