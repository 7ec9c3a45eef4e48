"""The policy file: what a run must reach to pass the gate. Its keys are in docs/gate.md."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from certify.config import Rate, Scope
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
from detectors.protocol import Precision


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


Bound = Literal["estimate", "lower"]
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


class RequiredRerun(Stated):
    """What `verify --rerun all` must have run. A key that is left out accepts any value."""

    runtime: str | None = None
    device: str | None = None
    precision: Precision | None = None


def _from_flag(value: Any) -> Any:
    if value is None or isinstance(value, Mapping | RequiredRerun):
        return value
    if str(value).lower() not in ("true", "false"):
        raise ValueError("write true, false, or some of the keys runtime, device and precision")
    return {} if str(value).lower() == "true" else None


class Targets(Stated):
    """The floors and limits that both a policy and each of its requirements can set."""

    min_certified: dict[Location, Rate] = Field(default_factory=dict)
    min_certified_by_patch: dict[Annotated[str, AfterValidator(_as_typed)], Floors] = Field(
        default_factory=dict
    )
    min_precision: Rate | None = None
    min_recall: Rate | None = None
    max_seconds_per_frame: Annotated[float, Field(gt=0)] | None = None
    min_objects: Count | None = None
    min_clips: Count | None = None
    max_drop: Annotated[dict[Location, Ceiling], BeforeValidator(_for_each_location)] = Field(
        default_factory=dict
    )

    @property
    def sets_a_floor(self) -> bool:
        """Whether it limits a rate, which a run could improve by leaving out hard objects."""
        by_location = self.min_certified or self.min_certified_by_patch or self.max_drop
        return bool(by_location) or self.min_precision is not None or self.min_recall is not None


class Requirement(Targets):
    """Named floors on the objects that satisfy every selector in `only`."""

    name: Annotated[str, Field(min_length=1)]
    only: Scope = Field(default_factory=list)
    bound: Bound | None = None  # None: the policy's

    @model_validator(mode="after")
    def _requires_something(self) -> Self:
        if not (
            self.sets_a_floor or self.max_seconds_per_frame or self.min_objects or self.min_clips
        ):
            raise ValueError(f"{self.name!r} sets no floor, such as min_certified")
        return self


class Policy(Targets):
    """The floors that a run must reach, and the kinds of run that the gate accepts."""

    format: FormatOne = 1
    min_certified_by_class: dict[str, Floors] = Field(default_factory=dict)
    min_certified_by_group: dict[str, Floors] = Field(default_factory=dict)
    guard: GuardPolicy | None = None
    requirements: list[Requirement] = Field(default_factory=list)
    bound: Bound = "estimate"
    threat: RequiredThreat = RequiredThreat()
    require_rerun: Annotated[RequiredRerun | None, BeforeValidator(_from_flag)] = None
    allow_limit: bool = False
    allow_subset: bool = False
    allow_unlabelled: bool = False
    allow_tuned_on_test: bool = False
    allow_unverified: bool = False

    @property
    def sets_a_floor(self) -> bool:
        """Whether it limits a rate over all objects, apart from any requirement."""
        guarded = self.guard and (self.guard.min_alone or self.guard.min_combined)
        by_kind = self.min_certified_by_class or self.min_certified_by_group
        return bool(super().sets_a_floor or guarded or by_kind)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if not (
            self.sets_a_floor or self.requirements or self.max_seconds_per_frame or self.min_clips
        ):
            raise ValueError("the policy sets no floor, such as min_certified or min_precision")
        names = [requirement.name for requirement in self.requirements]
        if twice := [name for name in names if names.count(name) > 1]:
            raise ValueError(f"two requirements have the name {twice[0]!r}")
        return self

    def to_yaml(self) -> str:
        """Return the keys that were stated, and always the bound and the whole threat."""
        keys = self.model_dump(exclude_unset=True) | self.model_dump(include={"bound", "threat"})
        keys["requirements"] = [
            {"name": r["name"], "only": r.get("only", []), **r}
            for r in keys.get("requirements", [])
        ]
        stated = {key: value for key, value in keys.items() if value != []}
        return yaml.safe_dump(
            stated, sort_keys=False, allow_unicode=True, default_flow_style=None, width=1000
        )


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
