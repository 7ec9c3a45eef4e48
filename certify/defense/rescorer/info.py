"""What a rescorer is made of, and how it was trained."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from certify.settings import Settings

Count = Annotated[int, Field(ge=1)]


class Backbone(Settings):
    """The size of a DINOv2 network, in the terms of its Hugging Face config."""

    hidden_size: Annotated[int, Field(ge=1, le=2048)]
    num_hidden_layers: Annotated[int, Field(ge=1, le=48)]
    num_attention_heads: Count
    mlp_ratio: Annotated[int, Field(ge=1, le=8)]
    use_swiglu_ffn: bool


class RescorerInfo(Settings):
    """The header of a rescorer's file."""

    format: Literal[1]
    backbone: Backbone
    # The detector's name for each class of the head, and how many objects of it were learnt from.
    objects: Annotated[dict[str, Count], Field(min_length=1)]
    seen_images: list[str]  # short hashes of the training images


class RescorerIdentity(BaseModel):
    """Everything besides the pixels that decides a rescorer's answers."""

    model_config = ConfigDict(frozen=True)

    source: str
    sha256: str
    runtime: str
    info: RescorerInfo
