"""Checking test vectors with the plain port."""

import json

import pytest

from tests.support.port import Port, cover


def check_port(case, defense, groups):
    port = Port(defense, groups, case["width"], case["height"])
    assert port.views(case["grid"]) == case["views"]
    admitted = port.admit(case["views"], case["view_boxes"])
    assert [box for box, _ in admitted] == case["admitted"]
    output = port.output(case["whole"], admitted)
    assert output == case["output"]
    for box, _ in admitted:
        assert any(cover(other, box) >= port.tau for other in port.like(box, output))


def read_checked(path):
    document = json.loads(path.read_text(), parse_constant=pytest.fail)
    assert document["patchcert_vectors"] == 1
    for case in document["cases"]:
        check_port(case, document["defense"], document["groups"])
    return document["cases"]
