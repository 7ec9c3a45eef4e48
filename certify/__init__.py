"""Prove which objects a detector cannot be made to miss by an adversarial patch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from certify.api import rederive, run, tune
    from certify.attacks.campaign import attack
    from certify.attacks.result import AttackResult
    from certify.deployment import DefendedDetector
    from certify.errors import InputError, ModelError
    from certify.evaluation.model import Report
    from certify.maite_model import DefendedMaiteModel
    from certify.review.compare import compare
    from certify.review.comparison import Comparison
    from certify.review.gate import GateResult, gate
    from certify.review.vectors import write_vectors
    from certify.review.verify import VerifyResult, verify
    from certify.runs.doctor import DoctorResult, doctor
    from certify.training.tuning.search import Tuned

__all__ = [
    "AttackResult",
    "Comparison",
    "DefendedDetector",
    "DefendedMaiteModel",
    "DoctorResult",
    "GateResult",
    "InputError",
    "ModelError",
    "Report",
    "Tuned",
    "VerifyResult",
    "attack",
    "compare",
    "doctor",
    "gate",
    "rederive",
    "run",
    "tune",
    "verify",
    "write_vectors",
]
__version__ = "0.1.0"

# Imported on first use, so that `certify --help` and the gate start quickly.
_HOMES = {
    "AttackResult": "certify.attacks.result",
    "Comparison": "certify.review.comparison",
    "DefendedDetector": "certify.deployment",
    "DefendedMaiteModel": "certify.maite_model",
    "DoctorResult": "certify.runs.doctor",
    "GateResult": "certify.review.gate",
    "InputError": "certify.errors",
    "ModelError": "certify.errors",
    "Report": "certify.evaluation.model",
    "Tuned": "certify.training.tuning.search",
    "VerifyResult": "certify.review.verify",
    "attack": "certify.attacks.campaign",
    "compare": "certify.review.compare",
    "doctor": "certify.runs.doctor",
    "gate": "certify.review.gate",
    "rederive": "certify.api",
    "run": "certify.api",
    "tune": "certify.api",
    "verify": "certify.review.verify",
    "write_vectors": "certify.review.vectors",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'certify' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]  # for completion in notebooks, before any name is imported
