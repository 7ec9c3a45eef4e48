"""`report.json`. Rates are fractions of 1, and null where nothing was counted.

Give every new field a default. A format-1 report is then read with that default, and the field is
left out when that report is verified.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from certify.config import Config
from certify.data.classes import same_class
from certify.defense.guard.explainer import AlertRule
from certify.errors import InputError
from certify.evaluation.sampling import independent_samples
from certify.files import explain, reading
from certify.proof.threat import LOCATIONS, Location
from detectors.boxes import Ints

REPORT_FILE = "report.json"
CONFIG_FILE = "certified.yaml"

Fraction = Annotated[float, Field(ge=0, le=1)]
Interval = Annotated[tuple[Fraction, Fraction], Field(description="95%, by independent samples")]
Box = Annotated[
    tuple[float, float, float, float], Field(description="x1 y1 x2 y2, original pixels")
]
SideName = Literal["left", "top", "right", "bottom"]
Value = TypeVar("Value")
IF_ANY = Field(exclude_if=lambda value: value is None)


class Part(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class ByLocation(Part, Generic[Value]):
    far: Value
    close: Value
    over: Value
    anywhere: Value

    def __getitem__(self, location: Location) -> Value:
        value: Value = getattr(self, location)
        return value


class Certified(Part):
    certified: int
    total: int
    recall: Fraction | None
    interval: Interval


class Clean(Part):
    """At the deployed thresholds and IoU 0.5, with all objects pooled."""

    precision: Fraction | None
    recall: Fraction | None
    ap50: Fraction
    true_boxes: int
    false_boxes: int
    precision_interval: Interval
    recall_interval: Interval
    seconds_per_image: float = Field(description="median time in the detector")


class Witness(Part):
    view: tuple[int, int, int, int] = Field(description="the visible x1 y1 x2 y2")
    box: Box
    score: float
    label: int


class GuardVerdicts(Part):
    """Under the guard's weaker promise: detected or alerted."""

    alone: ByLocation[bool | None]
    combined: ByLocation[bool | None]


class ObjectResult(ByLocation[bool | None]):
    """A verdict is null where the location has no position."""

    image: str
    name: str = Field(alias="class")
    box: Box
    found_clean: bool
    largest_patch: ByLocation[int | None] = Field(
        description="side of a square, in pixels; 0: none"
    )
    witnesses: list[Witness]
    guard: Annotated[GuardVerdicts | None, IF_ANY] = None

    def cuts(self, width: int, height: int) -> tuple[int, int, int, int]:
        """The part of the image that every witness's view sees."""
        x1, y1, x2, y2 = zip((0, 0, width, height), *(w.view for w in self.witnesses), strict=True)
        return max(x1), max(y1), min(x2), min(y2)

    def described(self) -> str:
        return f"{self.image}, {self.name} at ({self.box[0]:.0f}, {self.box[1]:.0f})"


class ImageResult(Part):
    name: str
    sha256: str
    width: int
    height: int
    objects: int
    status: Literal["evaluated", "background", "labels missing"]
    alert: Annotated[bool | None, IF_ANY] = None


class Data(Part):
    images: int
    objects: int
    ignored: int
    background: int
    missing_labels: int
    format: str
    source: str
    split: str | None
    available_images: int
    limit: int | None
    classes: list[str] | None = Field(description="as given to --classes")
    class_mapping: dict[str, str | None] = Field(description="null where a class is not counted")
    notes: list[str]
    overlaps: list[str] = Field(description="`seen_images` in words")
    seen_images: dict[str, int] = Field(
        default={}, description="how many images were also used for `tuning` or by the `guard`"
    )
    distinct_images: int | None = Field(default=None, description="identical files count once")
    samples: int | None = Field(default=None, description="what the intervals resample")

    @property
    def remapped(self) -> dict[str, str]:
        """The classes that count as a model class with another meaning, such as cake: bowl."""
        pairs = self.class_mapping.items()
        return {name: target for name, target in pairs if target and not same_class(name, target)}

    @property
    def uncounted(self) -> list[str]:
        """The labelled classes that --classes or the class map left out."""
        return [name for name, target in self.class_mapping.items() if target is None]


class PatchPoint(Part):
    share: Fraction
    recall: ByLocation[Fraction | None]


class CoveragePoint(Part):
    min_coverage: Fraction
    recall: ByLocation[Fraction | None]


class Failures(Part):
    """Uncertified objects, each under the first cause that applies."""

    missed_clean: int
    covered_by_patch: int
    no_witness: int
    some_sides: int
    sides: dict[SideName, int] = Field(description="of some_sides; an object can lack several")


class Hashes(Part):
    weights: str
    images: str
    labels: str
    config: str
    evidence: str


class Provenance(Part):
    model: str
    preprocessing: str
    runtime: str
    device: str
    precision: str
    weights_fully_hashed: bool
    versions: dict[str, str]
    hashes: Hashes
    date: str


class Claim(Part):
    """The result in words. The wording can change between releases, but the facts in it cannot."""

    statement: str
    conditions: list[str] = []
    not_claimed: list[str]


class GuardResult(Part):
    """Certified as detected or alerted, which is weaker than the report's own claim."""

    statement: str
    false_alert_rate: Fraction = Field(description="of clean images, with the defended output")
    false_alerts: int
    false_alert_interval: Interval
    alone: ByLocation[Certified]
    combined: ByLocation[Certified]
    combined_by_class: dict[str, ByLocation[Certified]]
    seconds_per_image: float
    source: str
    sha256: str
    network: str
    rule: AlertRule
    runtime: str


class Report(Part):
    """All results of a run. The fields are described in docs/formats.md."""

    format: Literal[1, 2] = Field(description="the version in which it was stored")
    claim: Claim
    config: Config
    data: Data
    plain: Clean
    defended: Clean
    certified: ByLocation[Certified]
    guard: Annotated[GuardResult | None, IF_ANY] = None
    by_class: dict[str, ByLocation[Certified]]
    by_group: dict[str, ByLocation[Certified]]
    by_size: dict[str, ByLocation[Certified]]
    by_patch: list[PatchPoint]
    by_coverage: list[CoveragePoint]
    failures: ByLocation[Failures]
    provenance: Provenance
    images: list[ImageResult]
    objects: list[ObjectResult]

    def object_samples(self) -> Ints:
        """Return, for each object, the number of the independent sample that it belongs to."""
        groups = independent_samples([image.sha256 for image in self.images])
        row = {image.name: row for row, image in enumerate(self.images)}
        return groups[[row[item.image] for item in self.objects]]

    def miscounts(self) -> Iterator[str]:
        """Each total that the objects' own verdicts do not add up to."""
        tables: list[tuple[str, ByLocation[Certified], Sequence[ByLocation[bool | None]]]] = [
            ("", self.certified, self.objects)
        ]
        by_class = defaultdict(list)
        for item in self.objects:
            by_class[item.name].append(item)
        tables += [(f"{name} ", rates, by_class[name]) for name, rates in self.by_class.items()]
        listed = Counter({image.name: image.objects for image in self.images})
        if (self.data.images, self.data.objects) != (
            len(self.images),
            len(self.objects),
        ) or listed != Counter(item.image for item in self.objects):
            yield "the images and objects that it lists are not those that it counts"
        if self.guard:
            guarded = [item.guard for item in self.objects if item.guard]
            tables.append(("guard alone ", self.guard.alone, [item.alone for item in guarded]))
            tables.append(("combined ", self.guard.combined, [item.combined for item in guarded]))
        for (name, rates, items), location in product(tables, LOCATIONS):
            verdicts = [item[location] for item in items]
            counted = f"{verdicts.count(True)}/{len(verdicts) - verdicts.count(None)}"
            if (stated := f"{rates[location].certified}/{rates[location].total}") != counted:
                yield f"{name}{location} is {stated}, but the objects give {counted}"


class MalformedReportError(InputError):
    """The file is there, but is not what `certify` writes."""


def read_report(run: Path) -> Report:
    """`run` is a run's folder, or its report.json."""
    path = run if run.is_file() else run / REPORT_FILE
    if not path.is_file():
        raise InputError(
            f"{path}: no such file; the run is unfinished, or this is not a run's folder"
        )
    with reading(path):
        content = path.read_bytes()
    try:
        return Report.model_validate_json(content, strict=True)
    except ValidationError as error:
        raise MalformedReportError(
            f"{path}: not a report of format 1 or 2: {explain(error)}"
        ) from error
