"""The settings that define a defence."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
MAX_LINES = 200


class Settings(BaseModel):
    """Something that users write: a misspelt key is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Defense(Settings):
    views: Literal["crop", "mask", "none"] = "crop"
    lines: Annotated[int, Field(ge=1, le=MAX_LINES)] = 20
    base_threshold: Share = 0.25
    inner_threshold: Share = 0.6
    edge_threshold: Share = 0.65
    prune_threshold: Annotated[float, Field(gt=0, le=1)] = 0.6
    match_class: bool = True
