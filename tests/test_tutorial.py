"""The tutorial, run from its first step to its last."""

import re
import shlex
import shutil

from tests.support.labelled import write
from tests.support.shared import ROOT, shared

PHOTOS = "data/exports/cvat-yolo/obj_train_data"
STEP = re.compile(r"^    certify (.*?)$|^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def test_the_tutorial_leads_from_a_model_to_a_passed_gate(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(shared("models/yolov8n.pt"), "best.pt")
    photo = shared(f"{PHOTOS}/2007_000027.jpg").read_bytes()
    for split, ending in (("val", b"\0"), ("test", b"")):  # other bytes, so not the same image
        (tmp_path / "images" / split).mkdir(parents=True)
        (tmp_path / "images" / split / "street.jpg").write_bytes(photo + ending)
        write(tmp_path / f"labels/{split}/street.txt", "0 0.538 0.452 0.36 0.5")
    (tmp_path / "street.jpg").write_bytes(photo)
    write(tmp_path / "data.yaml", "val: images/val\ntest: images/test\nnames: [person]")

    ran, program = [], {}
    for command, language, block in STEP.findall((ROOT / "docs/tutorial.md").read_text()):
        if command:
            outcome = cli(*shlex.split(command))
            assert outcome.code == 0, outcome
            ran.append(command.split()[0])
        elif language == "yaml":
            write(tmp_path / "policy.yaml", block)
        else:
            exec(block, program)
    assert ran == ["data", "tune", "run", "report", "report", "explain", "gate", "verify"]
    assert len(program["found"]) and (tmp_path / "run/gate.html").is_file()
