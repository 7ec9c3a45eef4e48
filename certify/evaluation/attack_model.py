"""`attack.json`: what the attacks achieved against one report's claim."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from certify.evaluation.model import Box, Part, Report
from certify.evidence.record import digest
from certify.files import reading
from certify.proof.threat import Location

ATTACK_FILE = "attack.json"


class AttackSettings(Part):
    seed: int
    steps: int
    moves: Literal["none", "random", "full"]
    patch_image: str | None = Field(description="its SHA-256")


class Scene(Part):
    """A patched image, and the output boxes that found the object in it."""

    patch_file: str = Field(description="within the run's folder; several patches are stacked")
    positions: list[tuple[int, int]]
    base_boxes: list[Box]
    recovered_boxes: list[Box]


class Trial(Part):
    object: int = Field(description="its place in report.json's objects")
    certified: bool
    plain_hidden: bool
    defended_hidden: bool
    unalerted: bool = Field(description="no output box overlaps it, and there is no alert")
    certified_broken: bool
    clean_boxes: list[Box]
    against_plain: Scene
    against_defended: Scene
    seconds: float


class Campaign(Part):
    settings: AttackSettings
    trials: list[Trial]


class Attack(Part):
    """The counts are of objects, at any location that was attacked."""

    format: Literal[1, 2]
    basis: str = Field(description="a hash of the claim that was attacked")
    attacked: int
    plain_hidden: int
    defended_hidden: int
    certified_broken: int
    broken_weights: list[str] = Field(
        default=[], description="hashes of all weights for which an attack ever broke a certificate"
    )
    by_location: dict[Location, Campaign]

    @staticmethod
    def of(
        report: Report, by_location: dict[Location, Campaign], broken_before: set[str]
    ) -> "Attack":
        """Sum up the trials. `broken_before` is the result of `broken_weights`."""
        trials = [trial for campaign in by_location.values() for trial in campaign.trials]
        broken_now = {report.provenance.hashes.weights for t in trials if t.certified_broken}
        return Attack(
            format=2,
            basis=_basis(report),
            attacked=len({trial.object for trial in trials}),
            plain_hidden=len({trial.object for trial in trials if trial.plain_hidden}),
            defended_hidden=len({trial.object for trial in trials if trial.defended_hidden}),
            certified_broken=len({trial.object for trial in trials if trial.certified_broken}),
            broken_weights=sorted(broken_before | broken_now),
            by_location=by_location,
        )


def read_attack(folder: Path, report: Report) -> Attack | None:
    """Return the folder's attack results, or None unless they are about this report's claim."""
    attack = _read_any_attack(folder)
    return attack if attack and attack.basis == _basis(report) else None


def _read_any_attack(folder: Path) -> Attack | None:
    if not (path := folder / ATTACK_FILE).is_file():
        return None
    with reading(f"{path} (delete it to go on without the attack's results)"):
        return Attack.model_validate_json(path.read_bytes())


def broken_weights(folder: Path, report: Report) -> set[str]:
    """Return the hashes of the weights for which `attack.json` records a broken certificate."""
    if not (attack := _read_any_attack(folder)):
        return set()
    if attack.certified_broken and not attack.broken_weights:
        # Format 1 does not name the weights, so they may be this report's.
        return {report.provenance.hashes.weights}
    return set(attack.broken_weights)


def broken_picture(folder: Path, report: Report, name: str) -> Path:
    return folder / "attack" / f"broken-{report.provenance.hashes.weights[:12]}-{name}.png"


def broken_warning(folder: Path, report: Report) -> str | None:
    """Return a warning if an attack ever broke a certificate of this report's weights.

    Either record of the break is enough: `attack.json`, or the patched image under `attack/`.
    """
    pattern = broken_picture(folder, report, "*")
    records = [f"attack/{path.name}" for path in sorted(pattern.parent.glob(pattern.name))]
    if report.provenance.hashes.weights in broken_weights(folder, report):
        records.append(ATTACK_FILE)
    if not records:
        return None
    return (
        f"FALSE CERTIFICATE: an attack hid a certified object; see {records[0]}. "
        "That is a fault in patchcert, or a detector that does not "
        "repeat itself. Do not rely on this report."
    )


def _basis(report: Report) -> str:
    hashes = report.provenance.hashes
    return digest([hashes.evidence, hashes.config, hashes.labels, report.data.class_mapping])
