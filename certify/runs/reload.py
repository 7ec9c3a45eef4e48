"""Reloading the model that a run certified."""

import contextlib
import os
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

from certify.config import Config
from certify.data.formats import AnyPath
from certify.deployment import DefendedDetector, as_guard, as_rescorer
from certify.errors import InputError
from certify.evidence.record import RunRecord, guard_key
from detectors.loading import Model, as_detector
from detectors.protocol import THREADS_KEY, Detector, Identity, Precision
from detectors.settings import DetectorSettings

if TYPE_CHECKING:
    from certify.defense.rescorer.rescorer import Rescorer


def reload_detector(record: RunRecord, model: Model | None, device: str | None = None) -> Detector:
    """Load the run's detector, with its settings, from its original path or from `model`."""
    precision: Any = record.identity.precision
    if isinstance(model, Detector) or precision not in get_args(Precision):
        precision = "fp32"  # the default, which leaves the model's own precision unchanged
    settings = recorded_settings(record.config, record.identity.preprocessing)
    with contextlib.nullcontext() if model else _where_it_ran(record):
        return as_detector(model or record.model, precision, device, settings)


def recorded_settings(config: Config, preprocessing: str) -> DetectorSettings:
    """Return the detector settings of a run, given its config and its identity's preprocessing."""
    # A format 1 run of a torchvision model states its eps only at the end of this text.
    if preprocessing.endswith("norm eps [0.0]"):
        return DetectorSettings(norm_eps=0)
    return config.detector


def reload_certified(
    record: RunRecord,
    config: Config,
    model: Model | None,
    guard: Path | None,
    rescorer: Path | None,
    device: str | None,
) -> DefendedDetector:
    """Load the run's defended detector, by default on the device that the run used.

    Raises:
        InputError: If any part differs from the run's.
    """
    own_device = None if device or isinstance(model, Detector) else _device_of(record.identity)
    with _threads_of(record.identity):
        detector = reload_detector(record, model, device or own_device)
    now, then = (asdict(side) | side.libraries for side in (detector.identity, record.identity))
    if changed := [key for key in then if key != "libraries" and now.get(key) != then[key]]:
        raise InputError(
            f"{detector.source}: not as it was certified ({', '.join(changed)}); run again first"
        )
    loaded_guard = None
    if record.guard:
        guards_device = device or _device_for(record.guard.runtime, own_device)
        with contextlib.nullcontext() if guard else _where_it_ran(record):
            loaded_guard = as_guard(guard or record.guard.source, config.defense, guards_device)
        if loaded_guard and guard_key(loaded_guard.identity) != record.guard_key:
            raise InputError(
                f"{loaded_guard.identity.source}: not the guard that was certified; run again first"
            )
    loaded_rescorer = None
    if record.rescorer:
        device = device or _device_for(record.rescorer.runtime, own_device)
        loaded_rescorer = reload_rescorer(record, rescorer, device)
        if loaded_rescorer and loaded_rescorer.identity.runtime != record.rescorer.runtime:
            raise InputError(
                f"{loaded_rescorer.identity.source}: not on the runtime that was certified; "
                "run again first"
            )
    return DefendedDetector(detector, config, loaded_guard, loaded_rescorer)


def reload_rescorer(
    record: RunRecord, rescorer: AnyPath | None, device: str | None = None
) -> "Rescorer | None":
    """Load the run's rescorer, if it has one, from its original path or from `rescorer`.

    Raises:
        InputError: If the file is not the one that was certified.
    """
    if record.rescorer is None:
        return None
    with contextlib.nullcontext() if rescorer else _where_it_ran(record):
        loaded = as_rescorer(rescorer or record.rescorer.source, device)
    if loaded and loaded.identity.sha256 != record.rescorer.sha256:
        raise InputError(f"{loaded.identity.source}: not the rescorer that was certified")
    return loaded


def _device_for(runtime: str, otherwise: str | None) -> str | None:
    return "cpu" if runtime.startswith("openvino") else otherwise


def _device_of(identity: Identity) -> str | None:
    if identity.runtime == "openvino":
        return "cpu"
    if "torch" not in identity.libraries:  # a factory chooses its own device
        return None
    from detectors.runtimes.torch import find_device

    return find_device(identity.device)


def _threads_of(identity: Identity) -> contextlib.AbstractContextManager[None]:
    if THREADS_KEY not in identity.libraries:
        return contextlib.nullcontext()
    from detectors.runtimes.torch import torch_threads

    return torch_threads(int(identity.libraries[THREADS_KEY]))


def _where_it_ran(record: RunRecord) -> contextlib.AbstractContextManager[None]:
    return contextlib.chdir(record.working_folder if os.path.isdir(record.working_folder) else ".")
