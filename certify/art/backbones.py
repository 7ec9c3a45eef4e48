"""The networks that a CNN classifier can be built on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from torch import nn
from torchvision import models
from torchvision.models.resnet import BasicBlock

from detectors.checkpoints import read_checkpoint, unwrap
from detectors.errors import ModelError

RESNET20 = "resnet20"


class Backbone(NamedTuple):
    """A network, with the mean and standard deviation that its input is normalised by."""

    network: nn.Module
    mean: Sequence[float] = (0.485, 0.456, 0.406)
    std: Sequence[float] = (0.229, 0.224, 0.225)


def build_backbone(name: str, classes: int, pretrained: bool) -> Backbone:
    """Build `resnet20`, `alexnet[@WEIGHTS]` or `timm:NAME[@WEIGHTS]`.

    Weights are loaded or downloaded only if `pretrained` is true.
    """
    name, _, file = name.partition("@")
    weights = Path(file).expanduser() if file and pretrained else None
    if name == RESNET20 and not file:
        return Backbone(_resnet20(classes), (0.5,) * 3, (0.25,) * 3)
    if name.removeprefix("torchvision:") == "alexnet":
        network = models.alexnet(weights="DEFAULT" if pretrained and not weights else None)
        if weights:
            network.load_state_dict(unwrap(read_checkpoint(weights), "features.0."))
        network.classifier[-1] = nn.Linear(network.classifier[-1].in_features, classes)
        return Backbone(network)
    if name.startswith("timm:"):
        return _timm(name.removeprefix("timm:"), classes, pretrained, weights)
    raise ModelError("not a backbone: give alexnet or timm:NAME")


def _timm(name: str, classes: int, pretrained: bool, weights: Path | None) -> Backbone:
    import timm

    # Registered names only: a name such as hf-hub:... would let a model file cause a download.
    if not timm.is_model(name):
        raise ModelError("timm has no model of this name")
    network: Any = timm.create_model(
        name,
        pretrained=pretrained,
        num_classes=classes,
        pretrained_cfg_overlay={"file": str(weights)} if weights else None,
    )
    return Backbone(network, network.pretrained_cfg["mean"], network.pretrained_cfg["std"])


def _resnet20(classes: int) -> nn.Module:
    layers = [nn.Conv2d(3, 16, 3, padding=1, bias=False), nn.BatchNorm2d(16), nn.ReLU(True)]
    before = 16
    for width in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        shortcut = None
        if width != before:
            shortcut = nn.Sequential(
                nn.Conv2d(before, width, 1, 2, bias=False), nn.BatchNorm2d(width)
            )
        layers.append(BasicBlock(before, width, width // before, shortcut))
        before = width
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))
