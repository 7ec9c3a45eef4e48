"""Running PyTorch reproducibly, at a stated precision, on the CPU or on CUDA."""

import hashlib
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from detectors.errors import ModelError
from detectors.protocol import THREADS_KEY, Precision, versions
from detectors.runtimes import Context, Image, Outputs, Result, Runtime

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}
_PIXELS_PER_BATCH = 32 * 640 * 640
_USE_CPU = "Give --device cpu, or check that the PyTorch build supports the card and its driver"


def choose_device(name: str | None) -> torch.device:
    """Return the device for `cpu`, `cuda`, `cuda:N` or `N`. None means CUDA if it is available.

    Raises:
        ModelError: If the name has another form, this machine has no such device, or this build of
            PyTorch cannot use it.
    """
    chosen = (
        str(name).lower() if name is not None else "cuda" if torch.cuda.is_available() else "cpu"
    )
    if not re.fullmatch(r"cpu|cuda|(cuda:)?\d{1,2}", chosen):
        raise ModelError(f"the device must be cpu, cuda, cuda:N or N, not {name!r}")
    device = torch.device("cuda", int(chosen)) if chosen.isdigit() else torch.device(chosen)
    if device.type == "cuda":
        if (device.index or 0) >= torch.cuda.device_count():
            raise ModelError(
                f"PyTorch {torch.__version__} finds no CUDA device {name!r}. {_USE_CPU}"
            )
        try:
            _try_kernels(device)
        except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
            cause = str(error).strip().partition("\n")[0][:200].rstrip(".")
            raise ModelError(
                f"PyTorch {torch.__version__} cannot use the device {device} ({cause}). {_USE_CPU}"
            ) from error
    return device


def _try_kernels(device: torch.device) -> None:
    """Use PyTorch's own kernels, cuDNN and cuBLAS, and wait for the result.

    A card that the build has no kernels for counts as available. PyTorch only warns about it, and
    fails at the first kernel. A driver that is too old fails at the first use of the device.
    """
    ones = torch.ones(1, 1, 4, 4, device=device)
    (torch.conv2d(ones, ones, padding=1)[0, 0] @ torch.ones(3, 3, device=device)).cpu()


def find_device(recorded: str) -> str | None:
    """Return this machine's device that `device_name` would call `recorded`, if there is one."""
    if recorded.startswith("CPU ("):
        return "cpu"
    cards = (f"cuda:{index}" for index in range(torch.cuda.device_count()))
    return next((card for card in cards if device_name(torch.device(card)) == recorded), None)


def device_name(device: torch.device) -> str:
    """Return the name of the GPU, or the CPU's instruction set, for a detector's identity."""
    if device.type == "cuda":
        return str(torch.cuda.get_device_name(device))
    return f"CPU ({torch.backends.cpu.get_cpu_capability()})"


def has_quick_bf16(device: torch.device) -> bool:
    """Whether the device computes bf16 in hardware."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def weights_hash(module: torch.nn.Module) -> str:
    """Return the SHA-256 hash of the names, shapes and values in a module's state dict."""
    digest = hashlib.sha256()
    for name, tensor in sorted(module.state_dict().items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


class _ExactFlags:
    """Keeps PyTorch's process-wide flags exact until the last of any overlapping calls ends."""

    def __init__(self) -> None:
        backends: Any = torch.backends
        full_precision = (
            backends.cuda.matmul,
            backends.cudnn.conv,
            backends.mkldnn.matmul,
            backends.mkldnn.conv,
        )
        self._wanted: list[tuple[Any, str, object]] = [
            *((backend, "fp32_precision", "ieee") for backend in full_precision),
            (backends.cudnn, "benchmark", False),
            (backends.cudnn, "deterministic", True),
        ]
        self._original: list[tuple[Any, str, object]] = []
        self._calls = 0
        self._lock = threading.Lock()

    def __enter__(self) -> None:
        with self._lock:
            if not self._calls:
                self._original = [(at, flag, getattr(at, flag)) for at, flag, _ in self._wanted]
            for setting in self._wanted:
                setattr(*setting)
            self._calls += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._calls -= 1
            if not self._calls:
                for setting in self._original:
                    setattr(*setting)


_EXACT_FLAGS = _ExactFlags()


@contextmanager
def exact_inference(device: torch.device) -> Iterator[None]:
    """Switch off gradients and whatever would change the boxes. Several threads may use it at once.

    It switches off TF32, the choice of kernels by timing, and the caller's autocast.
    """
    with _EXACT_FLAGS, torch.no_grad(), torch.autocast(device.type, enabled=False):
        yield


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Make PyTorch compute with this many CPU threads, then restore the caller's count."""
    original = torch.get_num_threads()
    if original == count:
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(original)


class TorchSession:
    """The device and the thread count of a PyTorch model, both fixed when it is loaded.

    The thread count changes the order of sums on the CPU, and so the last digits of the scores.
    """

    def __init__(self, device: str | None, threads: int | None = None) -> None:
        self.device = choose_device(device)
        self._threads = threads or torch.get_num_threads()
        self.libraries = versions("torch")
        if self.device.type == "cpu":
            self.libraries[THREADS_KEY] = str(self._threads)

    @contextmanager
    def inference(self) -> Iterator[None]:
        """Run exactly as when the model was loaded, whatever the program has changed since."""
        with torch_threads(self._threads), exact_inference(self.device):
            yield


def lower_precision(module: torch.nn.Module, precision: Precision, device: torch.device) -> None:
    """Make `module` compute in `precision` but return fp32, so that boxes are decoded in fp32."""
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
    cached: bool = False,
) -> Runtime:
    """Return OpenVINO on the CPU, or batched PyTorch on CUDA.

    Args:
        network: A module that takes (batch, height, width, 3) uint8 and returns a tuple of tensors.
        example_hw: The height and width of an input with which the network can be traced.
        precision: The number format in which the network computes.
        device: Where the network runs.
        cached: Whether the converted network may be stored and reused. See `compile_once`.
    """
    if device.type == "cuda":
        return Batched(network, precision, device)
    from detectors.runtimes.cache import compile_once
    from detectors.runtimes.openvino import OpenVino, convert

    example, shape = torch.zeros(1, *example_hw, 3, dtype=torch.uint8), (1, -1, -1, 3)
    if cached:
        return compile_once(network, example, shape, precision)
    return OpenVino(convert(network, example, shape), precision)


class Batched:
    """A `Runtime` that runs inputs of the same shape together, in batches.

    No input is padded to fit a batch. The batches depend only on the shapes, so an attack cannot
    change them.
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
        inputs: Iterable[tuple[Image, Context]],
        finish: Callable[[Outputs, Context], Result],
    ) -> list[Result]:
        """See `Runtime.map`."""
        results: dict[int, Result] = {}
        for batch in _batches(inputs):
            stacked = torch.from_numpy(np.stack([pixels for _, pixels, _ in batch]))
            with exact_inference(self._device):
                outputs = [out.cpu().numpy() for out in self._network(stacked.to(self._device))]
            for row, (position, _, context) in enumerate(batch):
                results[position] = finish([output[row] for output in outputs], context)
        return [results[position] for position in range(len(results))]


def _batches(
    inputs: Iterable[tuple[Image, Context]],
) -> Iterator[list[tuple[int, Image, Context]]]:
    by_shape: dict[tuple[int, ...], list[tuple[int, Image, Context]]] = defaultdict(list)
    held = 0
    for position, (pixels, context) in enumerate(inputs):
        by_shape[pixels.shape].append((position, pixels, context))
        held += pixels.shape[0] * pixels.shape[1]
        if held >= _PIXELS_PER_BATCH:
            yield from by_shape.values()
            by_shape, held = defaultdict(list), 0
    yield from by_shape.values()
