"""The published method as released: one eager fp32 pass over the full frame for every mask."""

import torch

from certify.config import load_config
from certify.defense.views import plan_views
from detectors import Crop
from detectors.yolo.checkpoint import read_model
from detectors.yolo.letterbox import Letterbox


class PlainLoop:
    """Only its network and NMS are timed, and it resizes once an image, both to its advantage."""

    def __init__(self, weights):
        from ultralytics.utils.nms import non_max_suppression

        self._model, _ = read_model(weights)
        self._suppress = non_max_suppression
        self._defense = load_config("objectseeker").defense

    def __call__(self, image):
        frame, _ = Letterbox(640, 640, 32).fit(Crop.whole(image))
        masks = plan_views(frame.shape[1], frame.shape[0], self._defense, None)
        with torch.inference_mode():
            for pixels in [frame, *(crop.pixels for crop in masks.crops(frame, masked=True))]:
                tensor = torch.from_numpy(pixels).permute(2, 0, 1).contiguous()[None] / 255
                self._suppress(self._model(tensor), 0.25, 0.7)
