"""Identifying a PyTorch model that is in memory, where there is no file to hash."""

import hashlib
from collections.abc import Collection, Mapping
from functools import partial
from inspect import isclass, isfunction, isroutine
from pathlib import PurePath
from typing import Any

import numpy as np
import torch

_LIBRARIES = ("torch", "torchvision", "ultralytics")
_WRAPPING = (*_LIBRARIES, "contextlib", "typing_extensions", "warnings")
_DATA = (int, float, str, bytes, range, PurePath, np.ndarray, np.generic, torch.Tensor)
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
    """Whether the model has no custom layers, methods, helpers or hooks. No hash covers those."""
    return all(
        _is_library_object(layer) and not (layer._forward_hooks or layer._forward_pre_hooks)
        for layer in model.modules()
    )


def _is_library_object(instance: object) -> bool:
    """Whether an object's class is a library's, and nothing of the user's was put on either."""
    # Other libraries, such as Transformers, add their own methods to `Module` itself.
    classes = filter(_in_library, set(type(instance).__mro__) - {torch.nn.Module})
    methods = (value for kind in classes for value in vars(kind).values() if isfunction(value))
    attributes = getattr(instance, "__dict__", {})
    return (
        _in_library(type(instance))
        and all(map(_in_library, methods))
        and all(_is_data_or_library(attributes[name]) for name in attributes.keys() - _NEVER_READ)
    )


def _is_data_or_library(value: Any) -> bool:
    if value is None or isinstance(value, _DATA):
        return True
    if isinstance(value, Mapping):
        return all(map(_is_data_or_library, value.values()))
    if isinstance(value, list | tuple | set):
        return all(map(_is_data_or_library, value))
    if isinstance(value, partial):
        return _is_data_or_library([value.func, value.args, value.keywords])
    if isroutine(value) or isclass(value):
        return _in_library(value)
    return _is_library_object(value)


def _in_library(code: Any) -> bool:
    if isfunction(function := getattr(code, "__func__", code)):
        # `functools.wraps` copies `__module__` to a user's wrapper, but not the function's globals.
        if function.__globals__.get("__name__", "").partition(".")[0] not in _WRAPPING:
            return False
        if hasattr(function, "__wrapped__"):
            return _in_library(function.__wrapped__)
    return (getattr(code, "__module__", None) or "").partition(".")[0] in _LIBRARIES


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
    if isinstance(value, bytes | range | PurePath):
        return repr(value)
    if isinstance(value, set):
        return sorted(repr(_plain(item)) for item in value)
    if isinstance(value, partial):
        return _plain([value.func, value.args, value.keywords])
    if _in_library(type(value)):  # helpers such as the box coder
        return _plain(getattr(value, "__dict__", None))
    return getattr(value, "__qualname__", type(value).__name__)
