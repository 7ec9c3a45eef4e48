"""Where the tools put labels and images. Every layout holds the same cat, in a.jpg."""

import json

import pytest

from certify import InputError
from certify.data.formats import read_dataset
from tests.support import labelled
from tests.support.labelled import CAT, KITTI_ROW, YOLO_ROW, labels_of, voc_xml, write, write_image

OTHER_ROW = "0 .5 .5 .1 .1"
LABELME = json.dumps(
    {"shapes": [{"label": "cat", "points": [[10, 10], [30, 40]]}], "imagePath": "..\\pics\\a.jpg"}
)
COCO = json.dumps(labelled.coco_document())
YAML = "names: [cat]\n"


def build(root, files):
    for name, content in files.items():
        write_image(root / name, format="JPEG") if content is None else write(root / name, content)


# DATA is `set`, and `photos`, if there is one, is given as --images. None stands for an image.
LAYOUTS = {
    "LabelImg, split inside": {
        "set/images/val/a.jpg": None,
        "set/labels/val/a.txt": "1" + YOLO_ROW[1:],
        "set/labels/val/classes.txt": "dog\ncat",
        "set/images/train/a.jpg": None,
        "set/labels/train/a.txt": OTHER_ROW,
        "set/labels/train/classes.txt": "cat\ndog",
    },
    "LabelImg, split outside, names in one split": {
        "set/valid/images/a.jpg": None,
        "set/valid/labels/a.txt": YOLO_ROW,
        "set/train/images/b.jpg": None,
        "set/train/labels/b.txt": OTHER_ROW,
        "set/train/labels/classes.txt": "cat",
    },
    "LabelImg, names left among the images": {
        "set/images/a.jpg": None,
        "set/images/classes.txt": "cat",
        "set/labels/a.txt": YOLO_ROW,
    },
    "split labels, with all the images in one folder": {
        "set/classes.txt": "cat",
        "set/labels/val/a.txt": YOLO_ROW,
        "set/labels/train/b.txt": OTHER_ROW,
        "photos/a.jpg": None,
        "photos/b.jpg": None,
    },
    "split images elsewhere": {
        "set/data.yaml": YAML + "val: valid/images",
        "set/valid/labels/a.txt": YOLO_ROW,
        "photos/val/a.jpg": None,
        "photos/train/a.jpg": None,
    },
    "Label Studio's YOLO, with its prefix and escapes": {
        "set/classes.txt": "cat",
        "set/notes.json": '{"categories": [], "info": {}}',
        "set/labels/0a1b2c3d__a%20b.txt": YOLO_ROW,
        "photos/monday/a b.jpg": None,
    },
    "Label Studio's YOLO, with ids of the project's own": {
        "set/classes.txt": "cat\ndog",
        "set/notes.json": '{"categories": [{"id": "1", "name": "cat"}, {"id": 0, "name": "dog"}]}',
        "set/labels/a.txt": "1" + YOLO_ROW[1:],
        "photos/a.jpg": None,
    },
    "Label Studio's YOLO, with classes.txt edited afterwards": {
        "set/classes.txt": "dog\ncat",
        "set/notes.json": '{"categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]}',
        "set/labels/a.txt": "1" + YOLO_ROW[1:],
        "photos/a.jpg": None,
    },
    "Label Studio's YOLO, of an upload that it renamed": {
        "set/classes.txt": "cat",
        "set/labels/0a1b2c3d__11223344-a_1.txt": YOLO_ROW,
        "photos/a (1).jpg": None,
    },
    "Label Studio's YOLO, of local files on Windows": {
        "set/classes.txt": "cat",
        "set/labels/0a1b2c3d__Users%5Cme%5Ca.txt": YOLO_ROW,
        "photos/a.jpg": None,
    },
    "LabelImg, with its predefined classes too": {
        "set/predefined_classes.txt": "dog",
        "set/classes.txt": "cat",
        "set/a.txt": YOLO_ROW,
        "set/a.jpg": None,
    },
    "labels in subfolders of a split": {
        "set/classes.txt": "cat",
        "set/labels/val/north/a.txt": YOLO_ROW,
        "set/images/val/north/a.jpg": None,
        "set/labels/train/north/a.txt": OTHER_ROW,
        "set/images/train/north/a.jpg": None,
    },
    "CVAT's Ultralytics export of a named subset": {
        "set/data.yaml": YAML + "path: .\nnight: night.txt",
        "set/night.txt": "data/images/night/a.jpg",
        "set/labels/night/a.txt": YOLO_ROW,
        "set/images/night/a.jpg": None,
    },
    "CVAT's VOC, with subfolders and subsets": {
        "set/ImageSets/Main/Validation.txt": "north/a",
        "set/ImageSets/Main/Train.txt": "south/a",
        "set/Annotations/north/a.xml": voc_xml(),
        "set/JPEGImages/north/a.jpg": None,
        "set/Annotations/south/a.xml": voc_xml(""),
        "set/JPEGImages/south/a.jpg": None,
    },
    "FiftyOne's VOC, with subfolders and no size": {
        "set/data/north/monday/a.jpg": None,
        "set/labels/north/monday/a.xml": voc_xml(head="<size><width>None</width></size>"),
    },
    "KITTI's two downloads": {
        "set/training/label_2/a.txt": KITTI_ROW,
        "photos/training/image_2/a.png": None,
        "photos/testing/image_2/a.png": None,
    },
    "BDD100K's two downloads": {
        "set/det_val.json": '[{"name": "a.jpg", "labels": [{"category": "cat", '
        '"box2d": {"x1": 10, "y1": 10, "x2": 30, "y2": 40}}]}]',
        "photos/100k/val/a.jpg": None,
        "photos/10k/val/a.jpg": None,
    },
    "LabelMe, beside a list of classes": {
        "set/a.json": LABELME,
        "set/a.jpg": None,
        "set/classes.txt": "cat",
    },
    "VOC in UTF-16": {"set/a.jpg": None, "set/a.xml": voc_xml().encode("utf-16")},
    "Darknet, labels beside the names": {
        "set/obj.names": "cat",
        "set/train.txt": "data/obj_train_data/b.jpg",
        "set/valid.txt": "data/obj_valid_data/a.jpg",
        "set/a.txt": YOLO_ROW,
        "set/b.txt": OTHER_ROW,
        "photos/train/b.jpg": None,
        "photos/valid/a.jpg": None,
    },
    "CVAT's YOLO of a video": {
        "set/obj.names": "cat",
        "set/train.txt": "data/obj_train_data/frame_000000.png",
        "set/obj_train_data/frame_000000.txt": YOLO_ROW,
        "set/obj_train_data/frame_000000.PNG": None,
    },
    "CVAT's Ultralytics export without images": {
        "set/data.yaml": YAML + "path: .\nValidation: Validation.txt",
        "set/Validation.txt": "data/images/Validation/a.jpg",
        "set/labels/Validation/a.txt": YOLO_ROW,
        "photos/a.jpg": None,
    },
    "Roboflow's client, in a renamed folder": {
        "set/data.yaml": YAML + "val: Yard-1/valid/images\nroboflow: {version: 1}",
        "set/valid/images/a.jpg": None,
        "set/valid/labels/a.txt": YOLO_ROW,
    },
    "a YAML whose paths start above it": {
        "set/data.yaml": YAML + "val: datasets/set/valid/images",
        "set/valid/images/a.jpg": None,
        "set/valid/labels/a.txt": YOLO_ROW,
    },
    "FiftyOne's Darknet": {
        "set/obj.names": "cat",
        "set/images.txt": "data/a.jpg",
        "set/data/a.txt": YOLO_ROW,
        "set/data/a.jpg": None,
    },
    "FiftyOne's VOC": {"set/data/a.jpg": None, "set/labels/a.xml": voc_xml()},
    "FiftyOne's KITTI": {"set/data/a.jpg": None, "set/labels/a.txt": KITTI_ROW},
    "FiftyOne's COCO": {"set/data/a.jpg": None, "set/labels.json": COCO},
    "FiftyOne's CVAT": {
        "set/data/a.jpg": None,
        "set/labels.xml": '<annotations><image name="a.jpg">'
        '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="40"/></image></annotations>',
    },
    "FiftyOne's VOC, split": {
        "set/val/data/a.jpg": None,
        "set/val/labels/a.xml": voc_xml(),
        "set/train/data/b.jpg": None,
        "set/train/labels/b.xml": voc_xml(),
    },
    "VOC, split inside": {
        "set/images/val/a.jpg": None,
        "set/annotations/val/a.xml": voc_xml(),
        "set/images/train/a.jpg": None,
        "set/annotations/train/a.xml": voc_xml(""),
    },
    "VOC with masks beside the images": {
        "set/JPEGImages/a.jpg": None,
        "set/SegmentationClass/a.png": None,
        "set/Annotations/a.xml": voc_xml(),
    },
    "COCO from Label Studio, with the original images": {
        "set/result.json": COCO.replace("a.jpg", "images\\\\1\\\\0a1b2c3d-a.jpg"),
        "photos/monday/a.JPG": None,
    },
    "LabelMe, with its own image folder": {"set/json/a.json": LABELME, "set/pics/a.jpg": None},
    "LabelMe, renamed": {"set/first.json": LABELME, "set/a.jpg": None},
    "LabelMe, split": {
        "set/val/a.json": LABELME,
        "set/val/a.jpg": None,
        "set/train/train.json": LABELME,
        "set/train/train.jpg": None,
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("inside", [False, True])
def test_layouts(layout, inside, tmp_path, monkeypatch):
    build(tmp_path, LAYOUTS[layout])
    monkeypatch.chdir(tmp_path / "set" if inside else tmp_path)
    images = tmp_path / "photos" if (tmp_path / "photos").exists() else None
    (sample,) = read_dataset("." if inside else "set", images=images).samples
    assert labelled.plain(sample) == [CAT]
    assert "train" not in sample.path.removeprefix(str(tmp_path)).replace("obj_train", "").replace(
        "training", ""
    )


def test_subfolders_that_are_not_splits_are_one_set(tmp_path):
    for camera in ("north", "south"):
        build(tmp_path / camera, {"a.jpg": None, "a.xml": voc_xml()})
    assert [s.name for s in read_dataset(tmp_path).samples] == ["north/a.jpg", "south/a.jpg"]
    assert len(read_dataset(tmp_path, "south").samples) == 1


def test_an_image_of_another_split_never_stands_in(tmp_path):
    build(tmp_path, {"annotations/instances_val.json": COCO, "images/train/a.jpg": None})
    for images in (None, tmp_path / "images"):
        with pytest.raises(InputError, match=r"cannot find the image 'a\.jpg'; tried .*--images"):
            read_dataset(tmp_path, images=images)


def test_two_images_for_one_label_file(tmp_path):
    build(tmp_path, {"set/a.xml": voc_xml(), "photos/x/a.jpg": None, "photos/y/a.jpg": None})
    with pytest.raises(InputError, match=r"x/a\.jpg and y/a\.jpg .* ambiguous"):
        read_dataset(tmp_path / "set", images=tmp_path / "photos")


def test_the_labels_of_another_split_are_not_misnamed(tmp_path):
    build(tmp_path, LAYOUTS["Darknet, labels beside the names"] | {"photos/valid/c.jpg": None})
    write(tmp_path / "set/valid.txt", "a.jpg\nc.jpg")
    samples = read_dataset(tmp_path / "set", images=tmp_path / "photos").samples
    assert [sample.labels_missing for sample in samples] == [False, True]


def test_a_misnamed_label_file_in_utf_16_is_an_error(tmp_path):
    files = {"classes.txt": "cat", "a.jpg": None, "a.txt": YOLO_ROW, "b.jpg": None}
    build(tmp_path, files | {"b.jpg.txt": YOLO_ROW.encode("utf-16")})
    with pytest.raises(InputError, match=r"b\.jpg\.txt: this label file matches no image"):
        read_dataset(tmp_path)


def test_a_list_of_classes_with_only_bad_rows(tmp_path):
    build(tmp_path, {"classes.txt": "cat", "images/a.jpg": None, "labels/a.txt": "0 .5 .5"})
    with pytest.raises(InputError, match=r"a\.txt, line 1: 3 values"):
        read_dataset(tmp_path)


def test_a_path_from_the_datasets_folder(tmp_path, monkeypatch):
    labelled.yolo(tmp_path / "datasets/x")
    monkeypatch.chdir(tmp_path)
    assert labels_of(write(tmp_path / "configs/x.yaml", YAML + "path: x\nval: images/val")) == [CAT]


def test_a_path_from_the_working_folder(tmp_path, monkeypatch):
    labelled.yolo(tmp_path / "datasets/x")
    config = write(tmp_path / "configs/data/x.yaml", YAML + "path: datasets/x\nval: images/val")
    monkeypatch.chdir(tmp_path)
    assert labels_of(config) == [CAT]
    labelled.yolo(tmp_path / "configs/data/datasets/x")
    both = rf"{tmp_path}/configs/data/datasets/x/images/val .* or {tmp_path}/datasets/x/images/val"
    with pytest.raises(InputError, match=both):
        read_dataset(config)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("yard.zip", "PK", "an archive. Unpack it"),
        ("train/yard.tfrecord", "x", "TFRecord"),
        ("annotations/a.txt", "684,8,273,116,0,0,0,0\n", "VisDrone .* Convert"),
        ("Label/a.txt", "Traffic light 10.0 10.0 30.0 40.0", "Open Images"),
        ("task.json", '{"annotations": [{"result": [{"from_name": "x"}]}]}', "Label Studio task"),
        ("boxes.csv", "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax\n", "Open Images"),
        ("valid/_annotations.json", '[{"annotations": [{"coordinates": {}}]}]', "Create ML"),
        ("results.json", '[{"image_id": 1, "bbox": [1, 2, 3, 4]}]', "a detector's results"),
        ("labels/a.txt", YOLO_ROW, "no class names"),
    ],
)
def test_what_is_not_read_is_named(name, content, message, tmp_path):
    build(tmp_path, {name: content, "images/a.jpg": None})
    for data in (tmp_path, tmp_path / name):
        with pytest.raises(InputError, match=f"{name}: .*{message}"):
            read_dataset(data)
