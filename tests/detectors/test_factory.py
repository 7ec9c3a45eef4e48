import numpy as np
import pytest
import torch

from detectors import Crop, Detections, ModelError, load

SOURCE = """
from dataclasses import dataclass
from neighbour_of_factory import SCORE

@dataclass
class Shapes:
    names: list
    def __call__(self, images):
        return [([[0, 0, image.shape[1], image.shape[0]]], [SCORE], [0]) for image in images]

def make():
    return Shapes(["thing"])

def broken():
    raise RuntimeError("no licence")

def nameless():
    return print
"""


@pytest.fixture
def source(tmp_path):
    (tmp_path / "neighbour_of_factory.py").write_text("SCORE = 0.5")
    (tmp_path / "mine.py").write_text(SOURCE)
    return tmp_path / "mine.py"


def test_views_arrive_unscaled_and_unpadded(source):
    (found,) = load(f"{source}:make").detect([Crop(np.zeros((7, 11, 3), np.uint8), 5, 2, 16, 9)], 0)
    assert found.boxes.tolist() == [[5, 2, 16, 9]]


@pytest.mark.parametrize(
    ("name", "cause"), [("broken", "no licence"), ("nameless", "names"), ("absent", "no function")]
)
def test_a_faulty_factory_is_named(source, name, cause):
    with pytest.raises(ModelError, match=f"mine.py:{name}.*{cause}"):
        load(f"{source}:{name}")


def test_a_precision_that_would_be_ignored_is_refused(source):
    with pytest.raises(ModelError, match="its own precision"):
        load(f"{source}:make", "bf16")


def test_tensors_lists_and_empty_results_are_taken():
    boxes = torch.tensor([[1, 2, 3, 4.0]], dtype=torch.bfloat16, requires_grad=True)
    assert Detections.of(boxes, [0.5], np.array([2.0])).labels.tolist() == [2]
    assert len(Detections.of([], [], [])) == 0
    assert len(Detections.of([[1, 2, 3, 4]] * 3, [1] * 3, [np.nan, 0.5, 1e30])) == 0
    with pytest.raises(ModelError, match="expected"):
        Detections.of([[1, 2, 3, 4, 5]], [0.5], [0])


def test_a_factory_never_gets_another_ones_neighbour(source, tmp_path):
    other = tmp_path / "other"
    other.mkdir()
    (other / "neighbour_of_factory.py").write_text("SCORE = 0.75")
    (other / "mine.py").write_text(SOURCE)
    crop = Crop.whole(np.zeros((2, 2, 3), np.uint8))
    scores = [
        load(f"{path}:make").detect([crop], 0)[0].scores[0]
        for path in (source, other / "mine.py", source)
    ]
    assert scores == [0.5, 0.75, 0.5]
