"""The published method, as released and in ART: an eager fp32 pass of the full frame a mask.

Both get the frame already resized, and the plain loop merges no boxes, all to their advantage.
"""

from pathlib import Path

import numpy as np
import torch

from certify.defense.settings import Defense
from certify.defense.views import plan_views
from detectors import Crop
from detectors.yolo.letterbox import Letterbox

PUBLISHED_LINES = 30


class Eager(torch.nn.Module):
    """A MODEL as its own library runs it, with torchvision's inputs and outputs."""

    def __init__(self, spec):
        super().__init__()
        self.kind, _, name = spec.partition(":")
        if self.kind == "torchvision":
            from detectors.torchvision_weights import build

            name, _, weights = name.partition("@")
            self.model = build(name, weights or "DEFAULT", None)[0]
        elif self.kind == "hf":
            from detectors.huggingface import read_pretrained

            self.model, self.processor = read_pretrained(name)
        else:
            from detectors.yolo.checkpoint import read_model

            self.model = read_model(Path(spec))[0]
        self.eval()

    @torch.no_grad()
    def forward(self, frames):
        if self.kind == "torchvision":
            return self.model(list(frames))
        if self.kind == "hf":
            outputs = self.model(
                **self.processor(list(frames), do_rescale=False, return_tensors="pt")
            )
            return self.processor.post_process_object_detection(
                outputs, 0.25, [frames.shape[2:]] * len(frames)
            )
        from ultralytics.utils.nms import non_max_suppression

        found = non_max_suppression(self.model(frames), 0.25, 0.7, max_time_img=60)
        return [
            {"boxes": rows[:, :4], "scores": rows[:, 4], "labels": rows[:, 5].long()}
            for rows in found
        ]


def framed(image):
    return Letterbox(640, 640, 32).fit(Crop.whole(image))[0]


def planes(pixels):
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous()[None] / 255


def plain_loop(eager, frame, lines):
    masks = plan_views(frame.shape[1], frame.shape[0], Defense(views="mask", lines=lines), None)
    for pixels in [frame, *(crop.pixels for crop in masks.crops(frame, masked=True))]:
        eager(planes(pixels))


def arts_objectseeker(eager, frame, lines):
    from art.estimators.certification.object_seeker import PyTorchObjectSeeker

    seeker = PyTorchObjectSeeker(
        eager,
        (3, *frame.shape[:2]),
        clip_values=(0, 1),
        detector_type="Faster-RCNN",
        num_lines=lines,
        device_type="cpu",
    )
    return lambda: seeker.predict(np.array(planes(frame)))
