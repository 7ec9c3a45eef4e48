import json
import re

import pytest

from certify import InputError
from certify.data.dataset import Label
from certify.data.formats import read_dataset
from tests.support.labelled import (
    CAT,
    YOLO_ROW,
    darknet,
    labels_of,
    plain,
    write,
    write_image,
    yolo,
)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("0 .2 .5 .2 .6\n0 .1 .2 .3 .2 .2 .8\n", [CAT, CAT]),
        ("\ufeff\r\n0.0\t2e-1  0.5 0.2 0.6 \r\n\r\n", [CAT]),
        ("1 0.95 0.5 0.12 1.02", [Label("dog", (89, 0, 100, 50))]),
    ],
)
def test_rows(rows, expected, tmp_path):
    assert labels_of(yolo(tmp_path, rows)[0]) == expected


def test_keypoints_are_skipped(tmp_path):
    yaml = "val: images/val\nnames: [cat]\nkpt_shape: [2, 2]"
    assert labels_of(yolo(tmp_path, "0 .2 .5 .2 .6 .9 .9 .8 .8", yaml)[0]) == [CAT]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0 .2 .5 .2 .6 .9 .9 2", "8 values"),
        ("0 20 25 20 30", "30 looks like pixels"),
        ("7 .2 .5 .2 .6", "class 7 has no name"),
        ("0 0,2 0,5 0,2 0,6", "a value is '0,2', not a number"),
    ],
)
def test_bad_rows_are_named(row, cause, tmp_path):
    with pytest.raises(InputError, match=rf"a\.txt, line 3: {cause}"):
        read_dataset(yolo(tmp_path, f"{YOLO_ROW}\n{row}")[0])


def test_empty_and_missing_label_files_are_background(tmp_path):
    data, _ = yolo(tmp_path)
    write_image(tmp_path / "images/val/empty.JPG", format="PNG")
    write(tmp_path / "labels/val/empty.TXT", "")
    write_image(tmp_path / "images/val/猫 missing.png")
    samples = read_dataset(data).samples
    assert [(s.name, len(s.labels), s.labels_missing) for s in samples] == [
        ("a.jpg", 1, False),
        ("empty.JPG", 0, False),
        ("猫 missing.png", 0, True),
    ]


def test_no_object_at_all_says_where_labels_were_sought(tmp_path):
    data, (labels, _) = yolo(tmp_path)
    labels.unlink()
    with pytest.raises(InputError, match=r"no labelled object.*labels/val/a\.txt"):
        read_dataset(data)


@pytest.mark.parametrize(
    "where",
    [
        "path: .\nval: images/val",
        "path: ../set\nval: images/val",
        "path: ../datasets/set\nval: images/val",
        "path: /home/someone/set\nval: images/val",
        "path: C:\\sets\\set\nval: images\\val",
        "val: /content/set/images/val",
        "val: ../images/val\ntest:",
        "val: [images/val]",
        "val: val.txt",
        "val: images/val\ndownload: raise SystemExit",
    ],
)
def test_paths_resolve_from_the_yamls_folder(where, tmp_path, monkeypatch):
    data, _ = yolo(tmp_path / "set", yaml=f"{where}\nnames: [cat]")
    write(tmp_path / "set/val.txt", "./images/val/a.jpg\n")
    write_image(tmp_path / "working/images/val/decoy.jpg")
    monkeypatch.chdir(tmp_path / "working")
    assert labels_of(data) == [CAT]
    assert read_dataset(data).notes == ["Images from set/images/val."]


def test_roboflows_path_is_not_taken_for_a_neighbouring_dataset(tmp_path):
    data, _ = yolo(
        tmp_path / "set", yaml="val: ../images/val\nnames: [cat]\nroboflow: {version: 1}"
    )
    yolo(tmp_path, rows="0 .5 .5 .1 .1")
    assert labels_of(data) == [CAT]


def test_a_wrong_path_lists_what_was_tried(tmp_path):
    with pytest.raises(InputError, match=r"cannot find the val images 'pics/v'; tried .*pics/v"):
        read_dataset(yolo(tmp_path, yaml="val: pics/v\nnames: [cat]")[0])


def test_namesakes_in_two_folders_stay_apart(tmp_path):
    data, _ = yolo(tmp_path, yaml="val: [images/val, images/more]\nnames: [cat]")
    write_image(tmp_path / "images/more/a.jpg")
    assert [(s.name, plain(s)) for s in read_dataset(data).samples] == [
        ("more/a.jpg", []),
        ("val/a.jpg", [CAT]),
    ]


@pytest.mark.parametrize(
    ("names", "classes"),
    [
        ("[no, on, 1, 010]", ["no", "on", "1", "010"]),
        ("{'1': dog, '0': cat}", ["cat", "dog"]),
        ("\n  5: dog\n  0: cat", ["cat", "dog"]),
    ],
)
def test_names_are_kept_as_written(names, classes, tmp_path):
    dataset = read_dataset(yolo(tmp_path, yaml=f"val: images/val\nnames: {names}")[0])
    assert (dataset.classes, dataset.samples[0].labels[0].name) == (classes, classes[0])


def test_alias_expansion_is_refused(tmp_path):
    bomb = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    with pytest.raises(InputError, match="expands to more than"):
        read_dataset(yolo(tmp_path, yaml=bomb)[0])


def test_a_labelimg_folder(tmp_path):
    write_image(tmp_path / "a.jpg")
    write(tmp_path / "a.txt", YOLO_ROW)
    write(tmp_path / "classes.txt", "cat\n")
    assert labels_of(tmp_path) == [CAT]


def test_a_label_file_without_its_image_is_noted(tmp_path):
    data, _ = yolo(tmp_path)
    write(tmp_path / "labels/val/lost.txt", YOLO_ROW)
    assert "no image in this split: 1, such as" in read_dataset(data).notes[0]


def test_another_set_is_never_read_in_place_of_the_named_one(tmp_path):
    data, _ = yolo(tmp_path)
    write_image(tmp_path / "images/train/b.jpg")
    assert len(read_dataset(data, images=tmp_path / "images").samples) == 1
    with pytest.raises(InputError, match="cannot find the val images"):
        read_dataset(yolo(tmp_path, yaml="val: night/images/val\nnames: [cat]")[0])


def test_darknets_data_file_names_the_splits(tmp_path):
    darknet(tmp_path)
    assert "only split, train" in read_dataset(tmp_path).notes[0]
    write(tmp_path / "2007_test.txt", "data/obj_train_data/a.jpg")
    settings = write(tmp_path / "obj.data", "train = data/train.txt\nvalid = data/2007_test.txt")
    assert read_dataset(settings).split == "valid"


def test_an_image_that_cannot_be_decoded_does_not_vanish(tmp_path):
    write(tmp_path / "images/val/b.HEIC", b"\0\0\0\x18ftypheic" + bytes(20))
    with pytest.raises(InputError, match=r"b\.HEIC: not a readable image: HEIC .* JPEG"):
        read_dataset(yolo(tmp_path)[0])


def test_identical_rows_are_one_object(tmp_path):
    dataset = read_dataset(yolo(tmp_path, YOLO_ROW * 2 + "0.0 .20 .5 .2 .6\n1 .2 .5 .2 .6")[0])
    assert plain(dataset.samples[0]) == [CAT, CAT._replace(name="dog")]
    assert "Repeated rows dropped: 2." in dataset.notes


TRIANGLE = "0 .1 .2 .3 .2 .2 .8"


@pytest.mark.parametrize(
    ("rows", "box", "attributes"),
    [
        ("0 .2 .5 .2 .6 7", CAT.box, {"track_id": 7, "track": 7}),
        ("0 .2 .5 .2 .6 1\n0 .5 .5 .1 .1 .4", CAT.box, {"score": 1}),
        (
            "0 .2 .5 .2 .6 .9 1\n0 .5 .5 .1 .1 .8 2",
            CAT.box,
            {"score": 0.9, "track_id": 1, "track": 1},
        ),
        ("0 .2 .5 .2 .6 5 .9", CAT.box, {"score": 0.9, "track_id": 5, "track": 5}),
        ("0 .2 .5 .2 .6 .9 -1", CAT.box, {"score": 0.9}),
        (f"{TRIANGLE}\n0 .5 .5 .1 .1 .8 2", CAT.box, {}),
        (f"0 .2 .5 .2 .6 .9 1\n{TRIANGLE}", (20, 25, 90, 50), {}),
        ("0 .2 .5 .2 .6 .9 1\n0 .1 .1 .2 .1 .2 .2 .1 .2", (20, 25, 90, 50), {}),
        ("0 .9 .9 .8 .8 .9 1", (80, 40, 90, 50), {}),  # As a box, it would leave the image.
    ],
)
def test_six_and_seven_values(rows, box, attributes, tmp_path):
    label = read_dataset(yolo(tmp_path, rows)[0]).samples[0].labels[0]
    assert (label.box, label.attributes) == (box, attributes)


def test_seven_values_are_decided_from_the_whole_set(tmp_path):
    data, _ = yolo(tmp_path, "0 .2 .5 .2 .6 .9 1")
    with pytest.raises(InputError, match=r"a\.txt: cannot tell .* triangle"):
        read_dataset(data)
    write_image(tmp_path / "images/val/b.jpg")
    write(tmp_path / "labels/val/b.txt", "0 .2 .5 .2 .6 .9 2")
    assert labels_of(data) == [CAT, CAT]


def test_metadata_gives_tracks_their_clips(cli, tmp_path):
    data, _ = yolo(tmp_path, "0 .2 .5 .2 .6 7")
    assert "frames count as independent" in cli("data", data, "--json").out
    sheet = write(tmp_path / "clips.csv", "file_name,clip,site\na.jpg,yard,north")
    read = json.loads(cli("data", data, "--metadata", sheet, "--json").out)
    assert (read["clips"], read["attributes"]["track"]["values"]) == ({"yard": 1}, "'yard/7'")
    assert "frames count as independent" not in str(read["notes"])
    assert re.search(r"site +1 +'north'", cli("data", data, "--metadata", sheet).out)
