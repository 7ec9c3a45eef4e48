"""Time and memory of `certify data` on a large dataset in each format.

    python -m tests.benchmarks.reading [--images 100000] [FORMAT ...]

Each image is a hard link to a small JPEG, and has seven boxes. One dataset exists at a time.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from random import Random

from PIL import Image

WIDTH, HEIGHT, BOXES, CLIP_LENGTH = 64, 48, 7, 500
LINKS_PER_FILE = 50_000  # ext4 allows 65,000
NAMES = ["car", "person", "truck"]


def images(folder, count, name="{:06}.jpg".format):
    """Make the images, and yield the name and the boxes (class id, x, y, w, h) of each."""
    draw = Random(0)
    for index in range(count):
        path = folder / name(index)
        if index % CLIP_LENGTH == 0:
            path.parent.mkdir(parents=True, exist_ok=True)
        if index % LINKS_PER_FILE == 0:
            Image.new("RGB", (WIDTH, HEIGHT)).save(original := path, "JPEG")
        else:
            os.link(original, path)
        sides = [[round(draw.uniform(2, 20), 2) for _ in range(4)] for _ in range(BOXES)]
        yield name(index), [(draw.randrange(len(NAMES)), *box) for box in sides]


def per_image(folder, suffix, listing, content):
    folder.mkdir(parents=True, exist_ok=True)
    for name, boxes in listing:
        (folder / name).with_suffix(suffix).write_text(content(name, boxes))


def write_list(path, items, start="[", separator=",", end="]"):
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        file.write(start)
        for index, item in enumerate(items):
            file.write(
                separator * bool(index) + (item if isinstance(item, str) else json.dumps(item))
            )
        file.write(end)


def yolo_rows(_, boxes):
    return "".join(
        f"{c} {(x + w / 2) / WIDTH:f} {(y + h / 2) / HEIGHT:f} {w / WIDTH:f} {h / HEIGHT:f}\n"
        for c, x, y, w, h in boxes
    )


def corners(x, y, w, h):
    return x, y, round(x + w, 2), round(y + h, 2)


def yolo(root, count):
    per_image(root / "labels/val", ".txt", images(root / "images/val", count), yolo_rows)
    (root / "data.yaml").write_text(f"val: images/val\nnames: {NAMES}")


def darknet(root, count):
    per_image(root / "obj", ".txt", images(root / "obj", count), yolo_rows)
    (root / "obj.names").write_text("\n".join(NAMES))
    (root / "valid.txt").write_text("".join(f"data/obj/{n:06}.jpg\n" for n in range(count)))


def voc(root, count):
    def content(name, boxes):
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        objects = "".join(
            "<object><name>{}</name><pose>Left</pose><truncated>0</truncated>"
            "<difficult>0</difficult><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
            "<ymax>{}</ymax></bndbox></object>".format(NAMES[c], *corners(*box))
            for c, *box in boxes
        )
        return f"<annotation><filename>{name}</filename>{size}{objects}</annotation>"

    per_image(root / "Annotations", ".xml", images(root / "JPEGImages", count), content)


def kitti(root, count):
    def content(_, boxes):
        row = "{} 0.00 0 -1.57 {} {} {} {} 1.5 1.6 3.9 0.5 1.5 30 -1.56\n"
        return "".join(row.format(NAMES[c], *corners(*box)) for c, *box in boxes)

    per_image(root / "label_2", ".txt", images(root / "image_2", count), content)


def labelme(root, count):
    def content(name, boxes):
        shapes = [
            {"label": NAMES[c], "points": [[x, y], [x + w, y + h]], "shape_type": "rectangle"}
            | {"group_id": None, "flags": {}}
            for c, x, y, w, h in boxes
        ]
        size = {"imageWidth": WIDTH, "imageHeight": HEIGHT}
        return json.dumps({"shapes": shapes, "imagePath": name, "imageData": None} | size)

    per_image(root, ".json", images(root, count), content)


def coco(root, count):
    path = root / "annotations.json"
    categories = json.dumps([{"id": key, "name": name} for key, name in enumerate(NAMES)])
    size = {"width": WIDTH, "height": HEIGHT}
    listed = ({"id": n, "file_name": f"{n:06}.jpg"} | size for n in range(count))
    write_list(path, listed, f'{{"categories": {categories}, "images": [')
    annotations = (
        {"id": image * BOXES + n, "image_id": image, "category_id": c, "bbox": box}
        | {"area": round(box[2] * box[3], 2), "iscrowd": 0, "segmentation": []}
        for image, (_, boxes) in enumerate(images(root / "images", count))
        for n, (c, *box) in enumerate(boxes)
    )
    write_list(path, annotations, ', "annotations": [', end="]}")


def bdd(root, count):
    def label(key, c, *box):
        box2d = dict(zip(("x1", "y1", "x2", "y2"), corners(*box), strict=True))
        return {"id": key, "category": NAMES[c], "attributes": {"occluded": False}, "box2d": box2d}

    frames = (
        {"name": name, "attributes": {"timeofday": "night"}}
        | {"labels": [label(n, *box) for n, box in enumerate(boxes)]}
        for name, boxes in images(root / "images", count)
    )
    write_list(root / "labels.json", frames)


def label_studio(root, count):
    def result(key, c, x, y, w, h):
        value = {"x": x, "y": y, "width": w, "height": h, "rectanglelabels": [NAMES[c]]}
        size = {"original_width": WIDTH, "original_height": HEIGHT}
        return {"id": f"r{key}", "from_name": "label", "value": value} | size

    tasks = (
        {"annotations": [{"result": [result(n, *box) for n, box in enumerate(boxes)]}]}
        | {"data": {"image": f"/data/upload/1/{name}"}}
        for name, boxes in images(root / "images", count)
    )
    write_list(root / "project.json", tasks)


CVAT_BOX = '<box {} occluded="0" xtl="{}" ytl="{}" xbr="{}" ybr="{}" z_order="0"/>'


def cvat(root, count):
    nodes = (
        f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}">'
        + "".join(CVAT_BOX.format(f'label="{NAMES[c]}"', *corners(*box)) for c, *box in boxes)
        + "</image>"
        for name, boxes in images(root / "images", count)
    )
    write_list(root / "annotations.xml", nodes, "<annotations>", "\n", "</annotations>")


def cvat_tracks(root, count):
    frames = [boxes for _, boxes in images(root / "images", count, "frame_{:06}.jpg".format)]
    tracks = (
        f'<track id="{start + n}" label="car">'
        + "".join(
            CVAT_BOX.format(f'frame="{frame}" outside="0"', *corners(*frames[frame][n][1:]))
            for frame in range(start, min(start + CLIP_LENGTH, count))
        )
        + "</track>"
        for start in range(0, count, CLIP_LENGTH)
        for n in range(BOXES)
    )
    write_list(root / "annotations.xml", tracks, "<annotations>", "\n", "</annotations>")


def mot(root, count):
    def name(index):
        return f"clip{index // CLIP_LENGTH}/img1/{index % CLIP_LENGTH + 1:06}.jpg"

    draw = Random(1)
    for image, boxes in images(root, count, name):
        clip, _, frame = image.removesuffix(".jpg").split("/")
        (root / clip / "gt").mkdir(exist_ok=True)
        rows = (
            f"{int(frame)},{n},{x},{y},{w},{h},1,1,{draw.random():.5f}"
            for n, (_, x, y, w, h) in enumerate(boxes)
        )
        write_list(root / clip / "gt/gt.txt", rows, "", "\n", "\n")


def csv(root, count):
    rows = (
        "{},{},{},{},{},{},{},{}".format(name, WIDTH, HEIGHT, NAMES[c], *corners(*box))
        for name, boxes in images(root / "valid", count)
        for c, *box in boxes
    )
    header = "filename,width,height,class,xmin,ymin,xmax,ymax\n"
    write_list(root / "valid/_annotations.csv", rows, header, "\n", "\n")


MAKERS = [yolo, darknet, coco, voc, kitti, cvat, cvat_tracks, mot, bdd, labelme, label_studio, csv]


def measure(make, count):
    with tempfile.TemporaryDirectory() as folder:
        make(Path(folder), count)
        command = [sys.executable, "-m", "certify", "data", folder, "--json"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            output = process.stdout.read()
            _, _, usage = os.wait4(process.pid, 0)
        elapsed = time.perf_counter() - start
    read = json.loads(output)
    assert (read["images"], read["objects"]) == (count, count * BOXES), read
    processor, megabytes = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024
    print(
        f"| {make.__name__} | {elapsed:.1f} s | {processor:.1f} s | {megabytes:.0f} MB |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", help="By default, all of them.")
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    makers = {make.__name__: make for make in MAKERS}
    print("| Format | Elapsed | CPU time | Peak memory |\n|---|--:|--:|--:|")
    for name in arguments.formats or makers:
        measure(makers[name], arguments.images)


if __name__ == "__main__":
    main()
