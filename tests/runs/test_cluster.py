import os
import secrets
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

import certify
from certify.evaluation.model import read_report
from certify.runs.cluster.model_bundle import ModelBundle
from detectors.protocol import LoadOptions
from tests.support import scenes as blocks
from tests.support.labelled import write
from tests.support.networks import untrained_rescorer
from tests.support.scenes import make_scenes
from tests.support.shared import ROOT, shared

TOKEN = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
# It needs a neighbour module, a file beside it and one in the working folder.
FACTORY = """
import os, pathlib, time
from blocks import Blocks

class Watched(Blocks):
    def __call__(self, images):
        if images[0].shape == (120, 160, 3) and "NODE" in os.environ:
            note("image")
            time.sleep(0.3)
            lines = pathlib.Path(LOG).read_text().splitlines()
            if DIES and len(lines) > 5 and not any("died" in line for line in lines):
                note("died")
                os.kill(os.getpid(), 9)
        return super().__call__(images)

def note(event):
    with open(LOG, "a") as log:
        print(event, os.environ["NODE"], os.getpid(), __file__, file=log)

def make():
    if "NODE" in os.environ:
        note("loaded")
    Watched.__qualname__ = RUNTIME
    names = pathlib.Path(__file__).with_name("names.txt").read_text().split()
    return Watched(names, float(pathlib.Path("confidence.txt").read_text()) - DRIFT)
"""


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, "-m", "tests.support.two_nodes"]
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=os.environ | TOKEN,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as nodes:
        yield nodes.stdout.readline().strip()


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_scenes(tmp_path / "data", count=16)
    write(tmp_path / "confidence.txt", "0.9")
    write(tmp_path / "model/names.txt", "red green blue")
    shutil.copy(blocks.__file__, "model/blocks.py")

    def factory(dies=False, runtime="'same'", drift=0):
        values = f"{str(tmp_path / 'log')!r}, {dies}, {runtime}, {drift}"
        settings = f"import os\nLOG, DIES, RUNTIME, DRIFT = {values}"
        write(tmp_path / "model/mine.py", settings + FACTORY)
        return "model/mine.py:make"

    return factory


def on_cluster(model, data, address, *options):
    """In a process of its own, since joining Ray takes over its signals."""
    command = [
        sys.executable,
        "-m",
        "certify",
        "run",
        model,
        data,
        "--ray",
        address,
        "--out",
        "spread",
        *options,
    ]
    loopback = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"} if address != "local" else {}
    return subprocess.run(
        command, capture_output=True, text=True, timeout=200, env=os.environ | TOKEN | loopback
    )


def test_two_nodes_give_one_processs_verdicts_though_a_worker_is_killed(address, project, tmp_path):
    model = project(dies=True)
    done = on_cluster(model, "data/labels.json", address)
    assert done.returncode == 0, done.stderr
    spread, single = (
        read_report(Path("spread")),
        certify.run(model, "data/labels.json", out="single"),
    )
    assert spread.objects == single.objects and spread.certified.far.certified
    assert spread.provenance.hashes == single.provenance.hashes
    events = [line.split() for line in Path("log").read_text().splitlines()]
    assert {node for event, node, *_ in events if event == "image"} == {"first", "second"}
    assert "died" in {event for event, *_ in events}
    assert set(Counter(pid for event, _, pid, _ in events if event == "loaded").values()) == {1}
    assert not any(Path(file).is_relative_to(tmp_path) for *_, file in events)


@pytest.mark.parametrize(
    ("difference", "cause"),
    [
        (
            {"runtime": "os.environ.get('NODE') == 'second' and 'other' or 'same'"},
            "the runtime python",
        ),
        ({"drift": "0.1 * (os.environ.get('NODE') == 'second')"}, "gives other boxes"),
    ],
)
def test_a_worker_that_differs_is_refused(address, project, cli, difference, cause):
    done = on_cluster(project(**difference), "data/labels.json", address)
    assert done.returncode == 2 and "is refused" in done.stderr and cause in done.stderr
    assert cli("gate", "spread", "--policy", ROOT / "configs/policy.yaml").code == 2


def test_a_hidden_file_stays_here_and_a_model_that_needs_it_is_refused(address, project, tmp_path):
    write(tmp_path / ".calibration", "0.5")
    model = project(drift="os.path.exists('.calibration') and float(open('.calibration').read())")
    done = on_cluster(model, "data/labels.json", address)
    assert done.returncode == 2 and "factory's files" in done.stderr


def test_a_workers_error_is_one_message(address, project):
    path = Path("data/scene01.png")
    path.write_bytes(path.read_bytes()[:5000])
    done = on_cluster(project(), "data/labels.json", address)
    assert done.returncode == 2 and "scene01.png" in done.stderr and done.stderr.count("\n") == 1


def test_a_local_cluster_runs_yolo_and_a_rescorer(tmp_path, monkeypatch, yolov8n):
    monkeypatch.chdir(tmp_path)
    data = shared("data/coco/annotations/instances_tune.json")
    rescorer = untrained_rescorer(tmp_path / "r.safetensors", ["person"])
    options = "--limit", "2", "--device", "cpu", "--rescorer", str(rescorer)
    done = on_cluster(yolov8n.source, data, "local", *options)
    assert done.returncode == 0, done.stderr
    spread = read_report(Path("spread"))
    single = certify.run(yolov8n, data, limit=2, rescorer=rescorer, out="single")
    assert spread.objects == single.objects and spread.provenance.rescorer
    assert spread.certified == single.certified and spread.certified.far.certified
    assert spread.provenance.model == "yolov8n.pt"


@pytest.mark.parametrize(
    ("spec", "sent"),
    [
        ("yolov8n", {"yolov8n.pt"}),
        ("m.onnx", {"m.onnx", "m.onnx.data"}),
        ("torchvision:ssd300_vgg16@m.pt", {"m.pt", "m.names"}),
        ("torchvision:ssd300_vgg16", set()),
        ("hf:yolov8n", {"config.json", "preprocessor_config.json", "model.safetensors"}),
        ("hf:someone/detr", set()),
    ],
)
def test_a_models_own_files_travel_and_no_others(spec, sent, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("yolov8n.pt", "m.onnx", "m.onnx.data", "m.pt"):
        write(tmp_path / name, "x")
    if spec.startswith("torchvision"):
        write(tmp_path / "m.names", "x")
    for name in (
        "config.json",
        "preprocessor_config.json",
        "model.safetensors",
        ".env",
        "optimizer.pt",
    ):
        write(tmp_path / "yolov8n" / name, "x")
    bundle = ModelBundle.pack(spec, None, None, None, LoadOptions())
    assert {path.name for path in bundle.contents} == sent


@pytest.mark.parametrize(("given", "cause"), [("127.0.0.1:1", "refused"), ("head", "HOST:PORT")])
def test_a_wrong_address_is_refused_at_once(cli, project, given, cause):
    outcome = cli("run", project(), "data/labels.json", "--ray", given)
    assert outcome.code == 2 and cause in outcome.err
