import pytest

from certify import InputError
from certify.data.formats import read_dataset
from tests.support.labelled import CAT, coco, coco_document, labels_of, write, write_image


def edited(tmp_path, **changes):
    document = coco_document()
    for section, change in changes.items():
        document[section][0] |= change
    return coco(tmp_path, document)[0]


@pytest.mark.parametrize(
    "changes",
    [
        {
            "images": {"id": "x"},
            "annotations": {"id": 0, "image_id": "x", "category_id": 0},
            "categories": {"id": 0},
        },
        {
            "images": {"width": "100", "height": 50.0},
            "annotations": {"image_id": "1", "bbox": ["10", "10", "20.0", 30], "iscrowd": "0"},
        },
        {"images": {"file_name": "C:\\photos\\a.jpg", "width": None}},
    ],
)
def test_loosely_typed_files(changes, tmp_path):
    assert labels_of(edited(tmp_path, **changes)) == [CAT]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"annotations": {"image_id": 9}}, "annotation 1: image_id 9 is not"),
        ({"annotations": {"category_id": 9}}, "category_id 9 is not"),
        ({"annotations": {"bbox": [30, 10, -20, 30]}}, "negative size"),
        ({"annotations": {"bbox": [300, 10, 20, 30]}}, "outside the 100x50 image"),
        ({"annotations": {"bbox": [0.1, 0.2, 0.2, 0.6]}}, "look like fractions"),
        ({"images": {"width": 200}}, "annotated as 200x50, but the image is 100x50"),
        ({"images": {"width": 50, "height": 100}}, "annotated as 50x100"),
        ({"images": {"file_name": "b.jpg"}}, "cannot find the image 'b.jpg'"),
    ],
)
def test_faults_are_named(changes, cause, tmp_path):
    with pytest.raises(InputError, match=rf"labels\.json.*{cause}"):
        read_dataset(edited(tmp_path, **changes))


@pytest.mark.parametrize("section", ["images", "categories"])
def test_duplicate_ids(section, tmp_path):
    document = coco_document()
    document[section] *= 2
    with pytest.raises(InputError, match=f"two {section} have the id 1"):
        read_dataset(coco(tmp_path, document)[0])


def test_crowds_and_flat_boxes_are_ignored_and_their_frame_kept(tmp_path):
    document = coco_document()
    write_image(tmp_path / "b.jpg")
    document["images"].append({"id": 2, "file_name": "b.jpg"})
    document["annotations"] += [
        {"image_id": 2, "category_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": 1},
        {"image_id": 2, "category_id": 1, "bbox": [5, 5, 0, 9]},
    ]
    dataset = read_dataset(coco(tmp_path, document)[0])
    assert [label.kind for label in dataset.samples[1].labels] == ["region", "difficult"]
    assert dataset.notes == ["Boxes with no area, counted as ignored: 1."]


def test_a_splits_own_folder_comes_first(tmp_path):
    labels, _ = coco(tmp_path)
    write(tmp_path / "annotations/instances_val2017.json", labels.read_bytes())
    labels.unlink()
    own = write_image(tmp_path / "val2017/a.jpg")
    assert read_dataset(tmp_path, "val").samples[0].path == str(own)


@pytest.mark.parametrize("bbox", [None, [], [0, 0, 0, 0]])
@pytest.mark.parametrize(
    "segmentation",
    [
        [[10, 10, 30, 10, 20, 20], [15, 30, 20, 30, 20, 40]],
        [10, 10, 30, 10, 20, 40],
        {"size": [50, 100], "counts": [510, *[30, 20] * 19, 30, 3510]},
        {"size": [50, 100], "counts": "n?n0d00000000000000000000000000000000000000R]3"},
    ],
)
def test_a_mask_gives_the_box(bbox, segmentation, tmp_path):
    changes = {"bbox": bbox, "segmentation": segmentation}
    assert labels_of(edited(tmp_path, annotations=changes)) == [CAT]


def test_annotation_ids_may_repeat(tmp_path):
    document = coco_document()
    document["annotations"].append(document["annotations"][0] | {"bbox": [0, 0, 5, 5]})
    labels = read_dataset(coco(tmp_path, document)[0]).samples[0].labels
    assert [(label.id, label.box) for label in labels] == [(1, CAT.box), (2, (0, 0, 5, 5))]


def test_ids_attributes_and_clips(tmp_path):
    annotation = {"id": 77, "area": 600, "track_id": 2, "attributes": {"occluded": False}}
    image = {"video_id": 0, "frame_id": 9, "license": 1, "weather": "fog"}
    (sample,) = read_dataset(edited(tmp_path, annotations=annotation, images=image)).samples
    assert (sample.clip, sample.frame) == ("0", 9)
    assert sample.attributes == {"video_id": 0, "frame_id": 9, "weather": "fog"}
    assert sample.labels[0][3:] == (77, {"track_id": 2, "track": "0/2", "occluded": False})
