"""The settings that define a defence."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from certify.settings import Settings, Share

MAX_LINES = 200
MAX_PAIR_LINES = 20  # 2,060 views


class Defense(Settings):
    views: Literal["crop", "mask", "pairs", "none"] = "crop"
    lines: Annotated[int, Field(ge=1, le=MAX_LINES)] = 20
    depth: Annotated[float, Field(gt=0, le=1)] | None = None  # None: the detector's own
    base_threshold: Share = 0.25
    inner_threshold: Share = 0.6
    edge_threshold: Share = 0.65
    rival_penalty: Share = 0.0
    prune_threshold: Annotated[float, Field(gt=0, le=1)] = 0.6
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

    def settled(self, detectors_depth: float) -> Self:
        """With no setting left to the detector."""
        usual = detectors_depth if self.views == "crop" else 1.0
        return self.model_copy(update={"depth": float(self.depth or usual)})
