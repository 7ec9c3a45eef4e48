"""The detector settings that users can change: the `detector:` section of a config."""

from collections.abc import Callable, Collection
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, WrapValidator

from detectors.errors import ModelError

PixelFormat = Literal["uint8", "float_0_1", "float_0_255"]


def _image_size(size: Any, validate: Callable[[Any], Any]) -> Any:
    """A square is stored as one side, so that equal sizes compare equal."""
    if isinstance(size, list | tuple):
        size = size[0] if len(size) in (1, 2) and size[0] == size[-1] else tuple(size)
    try:
        return validate(size)
    except ValidationError as error:
        raise ValueError("give one side or [height, width], from 32 to 8192 pixels") from error


_Side = Annotated[int, Field(ge=32, le=8192)]
_ImageSize = Annotated[_Side | tuple[_Side, _Side], WrapValidator(_image_size)]
_UNSET: Any = Field(default=None, exclude_if=lambda value: value is None)


class DetectorSettings(BaseModel):
    """Inference settings of a detector. A setting that is left out keeps the model's own value."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    # Ultralytics
    imgsz: _ImageSize | None = _UNSET
    nms_iou: Annotated[float, Field(ge=0, le=1)] | None = _UNSET
    max_det: Annotated[int, Field(ge=1, le=30_000)] | None = _UNSET
    agnostic_nms: bool | None = _UNSET
    nms_free: bool | None = _UNSET
    # torchvision and Hugging Face
    min_size: _Side | None = _UNSET
    max_size: _Side | None = _UNSET
    # torchvision
    proposals: Annotated[int, Field(ge=1, le=10_000)] | None = _UNSET
    norm_eps: Annotated[float, Field(ge=0, le=1)] | None = _UNSET
    # MAITE
    pixel_format: PixelFormat | None = _UNSET

    @staticmethod
    def of(**values: Any) -> "DetectorSettings":
        """Validate settings that are given as keywords.

        Raises:
            ModelError: If a value is invalid. The message names the setting.
        """
        try:
            return DetectorSettings(**values)
        except ValidationError as error:
            first = error.errors()[0]
            raise ModelError(f"{first['loc'][0]}: {first['msg']}") from error

    def updated(self, newer: "DetectorSettings") -> "DetectorSettings":
        """Return these settings, with those that `newer` states in their place."""
        return self.model_copy(update=newer.model_dump())

    def differences(self, other: "DetectorSettings") -> dict[str, Any]:
        """Return the settings stated here whose value is different in `other`."""
        stated = self.model_dump()
        return {key: value for key, value in stated.items() if value != getattr(other, key)}

    def applied_to(
        self, own: "DetectorSettings", adjustable: Collection[str] = ()
    ) -> "DetectorSettings":
        """Return the settings that a model will use.

        Args:
            own: The model's own values. A setting that the model does not have is None.
            adjustable: The settings that can be changed for this model.

        Raises:
            ModelError: If a setting would have no effect on this model.
        """
        for key, value in self.differences(own).items():
            if key in adjustable:
                continue
            fixed = getattr(own, key)
            cause = (
                "it does not apply to this model" if fixed is None else f"it is fixed at {fixed}"
            )
            choices = ", ".join(sorted(adjustable)) or "none"
            raise ModelError(
                f"cannot use the detector setting {key}: {value}, because {cause} "
                f"(settings that can be changed: {choices})"
            )
        return own.updated(self)


NO_SETTINGS = DetectorSettings()
