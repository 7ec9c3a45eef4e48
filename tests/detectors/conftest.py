import pytest

from tests.support import networks


@pytest.fixture(scope="session")
def yolo_file(tmp_path_factory):
    """A tiny YOLO checkpoint that has both a head with NMS and an NMS-free head."""
    return networks.tiny_yolo(tmp_path_factory.mktemp("yolo") / "tiny.pt", two_heads=True)


@pytest.fixture(scope="session")
def rtdetr_file(tmp_path_factory):
    return networks.tiny_rtdetr(tmp_path_factory.mktemp("detr") / "best.pt")


@pytest.fixture(scope="session")
def rcnn():
    """A small Faster R-CNN. Tests must not change it."""
    return networks.seeded_torchvision(networks.SMALL_RCNN)
