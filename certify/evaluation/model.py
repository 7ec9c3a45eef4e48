"""`report.json`. Rates are fractions of 1, and null where nothing was counted.

Give every new field a default. A format-1 report is then read with that default, and the field is
left out when that report is verified.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path
from typing import Annotated, Generic, Literal, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from certify.config import Config
from certify.data.classes import same_class
from certify.data.dataset import Attributes
from certify.data.scope import ObjectTable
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
ImageStatus = Literal["evaluated", "background", "labels missing", "out of scope"]
Cause = Literal["certified", "missed_clean", "covered_by_patch", "no_witness", "some_sides"]
Value = TypeVar("Value")
IF_ANY = Field(exclude_if=lambda value: value is None)


class Part(BaseModel):
    """A part of a report. Unknown fields are refused."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        validate_by_name=True,
        serialize_by_alias=True,
    )


class ByLocation(Part, Generic[Value]):
    """One value for each patch location."""

    far: Value
    close: Value
    over: Value
    anywhere: Value

    @classmethod
    def of(cls, values: Iterable[Value]) -> Self:
        """Take the values in the order of `LOCATIONS`."""
        return cls(**dict(zip(LOCATIONS, values, strict=True)))

    def __getitem__(self, location: Location) -> Value:
        value: Value = getattr(self, location)
        return value


class Certified(Part):
    """How many objects are certified, of those for which the location has a position."""

    certified: int
    total: int
    recall: Fraction | None
    interval: Interval


class Clean(Part):
    """Results without a patch, at the deployed thresholds and IoU 0.5, with all objects pooled."""

    precision: Fraction | None
    recall: Fraction | None
    ap50: Fraction
    ap50_95: Fraction | None = Field(default=None, description="the mean over IoU 0.5 to 0.95")
    true_boxes: int
    false_boxes: int
    precision_interval: Interval
    recall_interval: Interval
    seconds_per_image: float = Field(description="median time in the detector")


class Witness(Part):
    """An admitted box that guarantees the object at every patch position that its view hides."""

    view: tuple[int, int, int, int] = Field(description="the visible x1 y1 x2 y2")
    box: Box
    score: float
    label: int


class GuardVerdicts(Part):
    """An object's verdicts under the guard's weaker promise: detected or alerted."""

    alone: ByLocation[bool | None]
    combined: ByLocation[bool | None]


class ObjectResult(ByLocation[bool | None]):
    """One counted object. A verdict is null where the location has no position."""

    image: str
    name: str = Field(alias="class")
    id: int | str | None = Field(default=None, description="from the labels; unique in its image")
    attributes: Attributes = Field(default_factory=dict, description="its own and its image's")
    box: Box
    found_clean: bool = Field(description="by the defended detector, as the claim defines it")
    cause: Cause | None = Field(default=None, description="why it is not certified anywhere")
    unsafe_sides: list[SideName] = Field(default_factory=list, description="if some_sides")
    largest_patch: ByLocation[int | None] = Field(
        description="side of a square, in pixels; 0: none"
    )
    margin: ByLocation[float | None] | None = Field(
        default=None, description="how far all scores may fall; null where it is not certified"
    )
    witnesses: list[Witness]
    guard: Annotated[GuardVerdicts | None, IF_ANY] = None

    def cuts(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Return the part of the image that every witness's view sees."""
        x1, y1, x2, y2 = zip((0, 0, width, height), *(w.view for w in self.witnesses), strict=True)
        return max(x1), max(y1), min(x2), min(y2)

    def described(self) -> str:
        """Name the object in a message."""
        return f"{self.image}, {self.name} at ({self.box[0]:.0f}, {self.box[1]:.0f})"


class ImageResult(Part):
    """One image of the run, and the number of objects that are counted in it."""

    name: str
    sha256: str
    width: int
    height: int
    objects: int
    status: ImageStatus
    attributes: Attributes = Field(default_factory=dict)
    clip: str | None = None
    frame: int | None = None
    alert: Annotated[bool | None, IF_ANY] = None


class Data(Part):
    """The dataset, and what was counted in it."""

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
        default={},
        description="how many images were also used for `tuning`, the `guard` or the `rescorer`",
    )
    distinct_images: int | None = Field(default=None, description="identical files count once")
    samples: int | None = Field(default=None, description="what the intervals resample")
    clips: int = 0
    out_of_scope: int = Field(default=0, description="objects; they are among the ignored ones")
    lacking: dict[str, int] = Field(
        default={}, description="objects that are out of scope because they lack this attribute"
    )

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
    """Certified recall against a square patch that covers this share of the image."""

    share: Fraction
    recall: ByLocation[Fraction | None]


class CoveragePoint(Part):
    """Certified recall if an output box must cover more than this share of the object."""

    min_coverage: Fraction
    recall: ByLocation[Fraction | None]


class Failures(Part):
    """Uncertified objects, each under the first cause that applies."""

    missed_clean: int
    covered_by_patch: int
    no_witness: int
    some_sides: int
    sides: dict[SideName, int] = Field(description="of some_sides; an object can lack several")


class Track(Part):
    """One object through the frames of a clip. Only frames in which it is counted are included."""

    clip: str | None
    track: str
    name: str = Field(validation_alias="class", serialization_alias="class")
    frames: int
    certified_frames: ByLocation[int]
    longest_gap: ByLocation[int] = Field(description="consecutive frames without a certificate")


class Tracks(Part):
    """The figures for all tracks, with a patch that may change in every frame."""

    certified_every: dict[str, ByLocation[Certified]] = Field(
        description="by N: the tracks that are certified in at least one of every N frames"
    )
    longest_gap: ByLocation[int]
    each: list[Track]


class Reach(Part):
    """The conditions under which a floor on certified recall is met; null if there are none."""

    largest_patch: int | None = Field(description="side of a square, in pixels")
    largest_share: Fraction | None = Field(description="a square patch, as a share of the image")
    least_height: int | None = Field(description="of the objects, in pixels, under the run's patch")


class ThresholdTrial(Part):
    """The results with other admission thresholds, on a sample of the images."""

    inner_threshold: float
    edge_threshold: float
    images: int
    plain_precision: Fraction | None
    defended_precision: Fraction | None
    recall: ByLocation[Fraction | None]


class Advice(Part):
    """What would raise certified recall, according to the evidence."""

    floors: dict[str, ByLocation[Reach]]
    thresholds: list[ThresholdTrial]


class Hashes(Part):
    """The SHA-256 of each input."""

    weights: str
    images: str
    labels: str
    config: str
    evidence: str
    attributes: str | None = None
    class_names: str | None = None


class RescorerUsed(Part):
    """The rescorer that is part of the certified defence."""

    source: str
    sha256: str
    runtime: str


class Provenance(Part):
    """The model and the runtime that the certificates are about."""

    model: str
    preprocessing: str
    runtime: str
    device: str
    precision: str
    weights_fully_hashed: bool
    versions: dict[str, str]
    hashes: Hashes
    rescorer: Annotated[RescorerUsed | None, IF_ANY] = None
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
    at_coverage: dict[str, ByLocation[Certified]] = Field(
        default={}, description="if a box must cover more than 0%, 25% or 50% of the object"
    )
    without_neighbours: ByLocation[Certified] | None = Field(
        default=None, description="if no witness may fit another labelled object better"
    )
    guard: Annotated[GuardResult | None, IF_ANY] = None
    by_class: dict[str, ByLocation[Certified]]
    by_group: dict[str, ByLocation[Certified]]
    by_size: dict[str, ByLocation[Certified]]
    by_attribute: dict[str, dict[str, ByLocation[Certified]]] = {}
    by_patch: list[PatchPoint]
    by_coverage: list[CoveragePoint]
    tracks: Tracks | None = None
    failures: ByLocation[Failures]
    advice: Advice | None = None
    provenance: Provenance
    images: list[ImageResult]
    objects: list[ObjectResult]
    _warning: str | None = None  # from the run's attacks; it is not part of report.json

    def __repr__(self) -> str:
        rates = ", ".join(f"{at}={rate.certified}/{rate.total}" for at, rate in self.certified)
        alarm = f", warning={self._warning!r}" if self._warning else ""
        return (
            f"Report(model={self.provenance.model!r}, data={self.data.source!r}, "
            f"images={self.data.images}, patch={self.config.threat.patch!r}, {rates}{alarm})"
        )

    __str__ = __repr__

    def _repr_html_(self) -> str:
        from certify.report.notebook import render_summary

        return render_summary(self, self._warning)

    def warned(self, warning: str | None) -> Self:
        """Return a copy that shows this warning when it is printed or displayed."""
        report = self.model_copy()
        report._warning = warning
        return report

    @property
    def seconds_per_frame(self) -> float:
        """The median time of the defended detector, plus that of the guard if there is one."""
        return self.defended.seconds_per_image + (self.guard.seconds_per_image if self.guard else 0)

    def object_samples(self) -> Ints:
        """Return, for each object, the number of the independent sample that it belongs to."""
        hashes, clips = zip(*((image.sha256, image.clip) for image in self.images), strict=True)
        return independent_samples(hashes, clips)[self._image_rows()]

    def object_table(self) -> ObjectTable:
        """Return the objects in a form that selectors can be evaluated on."""
        classes = [name for name, target in self.data.class_mapping.items() if target]
        return ObjectTable(self.objects, self.images, self._image_rows(), classes)

    def _image_rows(self) -> list[int]:
        row = {image.name: row for row, image in enumerate(self.images)}
        return [row[item.image] for item in self.objects]

    def miscounts(self) -> Iterator[str]:
        """Yield one line for each total that the objects' own verdicts do not add up to."""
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
    """Read a report of any format.

    Args:
        run: A run's folder, or its report.json.

    Raises:
        InputError: If the file is missing. `MalformedReportError` if it is not a report.
    """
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
