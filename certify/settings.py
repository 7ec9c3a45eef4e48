"""The base class and field types for settings files, such as configs and policies."""

from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

Share = Annotated[float, Field(ge=0, le=1)]
FormatOne = Annotated[Literal[1], BeforeValidator(lambda value: 1 if value == "1" else value)]


class Settings(BaseModel):
    """Immutable settings. An unknown key is an error, so a typo cannot select a default."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
