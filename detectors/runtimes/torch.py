"""PyTorch at a stated precision, on the CPU or in batches on CUDA."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from detectors.errors import ModelError
from detectors.protocol import Pixels, Precision, versions
from detectors.runtimes import Context, Outputs, Result, Runtime

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_PIXELS_A_BATCH = 32 * 640 * 640


def choose_device(name: str | None) -> torch.device:
    device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    if device.type not in ("cpu", "cuda"):
        raise ModelError(f"device {name!r} is not cpu, cuda or cuda:N")
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise ModelError(f"this machine has no CUDA device {name!r}")
    return device


def device_name(device: torch.device) -> str:
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"


def has_quick_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def weights_hash(module: torch.nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """Undo whatever would change the boxes: TF32, timed kernel choice, the caller's autocast."""
    backends: Any = torch.backends
    full_precision = (
        backends.cuda.matmul,
        backends.cudnn.conv,
        backends.mkldnn.matmul,
        backends.mkldnn.conv,
    )
    wanted: list[tuple[Any, str, object]] = [
        (backend, "fp32_precision", "ieee") for backend in full_precision
    ]
    wanted += [(backends.cudnn, "benchmark", False), (backends.cudnn, "deterministic", True)]
    before = [(owner, flag, getattr(owner, flag)) for owner, flag, _ in wanted]
    try:
        for setting in wanted:
            setattr(*setting)
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            yield
    finally:
        for setting in before:
            setattr(*setting)


def lower_precision(module: torch.nn.Module, precision: Precision, device: torch.device) -> None:
    """Make `module` compute in `precision` and hand on fp32, so that boxes are decoded in fp32."""
    if precision == "fp32":
        return
    forward = module.forward

    def lowered(*arguments: Any, **keywords: Any) -> Any:
        with torch.autocast(device.type, _DTYPES[precision]):
            outputs = forward(*arguments, **keywords)
        return tree_map_only(
            torch.Tensor, lambda t: t.float() if t.is_floating_point() else t, outputs
        )

    module.forward = lowered


def fastest_runtime(
    network: torch.nn.Module,
    example_hw: tuple[int, int],
    precision: Precision,
    device: torch.device,
) -> Runtime:
    if device.type == "cuda":
        return Batched(network, precision, device)
    from detectors.runtimes.openvino import OpenVino, convert

    return OpenVino(convert(network, torch.zeros(1, *example_hw, 3, dtype=torch.uint8)), precision)


class Batched:
    """Runs a module of (batch, height, width, 3) uint8 on inputs of one shape at a time.

    Nothing is padded to fit a batch, and the batches follow from the shapes alone, so they are
    the same under attack.
    """

    name = "torch"

    def __init__(
        self, network: torch.nn.Module, precision: Precision, device: torch.device
    ) -> None:
        self.device = device_name(device)
        self.libraries = versions("torch")
        self._device = device
        self._network = network.to(device)
        lower_precision(self._network, precision, device)

    def map(
        self,
        inputs: Iterable[tuple[Pixels, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        results: dict[int, Result] = {}
        for batch in _batches(inputs):
            stacked = torch.from_numpy(np.stack([pixels for _, pixels, _ in batch]))
            with exact_inference(self._device):
                outputs = [out.cpu().numpy() for out in self._network(stacked.to(self._device))]
            for row, (position, _, context) in enumerate(batch):
                results[position] = finish([output[row] for output in outputs], context)
        return [results[position] for position in range(len(results))]


def _batches(
    inputs: Iterable[tuple[Pixels, Context]],
) -> Iterator[list[tuple[int, Pixels, Context]]]:
    by_shape: dict[tuple[int, ...], list[tuple[int, Pixels, Context]]] = defaultdict(list)
    held = 0
    for position, (pixels, context) in enumerate(inputs):
        by_shape[pixels.shape].append((position, pixels, context))
        held += pixels.shape[0] * pixels.shape[1]
        if held >= _PIXELS_A_BATCH:
            yield from by_shape.values()
            by_shape, held = defaultdict(list), 0
    yield from by_shape.values()
