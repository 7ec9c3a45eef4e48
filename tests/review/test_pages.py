import re
import shutil

import pytest

import certify
from certify.evaluation.attack_model import read_attack
from certify.evaluation.model import read_report
from certify.review.format_1_pages import wrong_figures
from tests.support.shared import ROOT

STORED = ROOT / "tests/evidence/format1"


def edit(path, old, new):
    content = path.read_text()
    assert old in content
    path.write_text(content.replace(old, new, 1))


@pytest.fixture(params=["new", "format 1"])
def run(request, finished, tmp_path):
    return finished if request.param == "new" else shutil.copytree(STORED / "run", tmp_path / "old")


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("report.html", "66.7%", "96.7%"),
        ("report.md", "66.7%", "96.7%"),
        ("report.md", "one patch", "two patches"),
        ("report.csv", "false", "true"),
        ("report.csv", "scene00.png", "other.png"),
    ],
)
def test_an_edited_page_does_not_verify(name, old, new, run):
    assert certify.verify(run)
    edit(run / name, old, new)
    faults = certify.verify(run).faults
    assert faults and all(fault.startswith(name) for fault in faults)
    certify.rederive(run)
    assert certify.verify(run)


def test_removing_the_checksum_or_keeping_an_older_page_does_not_help(finished):
    page = finished / "report.md"
    before = page.read_text()
    page.write_text(before[: before.rindex("<!--")])
    assert not certify.verify(finished)
    certify.rederive(finished, patch="3px")
    page.write_text(before)
    assert not certify.verify(finished)


def test_what_uploads_and_checkouts_do_to_a_folder_is_no_edit(run):
    (run / ".seal").unlink()
    (run / "by-patch.svg").unlink()
    for name in ("report.html", "report.md", "report.csv"):
        (run / name).write_text((run / name).read_text(), newline="\r\n")
    assert certify.verify(run)


@pytest.mark.parametrize("name", ["run/report.html", "run/report.md", "guarded/report.md"])
def test_every_share_and_count_on_a_format_1_page_is_checked(name):
    path = STORED / name
    page, report = path.read_text(), read_report(path.parent)
    attack = read_attack(path.parent, report)
    assert list(wrong_figures(page, path.suffix, report, attack)) == []
    figures = list(re.finditer(r"\b\d+(?=\.\d%|/\d+[ <,)])", page))
    assert len(figures) > 50
    for found in figures:
        edited = f"{page[: found.start()]}{int(found[0]) + 1}{page[found.end() :]}"
        assert list(wrong_figures(edited, path.suffix, report, attack)), page[found.start() :][:80]
