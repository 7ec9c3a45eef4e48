"""A ResNet as a flat list of layers, with each batch norm folded into its convolution."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

Values = NDArray[np.float32]

# The backbones that consist of nothing but the modules which `resnet_layers` reads.
PLAIN_RESNET = re.compile(r"resnet20|timm:resnet\d+(\..*)?")


class Layer(NamedTuple):
    """A convolution or a max pooling, padded with `size // 2` zeros on each side.

    Feature maps are numbered: the image is 0, and the output of the first layer is 1.
    """

    source: int
    size: int
    stride: int
    weight: Values | None = None  # (outputs, inputs, size, size), or None for max pooling
    bias: Values | None = None
    shortcut: int | None = None  # the map that is added before the ReLU
    relu: bool = True


def resnet_layers(network: Any) -> tuple[list[Layer], nn.Linear]:
    """Return a ResNet's layers, and the linear layer that takes the mean of the last map."""
    if isinstance(network, nn.Sequential):
        convolution, norm, _, *blocks, _, _, head = network
        layers = [_folded(0, convolution, norm)]
    else:
        stages = network.layer1, network.layer2, network.layer3, network.layer4
        blocks, head = [block for stage in stages for block in stage], network.fc
        # The pooling follows a ReLU, so padding with zeros does not change any maximum.
        layers = [_folded(0, network.conv1, network.bn1), Layer(1, size=3, stride=2)]
    for block in blocks:
        layers += _block(block, len(layers))
    assert isinstance(head, nn.Linear)
    return layers, head


def map_shapes(layers: Sequence[Layer], side: int) -> list[tuple[int, int]]:
    """Return the side and the number of channels of each feature map, starting with the image."""
    shapes = [(side, 3)]
    for layer in layers:
        before, channels = shapes[layer.source]
        outputs = channels if layer.weight is None else len(layer.weight)
        shapes.append((math.ceil(before / layer.stride), outputs))
    return shapes


def _block(block: Any, first: int) -> list[Layer]:
    layers, source = list[Layer](), first
    if block.downsample is not None:
        layers.append(_folded(first, *block.downsample)._replace(relu=False))
    shortcut = first + len(layers)
    for number in (1, 2, 3) if hasattr(block, "conv3") else (1, 2):
        modules = getattr(block, f"conv{number}"), getattr(block, f"bn{number}")
        layers.append(_folded(source, *modules))
        source = first + len(layers)
    return [*layers[:-1], layers[-1]._replace(shortcut=shortcut)]


def _folded(source: int, convolution: Any, norm: Any) -> Layer:
    fused = fuse_conv_bn_eval(convolution, norm)
    weight, bias = (tensor.detach().numpy() for tensor in (fused.weight, fused.bias))
    return Layer(source, fused.kernel_size[0], fused.stride[0], weight, bias)
