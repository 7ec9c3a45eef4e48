"""The scenes of coloured blocks as a YOLO dataset."""

import json

from tests.support.labelled import write
from tests.support.scenes import HEIGHT, NAMES, WIDTH, make_scenes


def yolo_scenes(folder, splits=("val",)):
    """Returns the data.yaml."""
    for seed, split in enumerate(splits):
        coco = make_scenes(folder / "images" / split, seed=seed)
        document, rows = json.loads(coco.read_text()), {}
        coco.unlink()
        for item in document["annotations"]:
            x, y, w, h = item["bbox"]
            box = (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT
            row = " ".join(map(str, (item["category_id"] - 1, *box)))
            rows.setdefault(item["image_id"], []).append(row)
        for index, lines in rows.items():
            write(folder / "labels" / split / f"scene{index:02}.txt", "\n".join(lines))
    paths = "".join(f"{split}: images/{split}\n" for split in splits)
    return write(folder / "data.yaml", f"{paths}names: {NAMES}")
