"""How a report shows itself in a notebook and in a terminal."""

from html.parser import HTMLParser

import certify
from tests.support.scenes import Blocks, make_scenes

HOSTILE = ['<img src=x onerror="alert(1)">', "</table><script>alert(1)</script>", "$x$ & \x1b[31m"]


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


def test_the_summary_has_the_claim_its_limits_and_the_figures(finished):
    report = certify.rederive(finished, with_images=True)
    page, far = Parsed(report._repr_html_()), report.certified.far
    for line in (report.claim.statement, *report.claim.conditions, *report.claim.not_claimed):
        assert line in page.text
    assert f"far{far.recall:.1%}{far.certified}/{far.total}" in page.text
    assert page.tags.isdisjoint({"img", "svg", "image", "script", "style"})


def test_users_text_stays_text(tmp_path):
    data = make_scenes(tmp_path, count=1, names=HOSTILE)
    data = data.rename(data.with_name("<svg onload=alert(1)>\x1b.json"))
    report = certify.run(Blocks(HOSTILE), data, out=tmp_path / "run")
    page = Parsed(report._repr_html_())
    assert page.tags.isdisjoint({"img", "svg", "script"})
    assert all(name in page.text for name in (*HOSTILE[:2], "<svg onload=alert(1)>"))
    assert "\x1b" not in page.text + repr(report)


def test_a_report_prints_as_one_short_line(finished):
    report = certify.rederive(finished)
    far = report.certified.far
    assert f"far={far.certified}/{far.total}," in repr(report) == str(report)
    assert len(repr(report)) < 200
