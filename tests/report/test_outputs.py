import csv
import json
from importlib.resources import files

import jsonschema
import numpy as np
import pytest
from markdown_it import MarkdownIt

import certify
from certify.evaluation.failures import count_failures, find_causes
from certify.evaluation.model import Report, read_report
from certify.proof.certificate import verdicts
from certify.proof.cover import Cover
from tests.support.browser import browser_page
from tests.support.scenes import Blocks, make_scenes

HOSTILE = ["<img src=x onerror=alert(1)>", "=1+1", "[bold]a|b[/bold] *c*\x1b[2J"]
SHOWN = [*HOSTILE[:2], "[bold]a|b[/bold] *c*\\x1b[2J"]
PREFIX = '"><script>alert(1)<script>{{7}}'


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile")
    certify.run(
        Blocks(HOSTILE),
        make_scenes(folder / "data", names=HOSTILE, prefix=PREFIX),
        out=folder / "run",
    )
    return folder / "run"


@pytest.mark.parametrize("width", [1280, 360])
def test_the_page_in_a_browser(hostile, width):
    address = (hostile / "report.html").as_uri()
    trouble = []
    with browser_page(width, 800) as page:
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(happened))
        page.on(
            "request",
            lambda r: r.url == address or r.url.startswith("data:") or trouble.append(r.url),
        )
        page.goto(address)
        words = page.inner_text("body")
        assert [heading[0] for heading in page.locator("h2").all_inner_texts()] == list("123456")
        assert all(name in words for name in [*SHOWN, PREFIX])
        assert page.locator("script").count() == 2  # the table's data and code
        rows, search = page.locator("#object-rows tr"), page.locator("#object-search")
        assert rows.count() == 12 and all(name in page.inner_text("#objects") for name in SHOWN)
        search.fill("far=no 03.png")
        assert rows.count() == 1 and "small enough for the patch" in rows.inner_text()
        search.fill(read_report(hostile).objects[4].described().removeprefix(PREFIX))
        assert rows.count() == 1
        search.fill("")
        for tallest_or_shortest in ("5", "64"):
            page.get_by_role("button", name="height").click()
            assert rows.first.locator("td").nth(2).inner_text() == tallest_or_shortest
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [
            True,
            True,
        ]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.pdf().startswith(b"%PDF")
    assert trouble == []


def test_names_stay_text_in_markdown_csv_and_the_terminal(hostile, cli):
    html = MarkdownIt().enable("table").render((hostile / "report.md").read_text())
    assert "<img" not in html and "&lt;img src=x" in html and f">{SHOWN[2]}</td>" in html
    rows = list(csv.DictReader((hostile / "report.csv").read_text().splitlines()))
    assert [row["class"] for row in rows[:3]] == [SHOWN[0], "'=1+1", SHOWN[2]]
    assert [row["far"] for row in rows] == ["true", "true", "false"] * 4
    printed = cli("data", hostile.parent / "data/labels.json").out
    assert all(name in printed for name in SHOWN)


def test_pictures_stay_out_once_they_are_refused(cli, finished):
    def has_pictures(*options):
        assert cli("report", finished, *options).code == 0
        return "image/jpeg" in (finished / "report.html").read_text()

    assert [
        has_pictures(),
        has_pictures("--no-images"),
        has_pictures(),
        has_pictures("--with-images"),
    ] == [True, False, False, True]


def test_the_shipped_schema_is_current_and_fits(finished):
    schema = json.loads(files("certify.report").joinpath("report.schema.json").read_text())
    assert schema == Report.model_json_schema(mode="serialization"), "run `make schema`"
    jsonschema.validate(json.loads((finished / "report.json").read_text()), schema)


def test_plots_slices_and_failures_agree_with_the_totals(finished):
    report = read_report(finished)
    wider = certify.rederive(finished, config={"threat": {"patch": "5%"}})
    tighter = certify.rederive(finished, config={"threat": {"min_coverage": 0.5}})
    for at in ("far", "close", "over", "anywhere"):
        rate, causes = report.certified[at], report.failures[at]
        assert (
            next(p for p in report.by_patch if p.share == 0.05).recall[at]
            == wider.certified[at].recall
        )
        assert report.by_coverage[5].recall[at] == tighter.certified[at].recall
        for slices in (report.by_class, report.by_size):
            assert sum(rates[at].certified for rates in slices.values()) == rate.certified
        assert (
            causes.missed_clean + causes.covered_by_patch + causes.no_witness + causes.some_sides
            == rate.total - rate.certified
        )
    # Blue blocks are too faint for any view, and smaller than the patch.
    assert (report.failures.far.no_witness, report.failures.over.covered_by_patch) == (6, 6)
    assert (
        certify.rederive(
            finished, config={"defense": {"base_threshold": 0.5}}
        ).failures.far.missed_clean
        == 6
    )


def test_a_missing_side_is_named():
    # Witnesses hide x < 30 and x >= 62, but no view cut across y has one.
    lines, box = np.array([[30, 0, 62, 100]] * 2), np.array([[40.0, 0, 60, 99], [40, 0, 60, 60]])
    given = (lines, box, np.full((2, 2), 100), np.full((2, 2), 5))
    cover = Cover(box, given[2], lines, None)
    failures = count_failures(find_causes(cover, verdicts(*given), np.ones(2, bool), given[3]))
    assert failures.far.sides == {"left": 0, "top": 0, "right": 0, "bottom": 1}
    assert failures.close.sides == {"left": 2, "top": 0, "right": 2, "bottom": 1}
