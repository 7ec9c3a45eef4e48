"""SHA256SUMS, and the docs on signing it."""

import hashlib
import re
import shutil
import subprocess

import pytest

import certify
from tests.support.scenes import FACTORY
from tests.support.shared import ROOT


def assert_complete_and_right(folder):
    lines = (folder / "SHA256SUMS").read_text().splitlines()
    files = (path for path in folder.rglob("[!.]*") if path.is_file() and path.stem != "SHA256SUMS")
    assert sorted(lines) == sorted(
        f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.relative_to(folder).as_posix()}"
        for path in files
    )


@pytest.fixture
def policy(tmp_path):
    (tmp_path / "policy.yaml").write_text("min_certified: {far: 10%}")
    return tmp_path / "policy.yaml"


def test_it_covers_every_output_after_each_command(finished, policy, scenes, cli, tmp_path):
    gate = "gate", finished, "--policy", policy, "--junit"
    tuning = "--max-precision-loss", 5, "--lines", 3, "--out", tmp_path / "tuned.yaml"
    assert_complete_and_right(finished)
    for code, *command in (
        (0, *gate, finished / "gate ü.xml"),
        (0, "report", finished, "--patch", "2%", "--no-images"),
        (0, "attack", finished, "--patch-image", scenes.parent / "scene01.png", "--limit", 1),
        (0, "verify", finished, "--rerun", "all"),
        (0, *gate, tmp_path / "outside.xml"),
        (2, *gate, finished / "gate ü.xml", "--baseline", tmp_path / "nothing"),
        (0, "tune", FACTORY, scenes, "--evidence", finished, *tuning),
        (0, "run", FACTORY, scenes, "--out", finished),
    ):
        assert cli(*command).code == code, command
        assert_complete_and_right(finished)


def test_the_gate_lists_a_record_from_another_machine(finished, policy, cli, tmp_path):
    shutil.copy(certify.verify(finished, rerun="all", out=tmp_path / "board.json").record, finished)
    assert cli("gate", finished, "--policy", policy, "--rerun", finished / "board.json").code == 0
    assert_complete_and_right(finished)


def test_the_gate_does_not_hide_damage(finished, policy, cli):
    before = (finished / "SHA256SUMS").read_text().splitlines()
    (finished / "report.md").write_text("edited")
    assert cli("gate", finished, "--policy", policy).code == 0
    assert set(before) < set((finished / "SHA256SUMS").read_text().splitlines())


def test_a_users_own_list_is_kept(finished, policy, cli):
    (finished / "SHA256SUMS").write_text(own := f"{'0' * 64}  best.pt\n")
    assert cli("gate", finished, "--policy", policy).code == 0
    assert "would overwrite" in cli("report", finished).err
    assert (finished / "SHA256SUMS").read_text() == own


@pytest.mark.skipif(not shutil.which("ssh-keygen"), reason="ssh-keygen is not installed")
def test_the_docs_on_signing(finished, policy, cli, tmp_path):
    def succeeds(script):
        shell = ["bash", "-e", "-c", script]
        return not subprocess.run(shell, cwd=tmp_path, stdin=subprocess.DEVNULL).returncode

    page = (ROOT / "docs/deploying.md").read_text().split("## Handing a run over")[1]
    sign, trust, check = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
    run = finished.rename(tmp_path / "run")
    assert cli("gate", run, "--policy", policy, "--junit", run / "a\\b.xml").code == 0
    assert succeeds("ssh-keygen -q -t ed25519 -N '' -f release_key")
    assert succeeds(sign) and succeeds(trust) and succeeds(check)
    (run / "report.csv").write_text("")
    assert not succeeds(check)
    assert cli("report", run, "--patch", "2%").code == 0
    assert not succeeds(check)
    assert succeeds(sign) and succeeds(check)
