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

    format: Literal[1]
    basis: str = Field(description="a hash of the claim that was attacked")
    attacked: int
    plain_hidden: int
    defended_hidden: int
    certified_broken: int
    by_location: dict[Location, Campaign]

    @staticmethod
    def of(report: Report, by_location: dict[Location, Campaign]) -> "Attack":
        trials = [trial for campaign in by_location.values() for trial in campaign.trials]
        return Attack(
            format=1,
            basis=_basis(report),
            attacked=len({trial.object for trial in trials}),
            plain_hidden=len({trial.object for trial in trials if trial.plain_hidden}),
            defended_hidden=len({trial.object for trial in trials if trial.defended_hidden}),
            certified_broken=len({trial.object for trial in trials if trial.certified_broken}),
            by_location=by_location,
        )


def read_attack(folder: Path, report: Report) -> Attack | None:
    """None unless the folder holds an attack on this very claim."""
    if not (path := folder / ATTACK_FILE).is_file():
        return None
    with reading(f"{path} (delete it to go on without the attack's results)"):
        attack = Attack.model_validate_json(path.read_bytes())
    return attack if attack.basis == _basis(report) else None


def broken_picture(folder: Path, report: Report, name: str) -> Path:
    return folder / "attack" / f"broken-{report.provenance.hashes.weights[:12]}-{name}.png"


def broken_warning(folder: Path, report: Report) -> str | None:
    """A break discredits every claim about these weights, for as long as its picture is kept."""
    pattern = broken_picture(folder, report, "*")
    if not (pictures := sorted(pattern.parent.glob(pattern.name))):
        return None
    return (
        f"FALSE CERTIFICATE: an attack hid a certified object ({len(pictures)} in all); see "
        f"attack/{pictures[0].name}. That is a fault in patchcert, or a detector that does not "
        "repeat itself. Do not rely on this report."
    )


def _basis(report: Report) -> str:
    hashes = report.provenance.hashes
    return digest([hashes.evidence, hashes.config, hashes.labels, report.data.class_mapping])
