"""Running a detector's convolutional layers on OpenVINO, and the rest in its own PyTorch code.

The convolutions take most of the time. The rest, such as choosing proposals, depends on the data
and cannot be traced safely.
"""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import torch

from detectors.protocol import Identity, LoadOptions, Precision
from detectors.runtimes import Context, Outputs, Result
from detectors.runtimes.torch import TorchSession, has_quick_bf16

# A trace records one path through the code. These modules take the same path for every input size.
_TRACEABLE = (
    "torch.nn.modules.",
    "torchvision.ops.",
    "torchvision.models._utils",
    "torchvision.models.resnet",
    "torchvision.models.mobilenetv3",
    "torchvision.models.detection.backbone_utils",
    "torchvision.models.detection.rpn",
    "timm.models._features",
    "timm.models.resnet",
    "transformers.models.detr.",
    "transformers.models.resnet.",
)


class CompiledTrunk:
    """Runs one input per core: first the trunk on OpenVINO, then the rest on one PyTorch thread.

    Args:
        trunk: A module that takes (1, 3, height, width) floats and returns a tuple of tensors.
        precision: The number format in which the trunk computes.
    """

    def __init__(self, trunk: torch.nn.Module, precision: Precision) -> None:
        from detectors.runtimes.cache import compile_once

        self._session = TorchSession("cpu", threads=1)
        example = torch.zeros(1, 3, 64, 96)
        with self._session.inference():
            self._runtime = compile_once(trunk.eval(), example, (1, 3, -1, -1), precision)

    def running(self, identity: Identity) -> Identity:
        """Return a detector's identity once this object runs it."""
        libraries = identity.libraries | self._session.libraries | self._runtime.libraries
        return replace(
            identity, runtime=self._runtime.name, device=self._runtime.device, libraries=libraries
        )

    def map(
        self,
        inputs: Iterable[tuple[torch.Tensor, Context]],
        finish: Callable[[list[torch.Tensor], Context], Result],
    ) -> list[Result]:
        """Like `Runtime.map`, but the inputs and the outputs are tensors with a batch of one."""

        def in_torch(outputs: Outputs, context: Context) -> Result:
            with self._session.inference():  # its settings hold for one thread only
                return finish([torch.from_numpy(output)[None] for output in outputs], context)

        with self._session.inference():
            arrays = ((planes[0].contiguous().numpy(), context) for planes, context in inputs)
            return self._runtime.map(arrays, in_torch)


def compile_trunk(
    trunk: torch.nn.Module, options: LoadOptions, device: torch.device
) -> CompiledTrunk | None:
    """Return the trunk on OpenVINO, or None if it has to stay in PyTorch."""
    precision, (_, *layers) = options.precision, trunk.modules()
    if (
        options.keep_pytorch
        or device.type != "cpu"
        or not (precision == "fp32" or (precision == "bf16" and has_quick_bf16(device)))
        or not all(type(layer).__module__.startswith(_TRACEABLE) for layer in layers)
    ):
        return None
    try:
        return CompiledTrunk(trunk, precision)
    except MemoryError:
        raise  # it can be temporary, and the runtime must not depend on chance
    except Exception:  # OpenVINO lacks a few of PyTorch's layers, and its errors have no base class
        return None


def with_parts(model: Any, parts: Mapping[str, Any]) -> Any:
    """Return a model with some attributes replaced. It shares the weights with the original.

    The original is not changed, so several threads can each run their own variant.

    Args:
        model: A PyTorch module.
        parts: The new values, by dotted path, such as `rpn.head`. A function can replace a layer.
    """
    variant = copy.copy(model)
    for path, part in parts.items():
        name, _, rest = path.partition(".")
        vars(variant)[name] = with_parts(getattr(variant, name), {rest: part}) if rest else part
    return variant
