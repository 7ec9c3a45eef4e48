import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageFile

from certify import InputError
from certify.data.formats import read_dataset
from tests.support import labelled
from tests.support.labelled import CAT, FORMATS, labels_of, plain, write, write_image
from tests.support.shared import shared


def the_image(root):
    (image,) = [path for path in root.rglob("*") if path.suffix.lower() in (".jpg", ".png")]
    return image


@pytest.mark.parametrize(
    ("path", "split", "images", "objects", "ignored"),
    [
        ("coco", "tune", 100, 808, 8),
        ("coco/annotations/instances_test.json", None, 106, 957, 13),
        ("voc", "train", 1200, 2986, None),
        ("voc", None, 200, 483, None),
        ("voc", "test", 300, 716, None),
        ("exports/cvat-coco", None, 15, 36, 0),
        ("exports/cvat-xml", None, 15, 36, 0),
        ("exports/cvat-yolo", None, 15, 36, 0),
        ("exports/voc2012", None, 12, 27, 4),
        ("exports/roboflow-yolo", None, 5, 5, 0),
        ("exports/roboflow-coco", "val", 5, 31, 0),
        ("coco-train", None, 426, 3819, 0),
        ("mot", None, 120, 1031, 671),
        ("bdd", None, 200, 3644, 0),
        ("exports/kitti", None, 3, 6, 4),
    ],
)
def test_real_datasets(path, split, images, objects, ignored, cli):
    outcome = cli("data", shared(f"data/{path}"), "--json", *(["--split", split] if split else []))
    read = json.loads(outcome.out)
    assert (read["images"], read["objects"], sum(read["classes"].values())) == (
        images,
        objects,
        objects,
    )
    assert ignored in (None, read["ignored"])


def test_the_shared_exports(cli, monkeypatch):
    cases = sorted(shared("inputs").glob("*/expected.json"))
    assert len(cases) >= 16
    for case in cases:
        expected = json.loads(case.read_text())
        monkeypatch.chdir(case.parent)
        outcome = cli("data", expected.pop("path"), *expected.pop("args"), "--json")
        assert outcome.code == 0, outcome.err
        assert expected.items() <= json.loads(outcome.out).items(), case.parent.name


def test_roboflows_three_splits():
    splits = [
        read_dataset(shared("data/exports/roboflow-yolo/data.yaml"), s)
        for s in ("train", "valid", "test")
    ]
    assert [len(split.samples) for split in splits] == [10, 5, 5]
    assert sum(split.count().total() for split in splits) == 38


def test_the_three_cvat_exports_agree():
    first, *others = (
        [
            (s.name, *label)
            for s in read_dataset(shared(f"data/exports/cvat-{kind}")).samples
            for label in sorted(plain(s))
        ]
        for kind in ("coco", "xml", "yolo")
    )
    assert others == [first, first]


@pytest.mark.parametrize("make", FORMATS)
@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "  \n") + "\n\n",
        lambda text: text.rstrip("\n"),
        lambda text: text.replace("\n", "\r"),
    ],
)
def test_files_as_editors_save_them(make, resave, tmp_path):
    data, files = make(tmp_path / "my data [1]")
    for file in files:
        write(file, resave(file.read_text()))
    for folder in [path for path in tmp_path.rglob("*") if path.is_dir()]:
        for litter in (".DS_Store", "._a.jpg", "._a.txt", "._a.xml"):
            write(folder / litter, b"\0\5\x16\7")
    before = sorted(tmp_path.rglob("*"))
    assert labels_of(data) == labels_of(tmp_path / "my data [1]") == [CAT]
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize("make", FORMATS)
def test_images_kept_elsewhere(make, tmp_path, monkeypatch):
    data, _ = make(tmp_path / "data")
    image = the_image(tmp_path)
    write_image(tmp_path / "elsewhere" / image.name)
    image.unlink()
    with pytest.raises(InputError):
        read_dataset(data)
    monkeypatch.setattr(ImageFile.ImageFile, "load", lambda _: pytest.fail("pixels were decoded"))
    assert labels_of(data, images=tmp_path / "elsewhere") == [CAT]


@pytest.mark.parametrize("make", FORMATS)
def test_any_mutation_gives_a_result_or_a_message(make, tmp_path):
    data, files = make(tmp_path)
    originals = [file.read_bytes() for file in files]
    words = rb'nan 1e999 1e308 -1 null true [] [[1]] {} "" "\ud800" ../ / *a'.split()
    junk = st.sampled_from([*words, b"", b"\0", b"\xff", b"\n", b"9" * 5000])

    @settings(max_examples=250)
    @given(
        st.integers(0, len(files) - 1),
        st.lists(
            st.tuples(st.integers(0, 999), junk | st.binary(max_size=3)), min_size=1, max_size=2
        ),
    )
    def mutate(which, edits):
        tokens = re.findall(rb'"[^"]*"|[\w./-]+|.', originals[which], re.DOTALL)
        for place, replacement in edits:
            tokens[place % len(tokens)] = replacement
        write(files[which], b"".join(tokens))
        try:
            boxes = np.array([label.box for label in labels_of(data)])
        except InputError as error:
            assert str(tmp_path) in str(error)
        else:
            assert ((boxes >= 0) & (boxes <= [100, 50, 100, 50])).all()
        write(files[which], originals[which])

    mutate()


@pytest.mark.parametrize("make", labelled.PAIRED)
@pytest.mark.parametrize("misnamed", ["b.jpg", "b (1)", "night/b"])
def test_a_misnamed_label_file_is_an_error(make, misnamed, tmp_path):
    data, (labels, *_) = make(tmp_path)
    image = the_image(tmp_path)
    write_image(image.with_stem("b"))
    for listing, line in (
        ("train.txt", "data/obj_train_data/b.jpg"),
        ("ImageSets/Main/val.txt", "b"),
    ):
        if (tmp_path / listing).exists():
            write(tmp_path / listing, (tmp_path / listing).read_text() + line)
    write(labels.parent / "README.txt", "Labels of the yard.")
    assert [sample.labels_missing for sample in read_dataset(data).samples] == [False, True]
    write(labels.parent / f"{misnamed}{labels.suffix}", labels.read_bytes())
    with pytest.raises(InputError, match=rf"matches no image, while b\{image.suffix} has no label"):
        read_dataset(data)


def test_splits(tmp_path):
    labelled.voc(tmp_path)
    sets = tmp_path / "ImageSets/Main"
    write(sets / "train.txt", "a\n")
    write(sets / "cat_val.txt", "a  1\n")
    dataset = read_dataset(tmp_path)
    assert dataset.split == "val"
    assert "validation split, val, of train, val;" in dataset.notes[0]
    with pytest.raises(InputError, match="no split 'tset'; choose one of train, val"):
        read_dataset(tmp_path, "tset")
    (sets / "val.txt").rename(sets / "test.txt")
    with pytest.raises(InputError, match="no single validation split"):
        read_dataset(tmp_path)


def test_an_unknown_folder_or_a_missing_path(tmp_path):
    with pytest.raises(InputError, match="not a known dataset"):
        read_dataset(tmp_path)
    with pytest.raises(InputError, match=r"nope\.json: no such file"):
        read_dataset(tmp_path / "nope.json")


def test_labels_are_drawn_outside_the_dataset_only(cli, tmp_path):
    data, _ = labelled.voc(tmp_path / "data")
    assert cli("data", data, "--draw", data / "drawn").code == 2
    assert cli("data", data, "--draw", tmp_path / "drawn").code == 0
    drawn = Image.open(tmp_path / "drawn/a.jpg")
    assert sum(drawn.getpixel((10, 30))) > 300 > 60 > sum(drawn.getpixel((80, 30)))
