"""Reloading the model that a run certified."""

import contextlib
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING

from certify.config import Config
from certify.data.formats import AnyPath
from certify.deployment import DefendedDetector, GuardSource, RescorerSource, as_guard, as_rescorer
from certify.errors import InputError
from certify.evidence.origins import (
    original_model,
    original_path,
    recorded_precision,
    recorded_settings,
    where_it_ran,
)
from certify.evidence.record import RunRecord, guard_key
from detectors.loading import Model, as_detector
from detectors.protocol import THREADS_KEY, Detector, Identity, Precision, is_pytorch_on_cpu

if TYPE_CHECKING:
    from certify.defense.guard.guard import Guard
    from certify.defense.rescorer.rescorer import Rescorer


def reload_detector(
    record: RunRecord,
    model: Model | None,
    device: str | None = None,
    precision: Precision | None = None,
) -> Detector:
    """Load the run's detector from its original path, or `model`, with the run's settings.

    The precision is the run's too, unless another one is given.
    """
    precision = precision or recorded_precision(record.identity.precision, model)
    settings = recorded_settings(record.config, record.identity.preprocessing)
    keep_pytorch = is_pytorch_on_cpu(record.identity.runtime, record.identity.device)
    with contextlib.nullcontext() if model else where_it_ran(record):
        model = model or original_model(record)
        return as_detector(model, precision, device, settings, keep_pytorch)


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
        loaded_guard = reload_guard(record, guard, guards_device)
        if loaded_guard and guard_key(loaded_guard.identity) != record.guard_key:
            raise InputError(
                f"{loaded_guard.identity.source}: not on the runtime that was certified; "
                "run again first"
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


def reload_guard(record: RunRecord, guard: GuardSource, device: str | None) -> "Guard | None":
    """Load the run's guard, if it has one, from its original path or from `guard`.

    Raises:
        InputError: If the file is not the one that was certified.
    """
    if record.guard is None:
        return None
    source = guard or original_path(record, record.guard.source)
    loaded = as_guard(source, record.config.defense, device)
    if loaded and loaded.identity.sha256 != record.guard.sha256:
        raise InputError(f"{loaded.identity.source}: not the guard that was certified")
    return loaded


def reload_rescorer(
    record: RunRecord, rescorer: RescorerSource, device: str | None = None
) -> "Rescorer | None":
    """Load the run's rescorer, if it has one, from its original path or from `rescorer`.

    Raises:
        InputError: If the file is not the one that was certified.
    """
    if record.rescorer is None:
        return None
    loaded = as_rescorer(rescorer or original_path(record, record.rescorer.source), device)
    if loaded and loaded.identity.sha256 != record.rescorer.sha256:
        raise InputError(f"{loaded.identity.source}: not the rescorer that was certified")
    return loaded


def with_images_in(record: RunRecord, folder: AnyPath | None) -> RunRecord:
    """Return the record with its images in `folder`, or with None where the run found them.

    Raises:
        InputError: If the first image is not there.
    """
    samples = record.dataset.samples
    if folder:
        samples = [replace(s, path=str(Path(folder).expanduser() / s.name)) for s in samples]
    if not Path(samples[0].path).is_file():
        raise InputError(
            f"{samples[0].path}: no such file; give --images, the folder with {samples[0].name}"
        )
    return record.model_copy(update={"dataset": replace(record.dataset, samples=samples)})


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
