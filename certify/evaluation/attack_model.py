"""`attack.json`: the results of `certify attack`."""

import json
from pathlib import Path
from typing import Literal

from pydantic import Field

from certify.evaluation.model import Box, Part, Report
from certify.evidence.record import digest
from certify.files import reading
from certify.migrations import ATTACK
from certify.proof.threat import Location

ATTACK_FILE = "attack.json"


class AttackSettings(Part):
    """The options of `certify attack` that decide the result of a trial."""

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
    """One attack on one object."""

    settings: AttackSettings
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
    """All trials at one patch location. An object has one for each set of settings tried."""

    settings: AttackSettings = Field(description="those of the latest trial")
    trials: list[Trial]

    def by_object(self) -> list[list[Trial]]:
        """Group the trials by the object that they attacked."""
        groups: dict[int, list[Trial]] = {}
        for trial in self.trials:
            groups.setdefault(trial.object, []).append(trial)
        return list(groups.values())


Campaigns = dict[Location, Campaign]


class Attack(Part):
    """The results for one claim. The counts are of objects, over all locations and trials."""

    format: Literal[2]
    basis: str = Field(description="a hash of the claim that was attacked")
    attacked: int
    plain_hidden: int
    defended_hidden: int
    certified_broken: int
    broken_weights: list[str] = Field(
        default=[], description="hashes of all weights for which an attack ever broke a certificate"
    )
    by_location: Campaigns
    other_claims: dict[str, Campaigns] = Field(
        default={}, description="the results for other patch sizes or configs, by their basis"
    )

    def with_trial(self, location: Location, trial: Trial, weights: str) -> "Attack":
        """Return these results with one more trial, on the weights with the given hash."""
        earlier = self.by_location[location].trials if location in self.by_location else []
        campaign = Campaign(settings=trial.settings, trials=[*earlier, trial])
        broken = {*self.broken_weights, *([weights] if trial.certified_broken else [])}
        by_location = self.by_location | {location: campaign}
        return _summed_up(self.basis, {**self.other_claims, self.basis: by_location}, broken)


def open_attack(folder: Path, report: Report) -> Attack:
    """Return the folder's results for this report's claim, which may have no trials yet."""
    stored = _read_any_attack(folder)
    claims = {**stored.other_claims, stored.basis: stored.by_location} if stored else {}
    return _summed_up(_basis(report), claims, broken_weights(folder, report))


def read_attack(folder: Path, report: Report) -> Attack | None:
    """Return the folder's results for this report's claim, or None if it was not attacked."""
    attack = open_attack(folder, report)
    return attack if attack.attacked else None


def _summed_up(basis: str, claims: dict[str, Campaigns], broken: set[str]) -> Attack:
    by_location = claims.get(basis, {})
    trials = [trial for campaign in by_location.values() for trial in campaign.trials]
    return Attack(
        format=2,
        basis=basis,
        attacked=len({trial.object for trial in trials}),
        plain_hidden=len({trial.object for trial in trials if trial.plain_hidden}),
        defended_hidden=len({trial.object for trial in trials if trial.defended_hidden}),
        certified_broken=len({trial.object for trial in trials if trial.certified_broken}),
        broken_weights=sorted(broken),
        by_location=by_location,
        other_claims={key: campaigns for key, campaigns in claims.items() if key != basis},
    )


def _read_any_attack(folder: Path) -> Attack | None:
    if not (path := folder / ATTACK_FILE).is_file():
        return None
    with reading(f"{path} (move it away to continue without the attack's results)"):
        try:
            return Attack.model_validate(ATTACK.upgrade(json.loads(path.read_bytes())))
        except (AttributeError, KeyError, TypeError) as error:
            raise ValueError("not a result of `certify attack`") from error


def broken_weights(folder: Path, report: Report) -> set[str]:
    """Return the hashes of the weights for which `attack.json` records a broken certificate."""
    if not (attack := _read_any_attack(folder)):
        return set()
    if attack.certified_broken and not attack.broken_weights:
        # Format 1 does not name the weights, so they may be this report's.
        return {report.provenance.hashes.weights}
    return set(attack.broken_weights)


def broken_picture(folder: Path, report: Report, name: str) -> Path:
    """Return the file for a patched image that broke a certificate."""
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
    facts = [hashes.evidence, hashes.config, hashes.labels, report.data.class_mapping]
    # Trials name objects by their place in the report, and attributes decide which are in scope.
    return digest([*facts, hashes.attributes] if report.config.scope else facts)
