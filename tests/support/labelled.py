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


def write_image(path, size=(100, 50), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size).save(path, **options)
    return path


def labels_of(data, **options):
    return [label for sample in read_dataset(data, **options).samples for label in plain(sample)]


def boxes_of(data, **options):
    """The class and the box of each label, by image."""
    samples = read_dataset(data, **options).samples
    return {s.name: [(x.name, *(round(v, 3) for v in x.box)) for x in s.labels] for s in samples}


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
    write_image(root / "images/val/a.jpg")
    return root / "data.yaml", [
        write(root / "labels/val/a.txt", rows),
        write(root / "data.yaml", yaml),
    ]


def darknet(root):
    write_image(root / "obj_train_data/a.jpg")
    return root, [
        write(root / "obj_train_data/a.txt", YOLO_ROW),
        write(root / "obj.names", "cat\ndog\n"),
        write(root / "train.txt", "data/obj_train_data/a.jpg\n"),
    ]


def coco(root, document=None):
    write_image(root / "a.jpg")
    path = write(root / "labels.json", json.dumps(document or coco_document(), indent=1))
    return path, [path]


def voc(root, xml=None):
    write_image(root / "JPEGImages/a.jpg")
    return root, [
        write(root / "Annotations/a.xml", xml or voc_xml()),
        write(root / "ImageSets/Main/val.txt", "a\n"),
    ]


def kitti(root, rows=KITTI_ROW):
    write_image(root / "training/image_2/a.png")
    return root, [write(root / "training/label_2/a.txt", rows)]


def cvat(root, shapes='<box label="cat" xtl="10" ytl="10" xbr="30" ybr="40"/>'):
    write_image(root / "images/a.jpg")
    image = f'<image name="a.jpg" width="100" height="50">\n{shapes}\n</image>'
    xml = f"<annotations>\n{image}\n</annotations>\n"
    return root, [write(root / "annotations.xml", xml)]


def cvat_video(root, tracks=None, task="<name>yard</name><size>1</size>", frames=("frame_000000",)):
    for frame in frames:
        write_image(root / f"images/{frame}.PNG")
    tracks = tracks or f'<track id="0" label="cat">\n{cvat_step(0)}\n</track>'
    meta = f"<meta><task>{task}<mode>interpolation</mode></task></meta>"
    return root, [
        write(root / "annotations.xml", f"<annotations>\n{meta}\n{tracks}\n</annotations>")
    ]


def cvat_step(frame, x=10, outside=0):
    return f'<box frame="{frame}" outside="{outside}" xtl="{x}" ytl="10" xbr="{x + 20}" ybr="40"/>'


def labelimg(root):
    write_image(root / "images/val/a.jpg")
    return root, [
        write(root / "labels/val/a.txt", YOLO_ROW),
        write(root / "labels/val/classes.txt", "cat\n"),
    ]


def labelme(root, *shapes, **fields):
    write_image(root / "a.jpg")
    shapes = shapes or [{"label": "cat", "shape_type": "rectangle", "points": [[30, 10], [10, 40]]}]
    document = {"shapes": shapes, "imageWidth": 100, "imageHeight": 50} | fields
    return root, [write(root / "a.json", json.dumps(document, indent=1))]


def studio_result(kind="rectanglelabels", key="r1", **value):
    value = value or {"x": 10, "y": 20, "width": 20, "height": 60, kind: ["cat"]}
    return {
        "id": key,
        "from_name": kind,
        "original_width": 100,
        "original_height": 50,
        "value": value,
    }


def label_studio(root, annotations=None, image="/data/upload/1/0a1b2c3d-a.jpg"):
    write_image(root / "images/a.jpg")
    task = {"annotations": annotations or [{"result": [studio_result()]}], "data": {"image": image}}
    path = write(root / "project-1.json", json.dumps([task], indent=1))
    return path, [path]


def box_table(
    root, rows="filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,50,cat,10,10,30,40\n"
):
    write_image(root / "valid/a.jpg")
    return root, [write(root / "valid/_annotations.csv", rows)]


def bdd(root, label=None, **fields):
    write_image(root / "images/100k/val/a.jpg")
    box = {"id": "7", "category": "cat", "box2d": {"x1": 10, "y1": 10, "x2": 30, "y2": 40}}
    frame = {"name": "a.jpg", "labels": [box | (label or {}), {"category": "lane", "poly2d": []}]}
    path = write(root / "labels/det_20/det_val.json", json.dumps([frame | fields], indent=1))
    return path, [path]


def mot(root, rows="1,7,11,11,20,30,1,1,0.5\n", names="cat\n", frames=("000001",)):
    for frame in frames:
        write_image(root / f"yard/img1/{frame}.jpg")
    files = [write(root / "yard/gt/gt.txt", rows)]
    return root, files + ([write(root / "yard/gt/labels.txt", names)] if names else [])


PAIRED = [yolo, darknet, labelimg, voc, kitti, labelme]
FORMATS = [*PAIRED, coco, cvat, cvat_video, label_studio, box_table, bdd, mot]
