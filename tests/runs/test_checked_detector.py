import pytest

import certify


class Constant:
    names = ("red", "green", "blue")

    def __init__(self, box, score, label):
        self.result = [box, [0, 0, 2, 2]], [score, 1], [label, 0]

    def __call__(self, images):
        return [self.result for _ in images]


@pytest.mark.parametrize("score", [1.5, 87, -3])
def test_a_clean_score_outside_0_to_1_stops_the_run(score, scenes, tmp_path):
    with pytest.raises(certify.ModelError, match=f"scene00.png.*score {score}, but .* 0 to 1"):
        certify.run(Constant([0, 0, 9, 9], score, 0), scenes, out=tmp_path / "run")
    assert not (tmp_path / "run" / "report.json").exists()


def test_padding_rows_are_not_mistaken_for_scores(scenes, tmp_path):
    report = certify.run(Constant([-1] * 4, -1, -1), scenes, limit=1, out=tmp_path / "run")
    assert report.data.images == 1
