"""The examples in the docs, and the files that they name."""

import re
import shutil

from tests.support.labelled import write
from tests.support.shared import ROOT, shared


def blocks(page, language):
    found = re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert found, f"docs/{page} has no {language} block"
    return found


def make_project(folder):
    """Fill a user's folder with the files that the docs name."""
    shutil.copy(shared("models/yolov8n.pt"), folder / "best.pt")
    (folder / "images").mkdir()
    for name in ("images/a.jpg", "photo.jpg"):
        shutil.copy(shared("data/exports/cvat-yolo/obj_train_data/2007_000027.jpg"), folder / name)
    write(folder / "labels/a.txt", "0 0.538 0.452 0.36 0.5")
    write(folder / "data.yaml", "val: images\nnames: [person]")
    write(folder / "policy.yaml", "min_certified: {far: 0.5}")
    return folder
