"""The settings for training a CNN."""

from typing import Annotated, Any, Literal

from pydantic import Field

from certify.art.classifier import Side
from certify.config import find_settings, shipped_settings
from certify.files import read_yaml, reading
from certify.settings import FormatOne, Settings, Share

Variant = Literal["fixed", "random", "random-moves", "full-moves"]
PatchTraining = Literal["occlusion", "fixed", "random", "random-moves", "full-moves"]
Count = Annotated[int, Field(ge=1)]

_SHIPPED = "certify.configs.art"


class Recipe(Settings):
    """Training settings. configs/art/resnet20.yaml explains each key."""

    format: FormatOne = 1
    side: Side
    epochs: Count
    batch: Annotated[int, Field(ge=4)]  # batches are split evenly, and batch norm needs two
    optimiser: Literal["sgd", "adamw"]
    learning_rate: Annotated[float, Field(gt=0)]
    decay: Share | None
    weight_decay: Share
    shift: Annotated[float, Field(ge=0, le=0.5)]
    flip: bool
    contrast: Share
    patch_training: PatchTraining | None = None
    attack_steps: Count
    attack_step_size: Annotated[float, Field(ge=1 / 255, le=1)]
    attack_after: Share
    attack_carried: Share


def load_recipe(kind: str, config: str | None = None, **options: Any) -> Recipe:
    """Start from the defaults for `kind`, then apply the user's file, then the given options."""
    values = read_yaml(shipped_settings(_SHIPPED)[kind])
    if config:
        path = find_settings(config, _SHIPPED)
        with reading(path):
            if not isinstance(own := read_yaml(path) or {}, dict):
                raise ValueError("expected keys and values")
            Recipe.model_validate(values := values | own)
    with reading("the options"):
        return Recipe.model_validate(values | {k: v for k, v in options.items() if v is not None})
