"""Hugging Face object detectors."""

import hashlib
import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from detectors.detections import Detections
from detectors.errors import ModelError
from detectors.gradients import TensorCrop
from detectors.protocol import Crop, Detector, Identity, LoadOptions, versions
from detectors.revisions import adapter_revision
from detectors.runtimes.torch import TorchSession, device_name, lower_precision, weights_hash
from detectors.runtimes.trunk import compile_trunk, with_parts
from detectors.settings import DetectorSettings

os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
# Otherwise Transformers asks the hub to convert a repository that has no safetensors file.
os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
import transformers

# Some heads select a fixed number of cells, and a thinner input would have too few.
_LEAST_SIDE = 32
_SIDES = {"min_size": "shortest_edge", "max_size": "longest_edge"}  # in the processor's words


class _Prepared(NamedTuple):
    crop: TensorCrop
    inputs: Any  # what the processor made of the crop


class HuggingFace(Detector):
    """A Transformers `AutoModelForObjectDetection`, from a repository or a folder."""

    source = "a Hugging Face model"

    def __init__(self, source: str, options: LoadOptions) -> None:
        self._session = TorchSession(options.device)
        self._device, precision = self._session.device, options.precision
        self.model, self.processor = read_pretrained(source)
        self.model.to(self._device, memory_format=torch.channels_last).eval().requires_grad_(False)
        labels = self.model.config.id2label
        self.names = [str(labels.get(label, "N/A")) for label in range(max(labels) + 1)]
        size = dict(self.processor.size)
        # If the network has a fixed input size, its views are padded to the full image.
        self._takes_crops = bool(size.get("shortest_edge")) and not getattr(
            self.processor, "pad_size", None
        )
        sides = {key: size[name] for key, name in _SIDES.items() if size.get(name)}
        own = DetectorSettings.model_construct(None, **sides if self._takes_crops else {})
        self.settings_in_use = options.settings.applied_to(own, adjustable=own.model_dump())
        changed = self.settings_in_use.differences(own)
        in_use = {_SIDES[key]: side for key, side in self.settings_in_use.model_dump().items()}
        self._whole_size = in_use if changed else None
        self._input_size = lru_cache(maxsize=64)(self._whole_input_size)
        settings = self.processor.to_json_string() + self.model.config.to_json_string()
        self.identity = Identity(
            weights=weights_hash(self.model),
            preprocessing=f"{type(self.processor).__name__}, settings "
            + hashlib.sha256(settings.encode()).hexdigest()[:16]
            + "".join(f", {key} {side}" for key, side in changed.items()),
            runtime="torch",
            device=device_name(self._device),
            precision=precision,
            libraries=self._session.libraries
            | versions("torchvision", "transformers", "timm")
            | adapter_revision("huggingface"),
        )
        self._compiled = None
        if self.model.config.model_type == "detr" and self._takes_crops:
            self.family, self._trunk = "detr", _DetrTrunk(self.model)
            self._compiled = compile_trunk(self._trunk, options, self._device)
        if self._compiled:
            self.identity, self.uses_a_core_a_crop = self._compiled.running(self.identity), True
        elif precision != "fp32":
            backbone = getattr(self.model.base_model, "backbone", None)
            if backbone is None:
                raise ModelError(f"this model has no backbone to run in {precision}; use fp32")
            lower_precision(backbone, precision, self._device)

    def detect(self, crops: Iterable[Crop], floor: float) -> list[Detections]:
        """See `Detector.detect`."""

        def after_trunk(outputs: list[torch.Tensor], prepared: _Prepared) -> Detections:
            model = with_parts(self.model, {self._trunk.path: lambda _: outputs})
            return self._run(model, prepared, floor)[0]

        # One crop per call, because the processor would pad a batch to its largest member.
        prepared = (self._prepare(TensorCrop.of(crop)) for crop in crops)
        if self._compiled:
            inputs = ((each.inputs["pixel_values"], each) for each in prepared)
            return self._compiled.map(inputs, after_trunk)
        with self._session.inference():
            return [self._run(self.model, each, floor)[0] for each in prepared]

    def trace(self, crop: TensorCrop, floor: float) -> tuple[Detections, torch.Tensor]:
        """See `Differentiable.trace`."""
        return self._run(self.model, self._prepare(crop), floor)

    def _prepare(self, crop: TensorCrop) -> _Prepared:
        crop = crop if self._takes_crops else crop.on_black()
        inputs = self._process(crop.planes, self._size_at_whole_scale(crop))
        return _Prepared(crop, inputs.to(self._device))

    def _run(
        self, model: Any, prepared: _Prepared, floor: float
    ) -> tuple[Detections, torch.Tensor]:
        crop, inputs = prepared
        (found,) = self.processor.post_process_object_detection(
            model(**inputs), threshold=floor, target_sizes=[(crop.height, crop.width)]
        )
        boxes = Detections.of(found["boxes"], found["scores"], found["labels"])
        return boxes.moved(crop.left, crop.top), found["scores"]

    def _size_at_whole_scale(self, crop: TensorCrop) -> dict[str, int] | None:
        if (crop.width, crop.height) == (crop.image_width, crop.image_height):
            return None
        width, height = self._input_size(crop.image_width, crop.image_height)
        return {
            "width": max(round(crop.width * width / crop.image_width), _LEAST_SIDE),
            "height": max(round(crop.height * height / crop.image_height), _LEAST_SIDE),
        }

    def _whole_input_size(self, width: int, height: int) -> tuple[int, int]:
        shape = self._process(torch.zeros(3, height, width, dtype=torch.uint8), None)[
            "pixel_values"
        ].shape
        return shape[-1], shape[-2]

    def _process(self, planes: torch.Tensor, size: dict[str, int] | None) -> Any:
        size = size or self._whole_size
        resize = {"size": size} if size else {}
        return self.processor(
            images=[planes], input_data_format="channels_first", return_tensors="pt", **resize
        )


class _DetrTrunk(torch.nn.Module):
    """DETR's backbone. Its transformer reads only the last stage."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        # Where the backbone lies in the model depends on the version of Transformers.
        self.path = next(
            f"{name}.model"
            for name, layer in model.named_modules()
            if type(layer).__name__ == "DetrConvEncoder"
        )
        self.backbone = model.get_submodule(self.path)

    def forward(self, planes: torch.Tensor) -> tuple[torch.Tensor]:
        stages = self.backbone(planes)
        return (getattr(stages, "feature_maps", stages)[-1],)


def read_pretrained(source: str) -> tuple[Any, Any]:
    """Load a model and its image processor, without running any code from the repository.

    Raises:
        ModelError: If the folder does not exist, or if a layer has no weights.
    """
    folder = Path(source).expanduser()
    if folder.is_dir():
        source = str(folder)
    elif folder.is_absolute() or source.startswith("."):
        raise ModelError("no such folder")
    library: Any = transformers
    library.logging.set_verbosity_error()
    library.logging.disable_progress_bar()
    model, loading = library.AutoModelForObjectDetection.from_pretrained(
        source, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
    )
    if missing := sorted(loading["missing_keys"]):
        raise ModelError(f"the checkpoint has no weights for {missing[0]} ({len(missing)} missing)")
    return model, library.AutoImageProcessor.from_pretrained(source, trust_remote_code=False)
