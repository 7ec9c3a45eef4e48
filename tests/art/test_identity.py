import hashlib
import json
import shutil

from certify.art.study import Study


def named(path):
    return {"name": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}


def test_every_json_result_names_its_model_and_images(cli, brain_file, cnn_file, gallery):
    def result(*arguments):
        return json.loads(cli("art", *arguments, "--json").out)

    attack = "--attack", "noise", "--source", cnn_file
    evaluated = result("evaluate", brain_file, gallery, "--limit", 2, *attack)
    threat = "--patch", "1px", "--masks", 2
    certified = result("certify", brain_file, gallery, "--limit", 2, *threat)
    (row,) = result("classify", brain_file, certified["verdicts"][0]["image"])
    for each in (evaluated, certified, row):
        assert (each["format"], each["model"]) == (2, named(brain_file))
    assert evaluated["source"] == named(cnn_file)
    assert evaluated["data"] == certified["data"] and certified["data"]["name"] == "val"
    assert row["sha256"] == certified["verdicts"][0]["sha256"]
    assert row["sha256"] == named(gallery / row["image"])["sha256"]


def test_the_datas_hash_follows_content_and_labels_only(cli, cnn_file, gallery, tmp_path):
    def sha256(*more):
        return json.loads(cli("art", "evaluate", cnn_file, data, "--json", *more).out)["data"][
            "sha256"
        ]

    data = shutil.copytree(gallery / "val", tmp_path / "copy")
    first = sha256()
    (data / "dots/0.png").rename(data / "dots/z.png")
    assert sha256("--seed", 1) == first
    limited = sha256("--limit", 5)
    (data / "dots/z.png").rename(data / "plain/z.png")
    relabelled = sha256()
    shutil.copy(gallery / "train/dots/0.png", data / "plain/z.png")
    assert len({first, limited, relabelled, sha256()}) == 4


def test_a_format_1_study_opens():
    row = {"collection": "val", "medium": "a", "classifier": "cnn", "images": 2, "clean": 1.0}
    row |= {"fgsm": [0.5], "noise": [1.0], "direct": [0.0]}
    stored = {"format": 1, "epsilons": [2], "queries": 5, "rows": [row]}
    assert Study.model_validate(stored).model_dump(exclude_none=True) == stored
