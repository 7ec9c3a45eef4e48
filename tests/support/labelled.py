"""The same tiny dataset in every format: one 100 x 50 image with a cat at (10, 10, 30, 40)."""

import json

from PIL import Image

from certify.data.dataset import Label
from certify.data.formats import read_dataset

CAT = Label("cat", (10, 10, 30, 40))
YOLO_ROW = "0 0.2 0.5 0.2 0.6\n"
KITTI_ROW = "cat 0.00 0 -1.57 10 10 30 40 2.85 2.63 12.34 0.47 1.49 69.44 -1.56\n"
VOC_BOX = "<bndbox><xmin>11</xmin><ymin>11</ymin><xmax>30</xmax><ymax>40</ymax></bndbox>"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode() if isinstance(text, str) else text)
    return path


def picture(path, size=(100, 50), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path, **options)
    return path


def labels_of(data, **options):
    return [label for sample in read_dataset(data, **options).samples for label in plain(sample)]


def plain(sample):
    """The sample's labels without their ids and attributes."""
    return [Label(*label[:3]) for label in sample.labels]


def voc_xml(
    objects=f"<object><name>cat</name>{VOC_BOX}</object>",
    head="<size><width>100</width><height>50</height></size>",
):
    return f"<annotation>\n{head}\n{objects}\n</annotation>\n"


def coco_document():
    return {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 100, "height": 50}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [10, 10, 20, 30]}],
        "categories": [{"id": 1, "name": "cat"}],
    }


# Each returns DATA, and the files that a user might edit.


def yolo(root, rows=YOLO_ROW, yaml="val: images/val\nnames: [cat, dog]\n"):
    picture(root / "images/val/a.jpg")
    return root / "data.yaml", [
        write(root / "labels/val/a.txt", rows),
        write(root / "data.yaml", yaml),
    ]


def darknet(root):
    picture(root / "obj_train_data/a.jpg")
    return root, [
        write(root / "obj_train_data/a.txt", YOLO_ROW),
        write(root / "obj.names", "cat\ndog\n"),
        write(root / "train.txt", "data/obj_train_data/a.jpg\n"),
    ]


def coco(root, document=None):
    picture(root / "a.jpg")
    path = write(root / "labels.json", json.dumps(document or coco_document(), indent=1))
    return path, [path]


def voc(root, xml=None):
    picture(root / "JPEGImages/a.jpg")
    return root, [
        write(root / "Annotations/a.xml", xml or voc_xml()),
        write(root / "ImageSets/Main/val.txt", "a\n"),
    ]


def kitti(root, rows=KITTI_ROW):
    picture(root / "training/image_2/a.png")
    return root, [write(root / "training/label_2/a.txt", rows)]


def cvat(root, shapes='<box label="cat" xtl="10" ytl="10" xbr="30" ybr="40"/>'):
    picture(root / "images/a.jpg")
    image = f'<image name="a.jpg" width="100" height="50">\n{shapes}\n</image>'
    xml = f"<annotations>\n{image}\n</annotations>\n"
    return root, [write(root / "annotations.xml", xml)]


FORMATS = [yolo, darknet, coco, voc, kitti, cvat]
