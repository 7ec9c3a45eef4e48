import shutil

import pytest
from PIL import Image

import certify
from certify.errors import InputError
from certify.files import file_hash
from tests.support.labelled import write
from tests.support.scenes import FACTORY, Blocks, edit_json
from tests.support.yolo_scenes import yolo_scenes

POLICY = {"min_certified": {"far": 0}, "allow_limit": True}


@pytest.fixture
def data(tmp_path):
    return yolo_scenes(tmp_path / "data", splits=("val", "test"))


def test_moved_files_still_match(cli, data, tmp_path):
    certify.run(FACTORY, data, out=tmp_path / "run")
    moved = data.parent.rename(tmp_path / "moved")
    factory = shutil.copy(FACTORY.rpartition(":")[0], tmp_path / "scenes.py")
    policy = write(tmp_path / "policy.yaml", "min_precision: 0")
    command = "gate", tmp_path / "run", "--policy", policy, "--model", f"{factory}:Blocks"
    assert "give --data too" in cli(*command).err
    outcome = cli(*command, "--data", moved)
    assert (outcome.code, outcome.out.count("The run is of the given")) == (0, 2), outcome.err


def repaint(folder):
    Image.new("RGB", (160, 120)).save(folder / "images/val/scene02.png")


def add_image(folder):
    shutil.copy(folder / "images/val/scene00.png", folder / "images/val/z.png")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (repaint, "the image scene02.png differs"),
        (add_image, "it has 5 images"),
        (lambda d: write(d / "labels/val/scene01.txt", "0 .5 .5 .1 .1"), "the labels differ"),
        (lambda d: (d / "labels/val/scene01.txt").unlink(), "scene01.png is missing"),
        (lambda d: write(d / "data.yaml", "val: images/val\nnames: [a, b, c]"), "labels differ"),
    ],
)
def test_changed_data_is_refused(change, cause, data, tmp_path):
    certify.run(FACTORY, data, limit=3, out=tmp_path / "run")
    assert certify.gate(tmp_path / "run", POLICY, data=data)
    change(data.parent)
    with pytest.raises(InputError, match=cause):
        certify.gate(tmp_path / "run", POLICY, data=data)


def test_the_split_is_the_runs_unless_one_is_required(data, tmp_path):
    certify.run(FACTORY, data, split="test", out=tmp_path / "run")
    assert "split test" in certify.gate(tmp_path / "run", POLICY, data=data).notes[0]
    with pytest.raises(InputError, match="not of this data"):
        certify.gate(tmp_path / "run", POLICY, data=data, split="val")


def test_an_image_folder_is_remembered_only_for_the_same_labels(scenes, tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    labels = scenes.rename(tmp_path / "a/b/labels.json")
    certify.run(FACTORY, labels, images=scenes.parent, out=tmp_path / "run")
    assert certify.gate(tmp_path / "run", POLICY, data=labels)
    copy = shutil.copy(labels, labels.with_name("copy.json"))
    with pytest.raises(InputError):
        certify.gate(tmp_path / "run", POLICY, data=copy)
    assert certify.gate(tmp_path / "run", POLICY, data=copy, images=scenes.parent)
    edit_json(labels, lambda document: document["annotations"].pop())
    with pytest.raises(InputError, match="labels differ"):
        certify.gate(tmp_path / "run", POLICY, data=labels)


def test_a_factory_is_compared_by_source_files_and_boxes(scenes, tmp_path, monkeypatch):
    source = (
        "import os\nfrom tests.support.scenes import Blocks\n"
        f"def make(): return Blocks(confidence=float(open({str(tmp_path / 'w.txt')!r}).read())"
        " - float(os.environ['UNSEEN']))\n"
    )
    model = f"{write(tmp_path / 'mine.py', source)}:make"
    write(tmp_path / "w.txt", "0.9")
    monkeypatch.setenv("UNSEEN", "0")
    certify.run(model, scenes, out=tmp_path / "run")
    assert certify.gate(tmp_path / "run", POLICY, model=model)
    for change, cause in (
        (lambda: monkeypatch.setenv("UNSEEN", "0.1"), "other boxes"),
        (lambda: write(tmp_path / "w.txt", "0.8"), "a file that the factory reads"),
        (lambda: write(tmp_path / "mine.py", source + "\n"), "source differ"),
    ):
        change()
        with pytest.raises(InputError, match=cause):
            certify.gate(tmp_path / "run", POLICY, model=model)


def test_a_python_object_is_compared_by_its_boxes(scenes, tmp_path):
    certify.run(Blocks(), scenes, out=tmp_path / "run")
    assert certify.gate(tmp_path / "run", POLICY, model=Blocks())
    with pytest.raises(InputError, match="other boxes"):
        certify.gate(tmp_path / "run", POLICY, model=Blocks(confidence=0.8))


def test_a_checkpoint_is_compared_without_loading_it(finished, tmp_path):
    weights = write(tmp_path / "best.pt", "not a network")
    (finished / "evidence.sqlite").unlink()
    edit_json(finished / "report.json", lambda r: r["provenance"].update(weights_fully_hashed=True))
    policy = POLICY | {"allow_unverified": True}
    with pytest.raises(InputError, match="the weights differ"):
        certify.gate(finished, policy, model=weights)
    edit_json(
        finished / "report.json",
        lambda report: report["provenance"]["hashes"].update(weights=file_hash(weights)),
    )
    assert certify.gate(finished, policy, model=weights)
