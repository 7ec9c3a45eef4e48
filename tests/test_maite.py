"""MAITE models and datasets, in and out. The protocols are checked by the `maite` package."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from maite.protocols import generic, object_detection
from maite.spotcheck import spotcheck_component
from maite.tasks import predict

import certify
from certify import DefendedDetector, DefendedMaiteModel, InputError, ModelError
from detectors import load
from detectors.maite_images import from_maite, to_maite
from tests.support import maite
from tests.support.labelled import write
from tests.support.maite import MaiteBlocks, MaiteScenes, Target
from tests.support.scenes import FACTORY, Blocks

FEW = {"defense": {"lines": 4}}


def verdicts(report):
    return [(o.name, o.box, o.far, o.close, o.over, o.largest_patch) for o in report.objects]


@pytest.fixture
def run(tmp_path):
    def call(model, data, **options):
        return certify.run(model, data, **{"config": FEW, "out": tmp_path / "run"} | options)

    return call


def test_the_test_components_follow_the_protocols(scenes):
    data = spotcheck_component(object_detection.Dataset)(MaiteScenes(scenes))
    model = spotcheck_component(object_detection.Model)(MaiteBlocks())
    assert len(model([data[0][0]])[0].boxes) == 3


@pytest.mark.parametrize(
    ("convert", "white", "pixel_format"),
    [
        (lambda image: image, 255, "uint8"),
        (lambda image: torch.tensor(image) / 255, 1, "float_0_1"),
        (lambda image: image.astype(np.float32), 255, "float_0_255"),
    ],
)
def test_maite_components_give_the_verdicts_of_files(run, scenes, convert, white, pixel_format):
    expected, model = run(FACTORY, scenes), MaiteBlocks(white)
    report = run(model, MaiteScenes(scenes, convert))
    assert verdicts(report) == verdicts(expected) and report.certified.far.certified
    assert (report.data.format, report.data.source) == ("MAITE", "scenes")
    assert report.config.detector.pixel_format == pixel_format
    assert report.provenance.model == "a MaiteBlocks object"
    assert not report.provenance.weights_fully_hashed
    # One view per call, cut but not resized.
    assert {len(batch) for batch in model.batches} == {1}
    shapes, types = zip(*(batch[0] for batch in model.batches), strict=True)
    assert {(3, 120, 160), (3, 120, 32), (3, 24, 160)} <= set(shapes)
    assert set(types) == {np.dtype("uint8" if pixel_format == "uint8" else "float32")}


def test_the_other_commands_work_on_a_maite_run(run, cli, scenes, tmp_path):
    model, data, folder = MaiteBlocks(), MaiteScenes(scenes), tmp_path / "run"
    report = run(model, data, with_images=False)
    assert list(folder.rglob("*.png")) == []
    assert str(tmp_path) not in (folder / "report.json").read_text()
    assert certify.verify(folder, rerun=3, model=model)
    assert certify.attack(folder, limit=1, model=model, patch_image=scenes.with_name("scene00.png"))
    assert cli("explain", folder, report.images[0].name, "--out", tmp_path / "a.png").code == 0
    policy = {"min_certified": {"far": 0.1}}
    assert certify.gate(folder, policy, model=model, data=data)
    assert certify.gate(folder, policy, data=tmp_path / "run.data/scenes")
    tuned = certify.tune(
        model, data, max_precision_loss=5, config=FEW, out=tmp_path / "t.yaml", evidence=folder
    )
    assert tuned.config.detector.pixel_format == "float_0_1"
    data[1][0][0, 0, 0] = 1
    with pytest.raises(InputError, match="not of this data"):
        certify.gate(folder, policy, data=data)


def test_a_factory_can_return_a_maite_model(cli, scenes, tmp_path):
    command = "run", maite.FACTORY, scenes, "--limit", 1, "--out", tmp_path / "run"
    outcome = cli(*command)
    assert (outcome.code, "Set pixel_format" in outcome.err) == (2, True)
    write(tmp_path / "config.yaml", "detector: {pixel_format: float_0_1}")
    assert cli(*command, "--config", tmp_path / "config.yaml").code == 0
    assert cli("verify", tmp_path / "run", "--rerun", 2).code == 0


def test_a_change_in_any_single_view_retires_the_evidence(run, scenes):
    class Fickle(MaiteBlocks):
        blind_to = None

        def __call__(self, images):
            return super().__call__([image * (image.shape != self.blind_to) for image in images])

    model, data = Fickle(), MaiteScenes(scenes)
    first = run(model, data).provenance.hashes.evidence
    assert run(model, data).provenance.hashes.evidence == first
    model.blind_to = (3, 120, 96)  # neither the smallest view nor the largest
    again = run(model, data)
    witnesses = [witness.view for item in again.objects for witness in item.witnesses]
    assert again.provenance.hashes.evidence != first
    assert witnesses and not any(x2 - x1 == 96 for x1, _, x2, _ in witnesses)


def test_the_identity_covers_the_pytorch_weights_that_a_model_holds():
    model = MaiteBlocks()
    model.network = torch.nn.Linear(2, 2)
    before = [load(model, pixel_format="uint8").identity for _ in range(2)]
    assert before[0] == before[1] != load(model, pixel_format="float_0_1").identity
    model.network.bias.data += 1
    assert load(model, pixel_format="uint8").identity.weights != before[0].weights


def test_changed_images_are_run_again_and_unchanged_ones_are_not(run, scenes):
    data, done = MaiteScenes(scenes), []
    assert run(FACTORY, data).objects[0].far
    data[0][0][0] = 0  # the red block is gone, but the image keeps its id
    report = run(FACTORY, data, progress=lambda count, _: done.append(count))
    assert (report.objects[0].far, report.objects[3].far, done) == (False, True, [3, 4])


def test_ids_and_metadata_become_safe_names_and_attributes(run, scenes, tmp_path):
    data = MaiteScenes(scenes)
    data.metadata["id"] = "/home/someone/../sets/<b>"
    for index, key in enumerate(["../../up.jpg", "C:\\photos\\up.jpg", "", "x" * 999]):
        facts = {"hour": np.int64(index % 2), "clip": index // 2, "path": "/home/someone/a.jpg"}
        data[index][2].update(facts, id=key, width=9, mask=np.zeros(3))
    report = run(FACTORY, data, by=["hour"], limit=3)
    names = ["000000-up.jpg.png", "000001-up.jpg.png", "000002-unnamed.png"]
    assert [image.name for image in report.images] == names
    assert sorted(path.name for path in tmp_path.glob("run.data/_b_/*.png")) == names
    assert report.images[1].attributes == {"hour": 1, "image_width": 9, "video_id": 0}
    assert (report.data.available_images, report.data.clips) == (4, 2)
    assert list(report.by_attribute["hour"]) == ["0", "1"]


def test_saving_a_dataset_replaces_no_file_of_the_users(run, scenes, tmp_path):
    for name in ("000000-0.png", "labels.json"):
        write(tmp_path / "copies/scenes" / name, "mine")
        with pytest.raises(InputError, match=f"{name}: the command would overwrite"):
            run(FACTORY, MaiteScenes(scenes), images=tmp_path / "copies")
        assert (tmp_path / "copies/scenes" / name).read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x, y, z: (x.transpose(1, 2, 0), y, z), r"item 1: expected a 3 x H x W"),
        (lambda x, y, z: ((x - 0.45) / 0.22, y, z), "leave any normalisation to the model"),
        (lambda x, y, z: (x * np.nan, y, z), "expected pixels from 0 to 1"),
        (lambda x, y, z: (x, y._replace(labels=y.labels - 1), z), "label 0, which is not in"),
        (lambda x, y, z: (x, y._replace(labels=y.labels[1:]), z), r"boxes \(3, 4\) and 2 labels"),
        (lambda x, y, z: (x, y._replace(boxes=y.boxes * np.nan), z), "not a finite number"),
        (lambda x, y, z: (x, y._replace(boxes=y.boxes[:, ::-1]), z), "has a negative size"),
        (lambda x, y, z: (x, y), "item 1: not enough values"),
    ],
)
def test_a_malformed_item_is_named(run, scenes, change, message):
    data = MaiteScenes(scenes)
    data[1] = change(*data[1])
    with pytest.raises(InputError, match=message):
        run(FACTORY, data)


def test_what_maite_leaves_open_is_asked_for(run, scenes):
    model, data = MaiteBlocks(), MaiteScenes(scenes)
    with pytest.raises(ModelError, match="Set pixel_format"):
        run(model, scenes)
    with pytest.raises(ModelError, match="pixel_format: uint8, because it does not apply"):
        load(Blocks(), pixel_format="uint8")
    with pytest.raises(InputError, match="has no splits"):
        run(model, data, split="val")
    with pytest.raises(InputError, match="a list object is not a dataset"):
        run(model, list(data))
    del model.metadata["index2label"], data.metadata["index2label"]
    with pytest.raises(ModelError, match="needs `index2label`"):
        load(model, pixel_format="uint8")
    with pytest.raises(InputError, match="needs `index2label`"):
        run(FACTORY, data)


@pytest.mark.parametrize("scores", [[0.7], [[0.7]], [[0.1, 0.7, 0]], [[0.2, 0.1, 0.7, 0]]])
def test_a_box_gets_the_score_of_its_own_class(scores):
    class Fixed(MaiteBlocks):
        def __call__(self, images):
            return [Target(torch.tensor([[1, 2, 3, 4]]), torch.tensor([2]), np.array(scores))]

    detector = load(Fixed(), pixel_format="uint8")
    ((_, found, labels),) = detector([np.zeros((9, 9, 3), np.uint8)])
    assert (found.tolist(), detector.names[labels[0]]) == ([0.7], "green")


def test_conversion_is_lossless_and_each_pixel_depends_only_on_itself():
    pixels = np.arange(256 * 3).reshape(16, 16, 3).astype(np.uint8)
    for pixel_format, white in (("uint8", 1), ("float_0_1", 1), ("float_0_255", 255)):
        assert np.array_equal(from_maite(to_maite(pixels, pixel_format), white), pixels)
    dark = np.full((1, 8, 8), 0.9)
    patched = dark.copy()
    patched[:, :2] = 255
    assert np.array_equal(from_maite(dark, 255)[2:], from_maite(patched, 255)[2:])


def test_the_defended_detector_is_a_maite_model(scenes):
    defended = DefendedDetector(Blocks(), config={"defense": {"base_threshold": 0.9}})
    model, data = DefendedMaiteModel(defended), MaiteScenes(scenes)
    assert isinstance(model, generic.Model) and model.metadata["index2label"][2] == "blue"
    checked = spotcheck_component(object_detection.Model)(model)
    batches, _ = predict(model=checked, dataset=data, batch_size=3)
    results = [found for batch in batches for found in batch]
    for found, (image, _, _) in zip(results, MaiteScenes(scenes, lambda x: x), strict=True):
        expected = defended(image.transpose(1, 2, 0))
        assert np.array_equal(found.boxes, expected.boxes) and expected.recovered.any()
    bright = [data[0][0] * 255]
    assert DefendedMaiteModel(defended, float_white=255)(bright)[0].equals(model([data[0][0]])[0])
    with pytest.raises(InputError, match="image 0 of the batch: expected pixels from 0 to 1,"):
        model(bright)


def test_the_maite_package_is_optional():
    script = "import certify, sys; certify.run, certify.DefendedMaiteModel; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "detectors.maite" in modules and "maite" not in modules
