"""LabelMe, Label Studio, CSV tables and KITTI rows."""

import json

import pytest

from certify import InputError
from certify.data.dataset import Label
from certify.data.formats import read_dataset
from tests.support.labelled import (
    CAT,
    box_table,
    boxes_of,
    kitti,
    label_studio,
    labelme,
    labels_of,
    studio_result,
    write,
    write_image,
)


def shape(kind, *points, **fields):
    return {"label": "cat", "shape_type": kind, "points": points} | fields


@pytest.mark.parametrize(
    ("shapes", "boxes"),
    [
        ([shape("rectangle", [30, 40], [10, 10])], [CAT.box]),
        ([shape("rectangle", [10, 10], [30, 10], [30, 40], [10, 40])], [CAT.box]),
        ([shape(None, [10, 10], [30, 20], [15, 40]), shape("point", [5, 5])], [CAT.box]),
        ([shape("circle", [20, 25], [23, 29])], [(15, 20, 25, 30)]),
        (
            [shape("polygon", [x, 10], [x + 5, 10], [x, 40], group_id=0) for x in (10, 25)],
            [CAT.box],
        ),
        (
            [shape("rectangle", [x, 10], [x + 5, 40], group_id=0) for x in (10, 25)],
            [(10, 10, 15, 40), (25, 10, 30, 40)],
        ),
    ],
)
def test_labelme_shapes(shapes, boxes, tmp_path):
    assert labels_of(labelme(tmp_path, *shapes)[0]) == [Label("cat", box) for box in boxes]


def test_labelme_flags_and_ignored_regions(tmp_path):
    cat = shape("rectangle", [10, 10], [30, 40], flags={"occluded": True})
    data, _ = labelme(tmp_path, cat, cat | {"label": "__ignore__"}, flags={"night": False})
    (sample,) = read_dataset(data).samples
    assert sample.attributes == {"night": False}
    assert sample.labels == [
        Label("cat", CAT.box, "object", 1, {"occluded": True}),
        Label(None, CAT.box, "region", 2),
    ]


@pytest.mark.parametrize(
    "results",
    [
        # Turned a quarter clockwise about its first corner, (30, 10).
        [studio_result(x=30, y=20, width=30, height=40, rotation=90, rectanglelabels=["cat"])],
        [studio_result(points=[[10, 20], [30, 40], [15, 80]], polygonlabels=["cat"])],
        [studio_result(x=20, y=50, radiusX=10, radiusY=30, ellipselabels=["cat"])],
        [studio_result(x=20, y=50, radiusX=15, radiusY=20, rotation=90, ellipselabels=["cat"])],
        [
            studio_result(x=10, y=20, width=20, height=60),
            studio_result(x=10, y=20, width=20, height=60, labels=["cat"]),
        ],
        [studio_result(), studio_result(key="k", x=5, y=5, width=1, keypointlabels=["nose"])],
        [studio_result(), {"type": "relation", "from_id": "r1", "to_id": "r1"}],
    ],
)
def test_label_studio_shapes(results, tmp_path):
    assert labels_of(label_studio(tmp_path, [{"result": results}])[0]) == [CAT]


@pytest.mark.parametrize(
    "image",
    ["/data/local-files/?d=yard%5Ca.jpg", "s3://bucket/yard/a.jpg", "https://x.test/a.jpg?key=1"],
)
def test_label_studio_addresses(image, tmp_path):
    label_studio(tmp_path, image=image)
    assert boxes_of(tmp_path) == {"a.jpg": [("cat", *CAT.box)]}


def test_label_studio_reads_one_annotation_and_no_prediction(tmp_path):
    other = [studio_result(x=0, y=0, width=5, height=5, rectanglelabels=["dog"])]
    answers = [
        studio_result("weather", "c", choices=["rain"]),
        studio_result("pose", choices=["sits"]),
    ]
    tasks = [
        {
            "data": {"photo": "a.jpg", "site": "north"},
            "annotations": [
                {"result": [studio_result(), *answers], "ground_truth": True},
                {"result": other},
            ],
        },
        {"data": {"photo": "b.jpg"}, "annotations": [{"result": other, "was_cancelled": True}]},
        {
            "data": {"photo": "c.jpg"},
            "annotations": [{"result": []}],
            "predictions": [{"result": other}],
        },
    ]
    for name in "abc":
        write_image(tmp_path / f"{name}.jpg")
    dataset = read_dataset(write(tmp_path / "export.json", json.dumps(tasks)))
    assert [(s.labels, s.labels_missing, s.attributes) for s in dataset.samples] == [
        (
            [Label("cat", CAT.box, "object", "r1", {"pose": "sits"})],
            False,
            {"site": "north", "weather": "rain"},
        ),
        ([], True, {}),
        ([], False, {}),
    ]
    assert "several annotations" in dataset.notes[0]


def test_label_studios_minimal_export(tmp_path):
    path, _ = label_studio(tmp_path)
    box = studio_result()["value"] | {"original_width": 100, "original_height": 50}
    task = {"image": "/data/upload/1/0a1b2c3d-a.jpg", "id": 1, "annotation_id": 1, "label": [box]}
    assert labels_of(write(path, json.dumps([task, task | {"annotation_id": 2}]))) == [CAT]


def test_an_empty_table_does_not_give_way_to_the_training_split(tmp_path):
    box_table(tmp_path)
    (tmp_path / "valid").rename(tmp_path / "train")
    with pytest.raises(InputError, match=r"valid/_annotations\.csv: the header must name"):
        read_dataset(box_table(tmp_path, "")[0])


def test_a_kitti_name_may_start_with_a_number(tmp_path):
    write_image(tmp_path / "images/a.png")
    write(tmp_path / "labels/a.txt", "30 sign 0 0 0 10 10 30 40 0 0 0 0 0 0 0")
    assert labels_of(tmp_path) == [CAT._replace(name="30 sign")]


def test_label_studios_brush_masks_do_not_vanish(tmp_path):
    results = [studio_result(), studio_result(key="b", rle=[0], brushlabels=["cat"])]
    with pytest.raises(InputError, match="brush masks"):
        read_dataset(label_studio(tmp_path, [{"result": results}])[0])


@pytest.mark.parametrize(
    "rows",
    [
        "filename,width,height,class,xmin,ymin,xmax,ymax\n\na.jpg,100,50,cat,10,10,30,40\nb.jpg",
        "File name;Class;xmin;xmax;ymin;ymax\r\na.jpg;cat;10,0;30;10;40\r\nb.jpg;;;;;\r\n",
        "a.jpg,10,10,30,40,cat\na.jpg,10,10,30,40,cat\nb.jpg,,,,,\n",
    ],
)
def test_tables(rows, tmp_path):
    data, _ = box_table(tmp_path, rows)
    write_image(tmp_path / "valid/b.jpg")
    write_image(tmp_path / "valid/c.jpg")
    assert boxes_of(data) == {"a.jpg": [("cat", *CAT.box)], "b.jpg": [], "c.jpg": []}
    assert [s.labels_missing for s in read_dataset(data).samples] == [False, False, True]


@pytest.mark.parametrize(
    ("row", "name", "attributes"),
    [
        ("cat 0.25 2 -1.5 BOX 2 2 9 0 1 60 -1.5 0.9", "cat", {"truncated": 0.25, "occluded": 2}),
        ("cat 0 0 0 BOX 0 0 0 0 0 0 0 1.0", "cat", {"truncated": 0, "occluded": 0}),
        ("street lamp -1 -1 -1 BOX -1 -1 -1 -1 -1 -1 -1", "street lamp", {}),
        ("no 2 lamp -1 -1 -1 BOX -1 -1 -1 -1 -1 -1 -1 0.9", "no 2 lamp", {}),
        ("lane 1 0 0 0 BOX 0 0 0 0 0 0 0", "lane 1", {"truncated": 0, "occluded": 0}),
        ("limit 30 0.0 1 -1 BOX 2 2 9 0 1 60 -1.5", "limit 30", {"truncated": 0, "occluded": 1}),
    ],
)
def test_kitti_numbers_are_counted_from_the_end(row, name, attributes, tmp_path):
    dataset = read_dataset(kitti(tmp_path, row.replace("BOX", "10 10 30 40"))[0])
    assert dataset.samples[0].labels == [Label(name, CAT.box, "object", 1, attributes)]
