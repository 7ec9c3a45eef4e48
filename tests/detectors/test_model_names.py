import pytest

from detectors.model_files import locate
from detectors.model_names import Kind, parse_model


@pytest.mark.parametrize(
    ("text", "kind", "location"),
    [
        ("runs/BEST.PT", Kind.CHECKPOINT, "runs/BEST.PT"),
        ("yolov8n", Kind.CHECKPOINT, "yolov8n"),
        ("yolov8n_openvino_model/", Kind.OPENVINO, "yolov8n_openvino_model/"),
        ("best.pt.onnx", Kind.ONNX, "best.pt.onnx"),
        ("torchvision:ssd300_vgg16@a@b.pt", Kind.TORCHVISION, "a@b.pt"),
        ("hf:me/model.onnx", Kind.HUGGING_FACE, "me/model.onnx"),
        ("a:b/mine.py:make", Kind.FACTORY, "a:b/mine.py"),
    ],
)
def test_a_name_is_parsed_and_written_back(text, kind, location):
    name = parse_model(text)
    assert (name.kind, name.location, str(name)) == (kind, location, text)


def test_only_local_files_are_moved(tmp_path):
    (weights := tmp_path / "m.pth").touch()
    (names := tmp_path / "m.names").touch()
    located = locate(f"torchvision:ssd300_vgg16@{weights}")
    assert located.files == (weights, names)
    assert located.spec(lambda path: path.name) == "torchvision:ssd300_vgg16@m.pth"
    assert locate("hf:me/model").spec(lambda path: path.name) == "hf:me/model"
