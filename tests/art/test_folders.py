import json
import shutil
from collections import Counter

import pytest

from certify.art.folders import TRAINING, VALIDATION, Collection, labelled, read_collection
from certify.art.task import Task
from certify.errors import InputError
from tests.support.gallery import CLASSES, make_gallery


def test_a_split_is_found_or_given(gallery):
    assert read_collection(gallery, None, TRAINING).folder == gallery / "train"
    assert read_collection(gallery, None, VALIDATION).folder == gallery / "val"
    assert read_collection(gallery, "Train", VALIDATION).folder == gallery / "train"
    assert read_collection(gallery / "val", None, TRAINING).folder == gallery / "val"
    with pytest.raises(InputError, match="no split 'test'; it has train, val"):
        read_collection(gallery, "test", VALIDATION)


def test_training_images_are_never_taken_for_validation(tmp_path):
    with pytest.raises(InputError, match="no split 'val'"):
        read_collection(make_gallery(tmp_path, [("train", 1)]), None, VALIDATION)


def test_litter_and_a_class_called_train(tmp_path):
    folder = make_gallery(tmp_path, [("all", 2)]) / "all"
    (folder / "dots").rename(folder / "train")
    (folder / "plain").rename(folder / "cafe\u0301")
    for name in (".ipynb_checkpoints", "__MACOSX"):
        shutil.copytree(folder / "train", folder / name)
    for name in (".DS_Store", "train/._0.png", "train/Thumbs.db", "README.txt"):
        (folder / name).write_text("x")
    found = read_collection(folder, None, TRAINING).by_class
    assert {name: len(paths) for name, paths in found.items()} == {
        "caf\u00e9": 2,
        "stripes": 2,
        "train": 2,
    }


@pytest.mark.parametrize(("positive", "counts"), [(None, [4, 4, 4]), ("Dots", [6, 3, 3])])
def test_a_limit_is_even_across_the_classes(gallery, positive, counts):
    collection = Collection.read(gallery / "train")
    sample = labelled(collection, Task.of(collection, positive).labels(collection), 12)
    drawn = Counter(path.parent.name for path, _ in sample)
    assert [drawn[name] for name in CLASSES] == counts
    assert len(set(sample)) == 12


def test_a_limit_below_the_number_of_classes_favours_none(gallery):
    collection = Collection.read(gallery / "train")
    labels = Task.of(collection, None).labels(collection)
    assert {labelled(collection, labels, 1, seed)[0][1] for seed in range(20)} == {0, 1, 2}


def test_classes_match_by_name_and_not_by_place(cli, cnn_file, gallery, tmp_path):
    shutil.copytree(gallery / "val/stripes", tmp_path / "Stripes")
    result = json.loads(cli("art", "evaluate", cnn_file, tmp_path, "--json").out)
    assert (result["accuracy"], list(result["classes"])) == (1, ["stripes"])


def test_accuracy_is_balanced(cli, cnn_file, gallery, tmp_path):
    shutil.copytree(gallery / "train/stripes", tmp_path / "stripes")
    shutil.copytree(gallery / "val/dots", tmp_path / "plain")
    assert json.loads(cli("art", "evaluate", cnn_file, tmp_path, "--json").out)["accuracy"] == 0.5


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: (data / "dots").rename(data / "dot"), "'dot' is not one of the classes"),
        (lambda data: (data / "dots/0.png").rename(data / "0.png"), "in no class's folder"),
        (lambda data: (data / "dots/0.png").write_text("x"), "0.png: not a readable image"),
        (lambda data: [shutil.rmtree(data / name) for name in CLASSES], "no folders of images"),
        (shutil.rmtree, "No such file"),
    ],
)
def test_bad_data_is_named(cli, cnn_file, gallery, tmp_path, spoil, cause):
    spoil(data := shutil.copytree(gallery / "val", tmp_path / "data"))
    outcome = cli("art", "evaluate", cnn_file, data)
    assert outcome.code == 2 and cause in outcome.err
