"""`rerun.json`: which of a report's certificates hold with another runtime, export or machine."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from certify.binding import Binding
from certify.errors import InputError
from certify.evaluation.model import (
    IF_ANY,
    Box,
    ByLocation,
    Certified,
    GuardVerdicts,
    ObjectResult,
    Part,
    Report,
)
from certify.files import read_json, reading
from certify.migrations import RERUN
from certify.proof.threat import LOCATIONS

RERUN_FILE = "rerun.json"


class HeldObject(ByLocation[bool | None]):
    """An object's verdicts. One is true only if it is true in the report and holds in the rerun."""

    image: str
    name: str = Field(alias="class")
    box: Box
    largest_patch: ByLocation[int | None]
    guard: Annotated[GuardVerdicts | None, IF_ANY] = None


class HeldGuard(Part):
    """The guard's certificates that hold."""

    alone: ByLocation[Certified]
    combined: ByLocation[Certified]
    runtime: str


class Rerun(Part):
    """The result of `certify verify --rerun all`. The fields are described in docs/formats.md."""

    format: Literal[1]
    report_sha256: str
    date: str
    model: str
    ran: Binding
    versions: dict[str, str]
    rescorer_runtime: Annotated[str | None, IF_ANY] = None
    views_run: int
    certified: ByLocation[Certified]
    by_class: dict[str, ByLocation[Certified]]
    by_group: dict[str, ByLocation[Certified]]
    guard: Annotated[HeldGuard | None, IF_ANY] = None
    objects: list[HeldObject]

    def described(self) -> str:
        """Name what was run in a message."""
        return f"{self.model} ({self.ran.machine}, precision {self.ran.precision})"

    def applied_to(self, report: Report) -> Report:
        """Return the report with the verdicts and the totals that a gate reads set to these."""
        fields = (*LOCATIONS, "largest_patch", "guard")
        objects = [
            item.model_copy(update={field: getattr(held, field) for field in fields})
            for item, held in zip(report.objects, self.objects, strict=True)
        ]
        guard = report.guard and self.guard and report.guard.model_copy(update=dict(self.guard))
        totals = {key: getattr(self, key) for key in ("certified", "by_class", "by_group")}
        return report.model_copy(update={"objects": objects, "guard": guard, **totals})


def certificates(item: ObjectResult | HeldObject) -> Iterator[str]:
    """Yield the name of each certificate that an object has, such as `far` or `combined over`."""
    yield from (at for at in LOCATIONS if item[at])
    if item.guard:
        yield from (f"guard alone {at}" for at in LOCATIONS if item.guard.alone[at])
        yield from (f"combined {at}" for at in LOCATIONS if item.guard.combined[at])


def lost_certificates(item: ObjectResult, held: HeldObject) -> list[str]:
    """Return the names of the object's certificates that do not hold."""
    holding = set(certificates(held))
    return [name for name in certificates(item) if name not in holding]


def config_beside(record: Path) -> Path:
    """Return the file of the config that deploys what a rerun has checked."""
    return record.with_suffix(".yaml")


def read_rerun(path: Path) -> Rerun:
    """Read the record of a rerun.

    Raises:
        InputError: The file is missing, or is not such a record.
    """
    stored = read_json(path)
    if not isinstance(stored, dict) or "report_sha256" not in stored:
        raise InputError(f"{path}: not a record that `certify verify --rerun all` wrote")
    with reading(path):
        return Rerun.model_validate(RERUN.upgrade(stored))
