"""Score margins, against the independent checker with raised thresholds."""

from dataclasses import replace

import numpy as np
import pytest

from certify.defense.kinds import Kinds
from certify.proof.certifier import Witnesses, find_witnesses
from certify.proof.margins import admit_as_witnesses, certificate_margins
from certify.proof.threat import LOCATIONS
from tests.proof.test_certificate import random_case, witnessed_views


def holds(case, seen, location, rise):
    keys = ("inner_threshold", "edge_threshold", "tight_edge_threshold")
    raised = {key: getattr(case.defense, key) + rise for key in keys}
    case = replace(case, defense=case.defense.model_copy(update=raised))
    return bool(case.masking_verdicts(witnessed_views(case, seen))[location])


@pytest.mark.parametrize("patches", [1, 2])
def test_a_certificate_is_lost_exactly_when_the_thresholds_rise_by_its_margin(patches):
    rng = np.random.default_rng(patches)
    cases, parts = [random_case(rng, patches) for _ in range(30)], []
    for case, seen in cases:
        kinds, scene = Kinds(case.defense), (np.array([case.box]), np.array([0]))
        admitted, surplus = admit_as_witnesses(seen, case.defense, case.threat, kinds)
        own = find_witnesses(admitted, *scene, case.defense, kinds).against(case.threat)
        parts.append((own, surplus[own.pairs["box"]]))
    witnesses, surplus = zip(*parts, strict=True)
    patch_wh = np.array([case.patch_size for case, _ in cases])
    margins = certificate_margins(
        Witnesses.join(witnesses), np.concatenate(surplus), patch_wh, patches
    )
    assert 10 < np.isnan(margins).sum() < margins.size - 10
    for (case, seen), row in zip(cases, margins, strict=True):
        for location, margin in zip(LOCATIONS, row, strict=True):
            if np.isnan(margin):
                assert not holds(case, seen, location, 0)
            else:
                assert holds(case, seen, location, margin - 1e-9)
                assert not holds(case, seen, location, margin + 1e-9)
