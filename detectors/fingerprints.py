"""Identifying a PyTorch model that is in memory, where there is no file to hash."""

import hashlib
from collections.abc import Collection, Mapping
from typing import Any

import torch

_LIBRARIES = ("torch.", "torchvision.", "ultralytics.")
# PyTorch's own bookkeeping, and what only training reads.
_NEVER_READ = {*vars(torch.nn.Module()), "momentum"}


def structure_hash(model: torch.nn.Module, ignored: Collection[str] = ()) -> str:
    """Hash what a state dict leaves out: each layer's type and its attributes, such as thresholds.

    Args:
        model: The model.
        ignored: Names of attributes that do not affect the output, such as caches.
    """
    skipped = {*_NEVER_READ, *ignored}
    layers = [
        (
            name,
            type(layer).__name__,
            _plain({k: v for k, v in vars(layer).items() if k not in skipped}),
        )
        for name, layer in model.named_modules()
    ]
    return hashlib.sha256(repr(layers).encode()).hexdigest()


def runs_only_library_code(model: torch.nn.Module) -> bool:
    """Whether the model has no custom layers or hooks, whose behaviour no hash would cover."""
    return all(
        type(layer).__module__.startswith(_LIBRARIES)
        and getattr(layer.forward, "__module__", "").startswith(_LIBRARIES)
        and not (layer._forward_hooks or layer._forward_pre_hooks)
        for layer in model.modules()
    )


def _plain(value: Any) -> Any:
    """Convert a value to built-in types, whose `repr` is the same in every process."""
    if hasattr(value, "tolist"):  # tensors, arrays and NumPy numbers
        return value.tolist()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Mapping):
        return sorted((str(key), _plain(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if type(value).__module__.startswith("torchvision."):  # helpers such as the box coder
        return _plain(getattr(value, "__dict__", None))
    return getattr(value, "__qualname__", type(value).__name__)
