"""docs/porting.md, step by step, in slow and plain Python. It uses nothing from patchcert.

A box is a list: x1, y1, x2, y2, score, label and, in a view, the rescorer's adjustment.
"""

import math
from itertools import pairwise

SCORE, LABEL, ADJUSTMENT = 4, 5, 6


def area(a):
    return (a[2] - a[0]) * (a[3] - a[1])


def shared(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    return max(width, 0) * max(height, 0)


def cover(a, b):
    return shared(a, b) / area(b)


def iou(a, b):
    return shared(a, b) / (area(a) + area(b) - shared(a, b))


def hull(*boxes):
    return [pick(box[i] for box in boxes) for i, pick in enumerate((min, min, max, max))]


def by_score(boxes):
    return sorted(boxes, key=lambda box: -box[SCORE])


def rescorer_crop(box, view):
    crop = [0] * 4
    for axis in (0, 1):
        a, b = box[axis], box[axis + 2]
        size = b - a
        step = 2 ** round(math.log2(max(size / 8, 2)))
        for side, end in ((axis, a - 0.15 * size), (axis + 2, b + 0.15 * size)):
            crop[side] = min(max(step * round(end / step), view[axis]), view[axis + 2])
    return crop


class Port:
    def __init__(self, defense, groups, width, height):
        self.settings, self.groups = defense, groups
        self.width, self.height, self.long = width, height, max(width, height)
        self.tau = defense["prune_threshold"]

    def kind(self, box):
        if not self.settings["match_class"]:
            return 0
        return next((min(group) for group in self.groups if box[LABEL] in group), box[LABEL])

    def like(self, box, others):
        return [other for other in others if self.kind(other) == self.kind(box)]

    # Step 1

    def views(self, grid):
        if self.settings["views"] == "none":
            return []
        wide = self.long >= 1.6 * min(self.width, self.height)
        fine = {"always": True, "wide": wide, "never": False}[self.settings["fine_cuts"]]
        reach = self.settings["depth"] * self.long
        views = []
        for axis, length in enumerate((self.width, self.height)):
            cuts = self.cuts(length, grid and grid[axis])
            spans = self.spans(cuts, length, reach * 0.625 if fine and wide else reach)
            if fine:
                edges = [0, *cuts, length]
                halfway = [(a + b) // 2 for a, b in pairwise(edges)]
                spans += self.spans([c for c in halfway if c not in edges], length, reach * 0.375)
            views += [[0, a, self.width, b] if axis else [a, 0, b, self.height] for a, b in spans]
        if self.settings["views"] != "pairs":
            return views
        both = {
            (max(a[0], b[0]), max(a[1], b[1]), min(a[2], b[2]), min(a[3], b[3]))
            for a in views
            for b in views
        }
        return [list(view) for view in sorted(both) if view[0] < view[2] and view[1] < view[3]]

    def cuts(self, length, grid):
        n = self.settings["lines"]
        even = [k * (length / (n + 1)) for k in range(1, n + 1)]
        if self.settings["views"] == "mask":
            cuts = [k * math.ceil(length / (n + 1)) for k in range(1, n + 1)]
        elif grid:
            origin, step = grid
            while step > 1.01 * min(self.long, 2 * length) / n:
                step /= 2
            cuts = [round(origin + step * round((cut - origin) / step)) for cut in even]
        else:
            cuts = map(round, even)
        return sorted({cut for cut in cuts if 0 < cut < length})

    def spans(self, cuts, length, reach):
        edges, least, listed = [0, *cuts, length], 0.99 * reach - 1, []
        for cut in cuts:
            end = min((e for e in edges if e > cut and e - cut >= least), default=length)
            start = max((e for e in edges if e < cut and cut - e >= least), default=0)
            listed += [span for span in ((cut, end), (start, cut)) if span not in listed]
        return listed

    # Step 3

    def proper(self, boxes, floor):
        kept = []
        for box in boxes:
            if all(value is not None and math.isfinite(value) for value in box[:5]):
                sides = (self.width, self.height) * 2
                box = [min(max(v, 0), side) for v, side in zip(box, sides, strict=False)] + box[4:]
                if box[2] > box[0] and area(box) > 0 and box[SCORE] > floor:
                    kept.append(box)
        return kept

    def clean_whole(self, boxes):
        return self.proper(boxes, min(0.001, self.settings["base_threshold"]))

    def clean_view(self, boxes):
        floor = min(0.1, self.settings["inner_threshold"], self.settings["edge_threshold"])
        return by_score(self.proper(boxes, floor))[:300]

    # Step 4

    def is_clear(self, box, view):
        margin = max(4, self.long / 160)
        return (
            (view[0] == 0 or box[0] - view[0] > margin)
            and (view[1] == 0 or box[1] - view[1] > margin)
            and (view[2] == self.width or view[2] - box[2] > margin)
            and (view[3] == self.height or view[3] - box[3] > margin)
        )

    def admit(self, views, view_boxes):
        """Return each admitted box, and whether it is clear."""
        admitted = []
        for view, boxes in zip(views, map(self.clean_view, view_boxes), strict=True):
            for box in boxes:
                rivals = [
                    other[SCORE]
                    for other in boxes
                    if other[SCORE] > 0.1
                    and iou(box, other) > 0.6
                    and self.kind(other) != self.kind(box)
                ]
                s = box[SCORE] - self.settings["rival_penalty"] * max(rivals, default=0)
                if a := self.settings["rescorer_weight"] * box[ADJUSTMENT]:
                    s = min(max(s, 0), 1)
                    odds = s * math.exp(a)
                    s = odds / (odds + (1 - s))
                clear = self.is_clear(box, view)
                if s > self.settings["inner_threshold" if clear else "edge_threshold"]:
                    admitted.append((box[:6], clear))
        return admitted

    # Step 5

    def output(self, whole, admitted):
        whole, threshold = self.clean_whole(whole), self.settings["base_threshold"]
        fixed = [box for box in whole if box[SCORE] > threshold]
        weak = [box for box in whole if box[SCORE] <= threshold]
        if tight_iou := self.settings["tight_iou"]:
            edge = self.settings["tight_edge_threshold"]
            for box in by_score(box for box, clear in admitted if clear or box[SCORE] > edge):
                if not any(iou(other, box) > tight_iou for other in self.like(box, fixed)):
                    fixed.append(box)
        loose = [
            m for m, _ in admitted if not any(cover(f, m) >= self.tau for f in self.like(m, fixed))
        ]
        if self.settings["output_stage"] == "cluster":
            return fixed + self.cluster(loose)
        return self.grow(fixed, weak, loose)

    # Step 6

    def cluster(self, loose):
        waiting, clusters = by_score(loose), []
        while waiting:
            members = [waiting.pop(0)]
            for a in members:  # grows while it is read
                for b in self.like(a, waiting):
                    if 1 - shared(a, b) / min(area(a), area(b)) <= 0.1:
                        waiting.remove(b)
                        members.append(b)
            clusters.append(hull(*members) + members[0][4:])
        return sorted(clusters, key=lambda box: (-box[SCORE], self.kind(box)))

    def grow(self, fixed, weak, loose):
        output = [Output(box, "fixed") for box in fixed]
        for m in sorted(loose, key=lambda box: -area(box)):
            if taker := self.taker(output, m):
                if taker.role != "fixed" and taker[SCORE] < m[SCORE]:
                    taker[4:] = m[4:]
            elif stand_ins := [
                w for w in self.like(m, weak) if w[SCORE] > 0.01 and cover(w, m) >= self.tau
            ]:
                output.append(Output(by_score(stand_ins)[0][:4] + m[4:], "weak"))
            else:
                output.append(Output(m, "fragment"))
        return [list(box) for box in output]

    def taker(self, output, m):
        neighbours = [
            o
            for o in self.like(m, output)
            if cover(o, m) > 0 and not (self.settings["tight_iou"] and o.role == "fixed")
        ]
        neighbours = sorted(neighbours, key=lambda o: -cover(o, m))[:8]
        if neighbours and cover(neighbours[0], m) >= self.tau:
            return neighbours[0]
        choices = []
        for o in neighbours:
            grown = hull(o, m)
            if o.role == "fragment":
                allowed = shared(o, m) > 0.3 * min(area(o), area(m))
            else:
                steps = ([o[i] + k / 8 * (grown[i] - o[i]) for i in range(4)] for k in range(1, 8))
                grown = next((step for step in steps if cover(step, m) >= self.tau), grown)
                allowed = area(grown) / o.first_area < 2
            if allowed:
                choices.append((min(area(grown) / o.first_area, 2), o, grown))
        if not choices:
            return None
        _, o, grown = min(choices, key=lambda choice: choice[0])
        o[:4] = grown
        return o


class Output(list):
    def __init__(self, box, role):
        super().__init__(box)
        self.role, self.first_area = role, area(box)
