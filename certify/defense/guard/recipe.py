"""A guard's training settings, and the description that is stored with it."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from certify.defense.guard.explainer import AlertRule, disc
from certify.settings import Settings

NetworkName = Literal["tiles", "bagnet33"]


class Recipe(Settings):
    """The config's `guard_training` section. A trained guard's file holds its own alert rule."""

    network: NetworkName = "tiles"
    epochs: Annotated[int, Field(ge=0)] = 24
    window: int = 1
    radius: float = 2
    min_points: int = 4
    threshold: float | None = None  # None: set on held-out images

    def rule(self, threshold: float) -> AlertRule:
        """Return the alert rule with the given threshold."""
        return AlertRule(
            window=self.window, radius=self.radius, min_points=self.min_points, threshold=threshold
        )

    @model_validator(mode="after")
    def _can_alert(self) -> Self:
        if self.rule(self.threshold or 0).min_points > disc(self.radius).sum():
            raise ValueError(
                f"min_points {self.min_points} is more than the number of windows within a "
                f"radius of {self.radius:g}, so there could never be an alert"
            )
        return self


class GuardInfo(BaseModel):
    """The header of a guard's file."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1]
    network: NetworkName
    classes: list[str]
    rule: AlertRule
    explained_by: str  # whose boxes the threshold was set against
    held_out: int
    false_alerts: int
    seen_images: list[str]  # short hashes of the images that it was trained or calibrated on


class GuardIdentity(BaseModel):
    """Everything, apart from the image, that determines a guard's alerts."""

    model_config = ConfigDict(frozen=True)

    source: str
    sha256: str
    runtime: str
    info: GuardInfo
