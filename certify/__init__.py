"""Prove which objects a detector cannot be made to miss by an adversarial patch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certify.api import rederive, run, tune
    from certify.deployment import DefendedDetector
    from certify.errors import InputError, ModelError
    from certify.evaluation.model import Report

__all__ = ["DefendedDetector", "InputError", "ModelError", "Report", "rederive", "run", "tune"]
__version__ = "0.1.0"

# Imported on first use, so that `certify --help` and the gate start quickly.
_HOMES = {
    "DefendedDetector": "certify.deployment",
    "InputError": "certify.errors",
    "ModelError": "certify.errors",
    "Report": "certify.evaluation.model",
    "rederive": "certify.api",
    "run": "certify.api",
    "tune": "certify.api",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
