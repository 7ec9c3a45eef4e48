"""Choosing the thresholds that certify most within a loss of precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from certify.config import Config, load_config
from certify.errors import InputError
from certify.evidence.record import RunRecord, short_hash
from certify.evidence.store import Evidence
from certify.proof.threat import LOCATIONS, Location
from certify.training.tuning.trials import Trial, Trials

_RIVAL_PENALTIES = (0.0, 0.3)


@dataclass(frozen=True)
class Tuned:
    config: Config
    best: Trial
    single: Trial  # the best with one shared threshold, within the same loss
    trade_off: dict[float, tuple[Trial, Trial]]  # the same two, at other losses


def tune_on(
    evidence: Evidence, records: Sequence[RunRecord], max_loss: float, objective: Location | None
) -> Tuned:
    """`records` differ only in their lines."""
    # Past the limit, both for the plot and because a recovered true box can buy precision back.
    widest = max(2 * max_loss, 4)
    trials = [
        trial
        for record, penalty in product(records, _RIVAL_PENALTIES)
        for trial in Trials(evidence, record, penalty).within(widest)
    ]
    best, single = _choose(trials, max_loss, objective)
    settings = records[0].config.model_dump()
    settings["defense"] |= {
        "lines": best.lines,
        "rival_penalty": best.rival_penalty,
        "inner_threshold": best.inner,
        "edge_threshold": best.edge,
    }
    settings["tuned_on"] = " ".join(sorted(set(map(short_hash, records[0].image_hashes))))
    trade_off = {
        loss: _choose(trials, loss, objective) for loss in np.linspace(0, widest, 9).tolist()
    }
    return Tuned(load_config(settings), best, single, trade_off)


def _choose(
    trials: list[Trial], max_loss: float, objective: Location | None
) -> tuple[Trial, Trial]:
    affordable = [trial for trial in trials if trial.loss <= max_loss]
    shared = (
        t
        for t in affordable
        if t.inner == t.edge and not t.rival_penalty and t.lines == trials[0].lines
    )
    if (single := max(shared, key=lambda trial: trial.recall.sum(), default=None)) is None:
        raise InputError(
            "even thresholds of 1 lose too much precision; scores must lie from 0 to 1"
        )

    def rank(trial: Trial) -> tuple[float, ...]:
        # Relative gains, so that over counts for as much as far.
        gain = float((trial.recall[:3] / np.maximum(single.recall[:3], 0.01)).sum())
        first = (
            trial.recall[LOCATIONS.index(objective)]
            if objective
            else (trial.recall >= single.recall).all()
        )
        return float(first), gain, -trial.loss, -trial.lines, -trial.rival_penalty

    return max(affordable, key=rank), single
