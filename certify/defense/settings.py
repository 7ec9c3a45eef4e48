"""The settings that define a defence."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from certify.defense.families import DetectorTraits, family_defaults
from certify.settings import Settings, Share

MAX_LINES = 200
MAX_PAIR_LINES = 20  # 2,060 views


class Defense(Settings):
    """The `defense` section of a config. The keys are described in docs/config.md."""

    views: Literal["crop", "mask", "pairs", "none"] = "crop"
    lines: Annotated[int, Field(ge=1, le=MAX_LINES)] = 20
    fine_cuts: Literal["wide", "always", "never"] = "wide"
    depth: Annotated[float, Field(gt=0, le=1)] | None = None  # None: the detector's own
    base_threshold: Share = 0.25
    inner_threshold: Share = 0.53
    edge_threshold: Share = 0.63
    rival_penalty: Share = 0.3
    rescorer_weight: Annotated[float, Field(ge=0, le=2)] = 0.5
    prune_threshold: Annotated[float, Field(gt=0, le=1)] = 0.85
    output_stage: Literal["grow", "cluster"] = "grow"
    match_class: bool = True
    class_groups: dict[str, Annotated[list[str], Field(min_length=1)]] = Field(default_factory=dict)
    tight_iou: Annotated[float, Field(gt=0, lt=1)] | None = None
    tight_edge_threshold: Share = 1.0

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.class_groups and not self.match_class:
            raise ValueError("class_groups needs match_class: true")
        if self.views == "pairs" and self.lines > MAX_PAIR_LINES:
            raise ValueError(f"views: pairs takes at most {MAX_PAIR_LINES} lines")
        return self

    def settled(self, detector: DetectorTraits) -> Self:
        """Return this defence with every key stated, so that no detector can change it again."""
        cropped = self.views == "crop"
        family = family_defaults(detector.family if cropped else None, self.base_threshold)
        keys = dict(self) | {k: v for k, v in family.items() if k not in self.model_fields_set}
        depth = float(keys["depth"] or (detector.view_depth if cropped else 1))
        # Fine cuts have shallow views, so they are the default only where shallow views work.
        applies = cropped and (keys["fine_cuts"] == "always" or depth < 1)
        fine_cuts = keys["fine_cuts"] if applies else "never"
        return self.model_copy(update=keys | {"depth": depth, "fine_cuts": fine_cuts})
