"""The policy file: what a run must reach to pass the gate."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from certify.config import Rate, find_settings
from certify.files import read_yaml, reading
from certify.proof.threat import LOCATIONS, Location, Overlap, PatchCount, PatchText, parse_patch
from certify.settings import FormatOne, Settings

Rates = Annotated[dict[Location, Rate], Field(min_length=1)]


def _as_typed(patch: str) -> str:
    """Not respelt, since two spellings of one size would become one key."""
    parse_patch(patch)
    return patch


class Stated(Settings):
    """A key with no value is an error: it would silently switch a check off."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_blanks(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if value is None:
                raise ValueError(f"{key} has no value")
        return given


class RequiredThreat(Stated):
    patch: PatchText | None = None
    patches: PatchCount = 1
    min_coverage: Overlap = 0
    min_iou: Overlap = 0
    match_class: bool = False
    class_groups: dict[str, list[str]] = Field(default_factory=dict)  # the widest that it accepts


class GuardPolicy(Stated):
    """Floors on "detected or alerted". They never stand in for `min_certified`."""

    min_alone: dict[Location, Rate] = Field(default_factory=dict)
    min_combined: dict[Location, Rate] = Field(default_factory=dict)
    max_false_alert_rate: Rate | None = None


class Policy(Stated):
    format: FormatOne = 1
    min_certified: dict[Location, Rate] = Field(default_factory=dict)
    min_certified_by_class: dict[str, Rates] = Field(default_factory=dict)
    min_certified_by_group: dict[str, Rates] = Field(default_factory=dict)
    min_certified_by_patch: dict[Annotated[str, AfterValidator(_as_typed)], Rates] = Field(
        default_factory=dict
    )
    guard: GuardPolicy | None = None
    min_precision: Rate | None = None
    bound: Literal["estimate", "lower"] = "estimate"
    min_objects: Annotated[int, Field(ge=1)] | None = None
    threat: RequiredThreat = RequiredThreat()
    max_drop: Annotated[
        dict[Location, Rate],
        BeforeValidator(
            lambda drop: drop if isinstance(drop, dict) else dict.fromkeys(LOCATIONS, drop)
        ),
    ] = Field(default_factory=dict)
    allow_limit: bool = False
    allow_subset: bool = False

    @model_validator(mode="after")
    def _sets_a_floor(self) -> Self:
        guarded = self.guard and (self.guard.min_alone or self.guard.min_combined)
        sliced = (
            self.min_certified_by_class
            or self.min_certified_by_group
            or self.min_certified_by_patch
        )
        floors = self.min_certified or sliced or self.max_drop or guarded
        if not floors and self.min_precision is None:
            raise ValueError("the policy sets no floor, such as min_certified or min_precision")
        return self


def load_policy(source: str) -> Policy:
    path = find_settings(source)
    with reading(path):
        return Policy.model_validate(read_yaml(path) or {})
