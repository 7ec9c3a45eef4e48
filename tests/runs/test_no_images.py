import certify
from certify.evidence.store import open_evidence
from tests.support.scenes import FACTORY


def test_images_stay_out_of_the_report_until_they_are_asked_for(cli, scenes, tmp_path):
    def has_images(*options):
        assert cli("run", FACTORY, scenes, "--limit", 1, "--out", tmp_path, *options).code == 0
        return "image/jpeg" in (tmp_path / "report.html").read_text()

    assert [has_images("--no-images"), has_images()] == [False, False]
    with open_evidence(tmp_path) as evidence:  # as if a run found stale boxes and was then killed
        evidence.discard(evidence.record().pipeline)
    assert [has_images(), has_images("--with-images")] == [False, True]
    certify.run(FACTORY, scenes, limit=1, out=tmp_path, pictures=False)
    assert not has_images()
