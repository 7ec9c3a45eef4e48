"""`certify tune`: from evidence to a config."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from certify.config import Config, load_config
from certify.data.classes import ClassMatch, match_classes
from certify.defense.kinds import Kinds
from certify.defense.passes import Passes
from certify.errors import InputError
from certify.proof.threat import Location
from certify.runs.evidence import Evidence
from certify.runs.metrics import Truth
from certify.runs.record import RunRecord, short_hash
from certify.runs.tuning.search import Choice, choose, shortlist
from certify.runs.tuning.tables import Share
from detectors.boxes import Ints

# With fewer objects than this, a class's own thresholds fit noise.
OBJECTS_FOR_OWN_THRESHOLDS = 100
MOST_OWN_THRESHOLDS = 8


@dataclass(frozen=True)
class Tuned:
    config: Config
    best: Choice
    single: Choice  # one threshold for everything, within the same loss
    trade_off: dict[float, tuple[Choice, Choice]]  # the same two, at other losses


def tune_on(
    evidence: Evidence, records: Sequence[RunRecord], max_loss: float, objective: Location | None
) -> Tuned:
    """`records` differ only in their lines."""
    first = records[0]
    match = match_classes(first.dataset, first.names, first.config.class_map, first.classes)
    kinds = Kinds(first.config.defense, first.names)
    shares = _shares(first, match, kinds)
    widest = max(2 * max_loss, 4)
    choices = [
        choice
        for record in records
        for choice in _shortlist(evidence, record, shares, match, kinds, widest)
    ]
    best, single = choose(choices, max_loss, objective)
    rest, *own = best.thresholds()
    by_class = {
        first.names[label]: thresholds
        for labels, thresholds in zip(shares[1:], own, strict=True)
        for label in labels
        if thresholds != rest
    }
    settings = first.config.model_dump()
    settings["defense"] |= {"lines": best.lines, **rest, "class_thresholds": by_class}
    settings["tuned_on"] = " ".join(sorted(set(map(short_hash, first.image_hashes))))
    trade_off = {
        float(loss): choose(choices, loss, objective) for loss in np.linspace(0, widest, 9)
    }
    return Tuned(load_config(settings), best, single, trade_off)


def _shares(record: RunRecord, match: ClassMatch, kinds: Kinds) -> list[Ints]:
    """The model's labels: the rest first, then each kind common enough to be tuned apart."""
    labels = np.arange(len(record.names))
    kind_of = kinds(labels)
    objects: Counter[int] = Counter()
    for name, count in record.dataset.count().items():
        if name in match.counted:
            objects[kind_of[match.labels[name]]] += count
    common = [
        kind
        for kind, count in objects.most_common(MOST_OWN_THRESHOLDS)
        if count >= OBJECTS_FOR_OWN_THRESHOLDS
    ]
    # The rest needs objects of its own, or nothing would choose its thresholds.
    common = common[: len(objects) - 1]
    return [labels[~np.isin(kind_of, common)], *(labels[kind_of == kind] for kind in common)]


def _shortlist(
    evidence: Evidence,
    record: RunRecord,
    shares: list[Ints],
    match: ClassMatch,
    kinds: Kinds,
    widest: float,
) -> list[Choice]:
    def images() -> Iterator[tuple[Passes, Truth]]:
        for sample, key in zip(record.dataset.samples, record.image_hashes, strict=True):
            yield evidence.passes(record.pipeline, key), Truth.of(sample, match)

    parts = [Share(images(), labels, record.config, kinds, match) for labels in shares]
    true, false = np.sum([part.count_boxes(0, 0) for part in parts], axis=0)
    if not true:
        raise InputError(
            f"{record.dataset.source}: the plain detector finds no object, so "
            "it has no precision to keep"
        )
    least_precision = max(true / (true + false) - widest / 100, 0.01)
    # Recovered true boxes buy precision back, so look somewhat past the limit.
    most_false = 1.2 * (true / least_precision - true - false) + 5
    return shortlist(record.config.defense.lines, [part.table(most_false) for part in parts])
