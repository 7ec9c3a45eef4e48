"""The guard's certificate against an attacker who controls the reached cells and every box."""

import dataclasses
from functools import partial

import numpy as np
import pytest
from sklearn.cluster import DBSCAN

from certify.defense.guard import explainer
from certify.defense.guard.explainer import FULL, AlertRule, Objectness, alert_boxes, to_cells
from certify.defense.settings import Defense
from certify.proof import guard
from certify.proof.check import Case
from certify.proof.check_guard import GuardCheck
from certify.proof.threat import LOCATIONS, Threat
from tests.support.oracles import location_of, named, positions

SIZE, PATCH = (26, 20), (3, 2)
NO_BOXES = np.empty((0, 4))


def random_scene(seed):
    """Cells overlap for odd seeds, as BagNet's do."""
    rng = np.random.default_rng(seed)
    field = 2 + 2 * (seed % 2)
    x_reach, y_reach = (
        np.arange(0, side - field + 1, 2)[:, None] + (0, field - 1) for side in SIZE
    )
    scores = rng.random((len(y_reach), len(x_reach), 1 + seed % 3)) ** 2
    window, (radius, min_points) = 1 + seed % 4 // 2, [(0, 1), (1, 2), (2, 4)][seed // 4 % 3]
    rule = AlertRule(
        window=window,
        radius=radius,
        min_points=min_points,
        threshold=rng.uniform(0.4, 0.8) / window**0.5,
    )
    corner = rng.integers(0, 9, 2)
    box = np.concatenate([corner, corner + rng.integers(4, 12, 2)]).astype(float)
    return scores, Objectness(to_cells(scores), x_reach, y_reach), rule, box


def attacked(scores, objectness, position, value):
    """The cells that the patch reaches, found pixel by pixel, are the attacker's."""
    columns, rows = (
        [bool(set(range(a, b + 1)) & set(range(start, start + length))) for a, b in reach]
        for reach, start, length in zip(
            (objectness.x_reach, objectness.y_reach), position, PATCH, strict=True
        )
    )
    scores = scores.copy()
    scores[np.ix_(rows, columns)] = value
    return dataclasses.replace(objectness, cells=explainer.to_cells(scores))


def all_around(box):
    """Boxes over everything but the object: the most that the attacker can explain away."""
    (x1, y1, x2, y2), (width, height) = box, SIZE
    return np.array(
        [
            [-1, -1, x1, height],
            [x2, -1, width, height],
            [-1, -1, width, y1],
            [-1, y2, width, height],
        ]
    )


def certified(objectness, rule, box, unwitnessed=None):
    guarded = guard.guarded_positions(objectness, rule, box[None], SIZE, PATCH)
    return named(guarded.verdicts(np.array([True]), unwitnessed))[0]


def silenced_certificates(seed):
    scores, objectness, rule, box = random_scene(seed)
    verdicts = certified(objectness, rule, box)
    values = [0, -1e30, np.nan, 1e30, np.inf, -np.inf, -0.5]
    return [
        position
        for turn, position in enumerate(positions(SIZE, PATCH))
        if verdicts[location_of(position, box, SIZE, PATCH)]
        for value in (0, values[turn % len(values)])
        if not len(
            alert_boxes(attacked(scores, objectness, position, value), all_around(box), rule)
        )
    ]


@pytest.mark.parametrize("seed", range(24))
def test_a_certified_object_cannot_be_hidden_without_an_alert(seed):
    assert silenced_certificates(seed) == []


def test_both_certifiers_equal_a_walk_over_every_position():
    outcomes = set()
    for seed in range(36):
        scores, objectness, rule, box = random_scene(seed)
        case = Case(box.tolist(), {0}, SIZE, PATCH, Defense(), Threat())
        # Beside the object's own edges, so that no anchor on an edge is left unexplained.
        fence = all_around(box) + np.array(
            [[0, 0, 0.1, 0], [-0.1, 0, 0, 0], [0, 0, 0, 0.1], [0, -0.1, 0, 0]]
        )
        silent = {
            position for position in positions(SIZE, PATCH)
            if not len(alert_boxes(attacked(scores, objectness, position, 0), fence, rule))
        }  # fmt: skip
        for views in ([], [(7 + seed % 5, 0, SIZE[0], 9)]):
            xs, ys = case.unwitnessed(views)
            safe = {at: [] for at in LOCATIONS}
            for x, y in positions(SIZE, PATCH):
                for at in (location_of((x, y), box, SIZE, PATCH), "anywhere"):
                    safe[at].append(not ((x, y) in silent and x in xs and y in ys))
            expected = {at: all(flags) if flags else None for at, flags in safe.items()}

            assert (
                certified(objectness, rule, box, np.array([[xs[0], ys[0], xs[-1], ys[-1]]]))
                == expected
            )
            assert (
                case.verdicts(partial(GuardCheck(case, objectness, rule).exposes, unsafe=[xs, ys]))
                == expected
            )
            outcomes |= set(expected.items())
    assert outcomes >= {(at, verdict) for at in LOCATIONS for verdict in (True, False)}


@pytest.mark.parametrize("seed", range(12))
def test_alerts_are_dbscans_core_points(seed):
    _, objectness, rule, _ = random_scene(seed)
    cells, size = objectness.cells.astype(float) / FULL, rule.window
    hot = [
        (row, column)
        for row in range(len(cells) - size + 1)
        for column in range(cells.shape[1] - size + 1)
        if cells[row : row + size, column : column + size].mean(axis=(0, 1)).max() > rule.threshold
    ]
    cores = (
        DBSCAN(eps=rule.radius + 1e-9, min_samples=rule.min_points).fit(hot).core_sample_indices_
    )
    assert alert_boxes(objectness, NO_BOXES, rule)[:, :2].tolist() == [
        [2 * hot[i][1], 2 * hot[i][0]] for i in cores
    ]


def grow_the_explaining_boxes(patch):
    scores = explainer.unexplained_scores
    patch.setattr(
        explainer,
        "unexplained_scores",
        lambda o, boxes, w: scores(o, boxes + np.array([-2, -2, 2, 2]), w),
    )


def leave_scores_unclipped(patch):
    patch.setattr(explainer, "to_cells", lambda scores: scores * FULL)
    patch.setattr(Objectness, "window_sums", lambda self, w: self.window_cells(w).sum(axis=(3, 4)))


def sum_by_an_integral_image(patch):
    def sums(self, w):
        total = np.pad(self.cells.astype(float).cumsum(0).cumsum(1), ((1, 0), (1, 0), (0, 0)))
        return total[w:, w:] - total[:-w, w:] - total[w:, :-w] + total[:-w, :-w]

    patch.setattr(
        explainer,
        "to_cells",
        lambda scores: np.maximum(np.nan_to_num(scores), 0).clip(max=1e30) * FULL,
    )
    patch.setattr(Objectness, "window_sums", sums)


def give_up_too_few_cells(patch):
    runs = guard.Runs.of
    patch.setattr(
        guard.Runs, "of", lambda reach, side, size: runs(reach + np.array([1, 0]), side, size)
    )


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "plant",
    [
        grow_the_explaining_boxes,
        leave_scores_unclipped,
        sum_by_an_integral_image,
        give_up_too_few_cells,
    ],
)
def test_the_adversary_finds_a_planted_fault(plant, monkeypatch):
    plant(monkeypatch)
    assert any(silenced_certificates(seed) for seed in range(120))
