"""The detector to deploy."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeAlias

import numpy as np

from certify.binding import Binding
from certify.config import Config, ConfigSource, load_config
from certify.defense.guard.explainer import alert_boxes
from certify.defense.kinds import Kinds
from certify.defense.output import Defended, merge
from certify.defense.passes import Passes, run_passes
from certify.defense.rescorer.rescoring import Rescoring
from certify.defense.settings import Defense
from certify.errors import InputError, ModelError
from certify.evaluation.model import CONFIG_FILE, read_report
from certify.evidence.origins import (
    original_model,
    original_path,
    recorded_precision,
    recorded_settings,
    where_it_ran,
)
from certify.evidence.record import RunRecord, binding_of, config_hash
from certify.evidence.store import EVIDENCE_FILE, open_evidence
from detectors.boxes import Boxes
from detectors.detections import Detections
from detectors.loading import Model, as_detector
from detectors.protocol import Detector, Pixels, Precision, is_pytorch_on_cpu

if TYPE_CHECKING:
    from certify.defense.guard.guard import Guard
    from certify.defense.rescorer.rescorer import Rescorer

RescorerSource: TypeAlias = "Rescorer | str | os.PathLike[str] | None"
GuardSource: TypeAlias = "Guard | str | os.PathLike[str] | None"


class DefendedDetector:
    """A detector inside the defence. Certificates are about this object's output, unfiltered.

    Args:
        detector: A model name, such as "best.pt", or a loaded detector.
        config: A YAML file, the name of a built-in config, a mapping, or None for the defaults. A
            run's certified.yaml accepts only the networks and the settings that were certified.
        guard: An objectness guard, or the file that `certify guard train` wrote.
        rescorer: A rescorer, or the file that `certify rescorer train` wrote.
        precision: The number format for a model that is not loaded yet. Default: the certified
            one, or else fp32.
        device: Where the networks that are not loaded yet run. Default: CUDA if it is available.

    Attributes:
        names: The class name of each label.
        config: The config, with no setting left for the detector to decide.
        binding: The hashes and the settings of what this object runs.

    Raises:
        InputError: The config, the guard or the rescorer cannot be read, or a certified config
            was edited.
        ModelError: The model cannot be loaded, the rescorer knows none of its classes, or they
            are not the networks that the config was certified with.
    """

    def __init__(
        self,
        detector: Model,
        config: ConfigSource = None,
        guard: GuardSource = None,
        rescorer: RescorerSource = None,
        *,
        precision: Precision | None = None,
        device: str | None = None,
    ) -> None:
        settings = load_config(config)
        certified = settings.certified_with
        _check_unedited(settings)
        self.guard, loaded = (
            as_guard(guard, settings.defense, device),
            as_rescorer(rescorer, device),
        )
        self.detector = _load_detector(detector, settings, precision, device)
        self.config = settings.settled(self.detector)
        _check_unedited(self.config)  # the family of the detector fills in any key that was deleted
        self.defense, self.names = self.config.defense, self.detector.names
        helpers = self.guard.identity if self.guard else None, loaded.identity if loaded else None
        self.binding = binding_of(self.detector.identity, self.names, *helpers, self.config)
        if certified:
            _check_binding(certified, self.binding, self.detector.source)
        settings.check_rescorer(loaded is not None)
        self._kinds = Kinds(self.defense, self.names)
        self.rescoring = Rescoring(loaded, self.names) if loaded else None

    @classmethod
    def from_run(
        cls,
        run: str | os.PathLike[str],
        *,
        model: Model | None = None,
        guard: GuardSource = None,
        rescorer: RescorerSource = None,
        device: str | None = None,
    ) -> Self:
        """Load exactly what a run certified.

        Args:
            run: The folder that `certify run` wrote. If every network is given, it needs to hold
                only certified.yaml.
            model: The run's model, if it has moved. Default: the file that the run names, which
                is then loaded and can run code. For a folder from someone else, give your own copy.
            guard: The run's guard, if it has moved.
            rescorer: The run's rescorer, if it has moved.
            device: Where the networks run. Default: the CPU if the run used one, or else CUDA if
                it is available.

        Raises:
            InputError: The folder is not a finished run, or one of its files cannot be read.
            ModelError: A network cannot be loaded, or is not the one that was certified.
        """
        folder = Path(run).expanduser()
        if not (path := folder / CONFIG_FILE).is_file():
            raise InputError(f"{path}: no such file; give a folder that `certify run` wrote")
        config = load_config(path)
        # A file of format 1 has no binding, so the report says what was certified.
        certified = config.certified_with or _record_of(folder).binding(read_report(folder).config)
        config = config.bound_to(certified)
        if device is None and certified.on_cpu:
            device = "cpu"
        if (
            model is None
            or (certified.guard and not guard)
            or (certified.rescorer and not rescorer)
        ):
            record = _record_of(folder)
            if record.guard:
                guard = guard or original_path(record, record.guard.source)
            if record.rescorer:
                rescorer = rescorer or original_path(record, record.rescorer.source)
            if model is None:
                with where_it_ran(record):
                    model = _load_detector(original_model(record), config, None, device)
        return cls(model, config, guard, rescorer, device=device)

    def __call__(self, image: Pixels) -> Defended:
        """Detect in one `H x W x 3` uint8 RGB array."""
        return self.with_passes(image)[0]

    def with_passes(self, image: Pixels) -> tuple[Defended, Passes]:
        """The output, and the passes that it was made from."""
        image = np.asarray(image)
        if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
            raise InputError(
                f"expected an H x W x 3 uint8 RGB array, got {image.dtype} {image.shape}"
            )
        image = np.ascontiguousarray(image)
        passes = run_passes(self.detector, image, self.defense)
        if self.rescoring:
            passes = self.rescoring.for_output(image, passes, self.defense)
        output = merge(passes.whole, passes.seen, self.defense, self._kinds)
        return replace(output, alert_boxes=self.alert_boxes(image, output)), passes

    def alert_boxes(self, image: Pixels, found: Detections) -> Boxes:
        """Where the guard sees objectness that none of these boxes explains."""
        if self.guard is None:
            return np.empty((0, 4))
        return alert_boxes(self.guard(image), found.boxes, self.guard.identity.info.rule)


def _load_detector(
    model: Model, config: Config, precision: Precision | None, device: str | None
) -> Detector:
    settings, keep_pytorch = config.detector, False
    if certified := config.certified_with:
        precision = precision or recorded_precision(certified.precision, model)
        settings = recorded_settings(config, certified.preprocessing)
        keep_pytorch = is_pytorch_on_cpu(certified.runtime, certified.device)
    device = None if isinstance(model, Detector) else device
    return as_detector(model, precision or "fp32", device, settings, keep_pytorch)


def _check_unedited(config: Config) -> None:
    if config.certified_with and config.certified_with.config != config_hash(config):
        raise InputError(
            "the config was edited after it was certified. Certify the new settings with "
            "`certify report RUN --config`. To run them without a certificate, delete the "
            "section certified_with in a copy of the file"
        )


def _check_binding(certified: Binding, given: Binding, source: str) -> None:
    if mismatches := list(certified.mismatches(given)):
        same_helpers = (certified.guard, certified.rescorer) == (given.guard, given.rescorer)
        remedy = (
            "For an export or another precision, deploy the config that `certify verify RUN "
            "--rerun all` writes for it. For another model, use `certify run`"
            if same_helpers
            else "Give the run's own guard and rescorer, or certify these with `certify run`"
        )
        raise ModelError(
            f"{source}: not what this config was certified with: {'; '.join(mismatches)}. {remedy}"
        )


def _record_of(folder: Path) -> RunRecord:
    if not (folder / EVIDENCE_FILE).is_file():
        raise InputError(
            f"{folder}: there is no {EVIDENCE_FILE} to say where the run's networks are; give "
            "`model`, and any `guard` and `rescorer`"
        )
    with open_evidence(folder) as evidence:
        return evidence.record()


def check_guarded(guard: GuardSource, defense: Defense) -> None:
    """Raise `InputError` if the defence has neither views nor a guard."""
    if guard is None and defense.views == "none":
        raise InputError("views: none leaves only the guard, so it needs --guard")


def as_guard(guard: GuardSource, defense: Defense, device: str | None = None) -> "Guard | None":
    """Load a guard that is given as a file name."""
    check_guarded(guard, defense)
    if isinstance(guard, str | os.PathLike):
        from certify.defense.guard.guard import Guard

        return Guard(guard, device)
    return guard


def as_rescorer(rescorer: RescorerSource, device: str | None = None) -> "Rescorer | None":
    """Load a rescorer that is given as a file name."""
    if isinstance(rescorer, str | os.PathLike):
        from certify.defense.rescorer.rescorer import Rescorer

        return Rescorer(rescorer, device)
    return rescorer
