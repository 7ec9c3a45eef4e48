"""Where a run found its networks, and with which options it loaded the detector."""

import contextlib
import os
import re
from typing import Any, get_args

from certify.config import Config
from certify.errors import InputError
from certify.evidence.record import RunRecord
from detectors.loading import Model
from detectors.protocol import Detector, Precision
from detectors.settings import DetectorSettings


def recorded_settings(config: Config, preprocessing: str) -> DetectorSettings:
    """Return the detector settings of a run, given its config and its identity's preprocessing."""
    # A format 1 run of a torchvision model states its eps only at the end of this text.
    if preprocessing.endswith("norm eps [0.0]"):
        return DetectorSettings(norm_eps=0)
    return config.detector


def recorded_precision(precision: Any, model: Model | None) -> Precision:
    """Return the option that loads `model` in the precision that an identity states."""
    if isinstance(model, Detector) or precision not in get_args(Precision):
        return "fp32"  # the default, which leaves the model's own precision unchanged
    stated: Precision = precision
    return stated


def original_model(record: RunRecord) -> str:
    """Return the run's MODEL argument. Load it within `where_it_ran`.

    Raises:
        InputError: If the run was given a Python object, which has no file.
    """
    if re.fullmatch(r"a \w+ object", record.model):
        raise InputError(
            f"the run's model was {record.model} in memory, so it cannot be loaded again; "
            "pass it as `model`"
        )
    return record.model


def original_path(record: RunRecord, source: str) -> str:
    """Return the path of a guard or a rescorer, which the run may name by a relative one."""
    with where_it_ran(record):
        return os.path.abspath(os.path.expanduser(source))


def where_it_ran(record: RunRecord) -> contextlib.AbstractContextManager[None]:
    """Change to the run's working folder, if this machine has it."""
    return contextlib.chdir(record.working_folder if os.path.isdir(record.working_folder) else ".")
