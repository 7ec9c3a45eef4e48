"""Prove which objects a detector cannot be made to miss by an adversarial patch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certify.api import rederive, run, tune
    from certify.deployment import DefendedDetector
    from certify.errors import InputError, ModelError
    from certify.evaluation.model import Report
    from certify.review.compare import compare
    from certify.review.comparison import Comparison
    from certify.review.gate import GateResult, gate
    from certify.review.verify import VerifyResult, verify

__all__ = [
    "Comparison",
    "DefendedDetector",
    "GateResult",
    "InputError",
    "ModelError",
    "Report",
    "VerifyResult",
    "compare",
    "gate",
    "rederive",
    "run",
    "tune",
    "verify",
]
__version__ = "0.1.0"

# Imported on first use, so that `certify --help` and the gate start quickly.
_HOMES = {
    "Comparison": "certify.review.comparison",
    "DefendedDetector": "certify.deployment",
    "GateResult": "certify.review.gate",
    "InputError": "certify.errors",
    "ModelError": "certify.errors",
    "Report": "certify.evaluation.model",
    "VerifyResult": "certify.review.verify",
    "compare": "certify.review.compare",
    "gate": "certify.review.gate",
    "rederive": "certify.api",
    "run": "certify.api",
    "tune": "certify.api",
    "verify": "certify.review.verify",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
