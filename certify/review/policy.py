"""The policy file: what a run must reach to pass the gate. Its keys are in docs/gate.md."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from certify.config import Rate
from certify.files import read_yaml, reading
from certify.proof.threat import (
    LOCATIONS,
    Location,
    Overlap,
    PatchCount,
    PatchText,
    Threat,
    parse_patch,
)
from certify.settings import FormatOne, Settings


def _as_typed(patch: str) -> str:
    """Check a patch size but keep its spelling, or two spellings would merge into one key."""
    parse_patch(patch)
    return patch


def _refuse_bare_one(value: Any) -> Any:
    """Someone who writes a limit of 1 usually means 1%, and 100% would switch the check off."""
    if re.fullmatch(r"\+?0*1(\.0*)?", str(value).strip()):
        raise ValueError(f"{value} could mean 1% or 100%; write it with a percent sign")
    return value


def _refuse_grouped_digits(value: Any) -> Any:
    if re.fullmatch(r"\+?\d{1,3}[.,]\d{3}", str(value).strip()):
        raise ValueError(f"{value} is ambiguous; write a whole number with no separator")
    return value


def _for_each_location(value: Any) -> Any:
    return value if isinstance(value, Mapping) else dict.fromkeys(LOCATIONS, value)


Floors = Annotated[dict[Location, Rate], Field(min_length=1)]
Ceiling = Annotated[Rate, BeforeValidator(_refuse_bare_one)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_refuse_grouped_digits)]


class Stated(Settings):
    """A section of a policy. A key with no value is an error, as it would switch a check off."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_blanks(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, Mapping) else ():
            if value is None:
                raise ValueError(f"{key} has no value")
        return given


class RequiredThreat(Stated):
    """The weakest threat that a run may be certified against. The default is that of a run."""

    patch: PatchText = Threat().patch
    patches: PatchCount = 1
    min_coverage: Overlap = 0
    min_iou: Overlap = 0
    match_class: bool = True
    class_groups: dict[str, list[str]] = Field(default_factory=dict)  # the widest that it accepts


class GuardPolicy(Stated):
    """Floors on "detected or alerted". They never replace `min_certified`."""

    min_alone: dict[Location, Rate] = Field(default_factory=dict)
    min_combined: dict[Location, Rate] = Field(default_factory=dict)
    max_false_alert_rate: Ceiling | None = None


class Policy(Stated):
    """The floors that a run must reach, and the kinds of run that the gate accepts."""

    format: FormatOne = 1
    min_certified: dict[Location, Rate] = Field(default_factory=dict)
    min_certified_by_class: dict[str, Floors] = Field(default_factory=dict)
    min_certified_by_group: dict[str, Floors] = Field(default_factory=dict)
    min_certified_by_patch: dict[Annotated[str, AfterValidator(_as_typed)], Floors] = Field(
        default_factory=dict
    )
    guard: GuardPolicy | None = None
    min_precision: Rate | None = None
    bound: Literal["estimate", "lower"] = "estimate"
    min_objects: Count | None = None
    threat: RequiredThreat = RequiredThreat()
    max_drop: Annotated[dict[Location, Ceiling], BeforeValidator(_for_each_location)] = Field(
        default_factory=dict
    )
    allow_limit: bool = False
    allow_subset: bool = False
    allow_unlabelled: bool = False
    allow_tuned_on_test: bool = False
    allow_unverified: bool = False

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


PolicySource = Policy | Mapping[str, Any] | str | os.PathLike[str]


def load_policy(source: PolicySource) -> Policy:
    """Read a policy from a YAML file, or from a mapping with the same keys.

    Raises:
        InputError: The file cannot be read, or a key or value is unknown or ambiguous.
    """
    if isinstance(source, Policy | Mapping):
        with reading("policy"):
            return Policy.model_validate(source)
    path = Path(source).expanduser()
    with reading(path):
        return Policy.model_validate(read_yaml(path) or {})
