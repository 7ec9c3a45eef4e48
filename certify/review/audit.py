"""Whether a report states what its evidence gives. Facts are compared, and wording is not."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from certify.config import load_config
from certify.evaluation.claim import misstated_facts
from certify.evaluation.derive import derive
from certify.evaluation.intervals import intervals_of_format_1
from certify.evaluation.model import CONFIG_FILE, Report
from certify.evaluation.sampling import independent_samples
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence
from detectors.boxes import Ints

_WORDING = {"report.claim", "report.guard.statement", "report.data.overlaps"}
# The only fields that format 1 could leave out. It lacks any other because that one is newer.
_OPTIONAL_IN_FORMAT_1 = {"guard", "alert"}


def rederived(
    report: Report, evidence: Evidence, record: RunRecord, samples: Ints | None = None
) -> Report:
    """Return this release's report for the same question, with every field and today's intervals.

    Raises:
        InputError: If the evidence cannot answer for the report's config.
    """
    by = list(report.by_attribute)
    return derive(evidence, record, report.config, report.data.classes, by, samples=samples)


def departures(report: Report, evidence: Evidence, record: RunRecord) -> Iterator[str]:
    """Return one line for each fact in the report, or in certified.yaml, that is not true.

    Raises:
        InputError: At once, if the evidence cannot answer for the report's config.
    """
    if report.format < record.format:
        return iter([f"report.format is {report.format}, but the run is of format {record.format}"])
    if report.format == 1:
        faults = list(_differences(report, _as_format_1(report, evidence, record), "report"))
    else:
        faults = list(_differences(report, rederived(report, evidence, record), "report"))
    deployed = evidence.path.with_name(CONFIG_FILE)
    # The certified.yaml of format 1 has no binding.
    certified = report.config.bound_to(
        None if report.format == 1 else record.binding(report.config)
    )
    if deployed.exists() and load_config(deployed) != certified:
        faults.append(f"{deployed} is not the config that was certified")
    return iter(faults)


def _as_format_1(report: Report, evidence: Evidence, record: RunRecord) -> Report:
    """Format 1 counted identical images as independent samples, and named files by their paths."""
    images = independent_samples([sample.clip for sample in record.dataset.samples])
    with intervals_of_format_1():
        derived = rederived(report, evidence, record, images)
    source, guard = record.dataset.source, derived.guard
    if guard and record.guard:
        guard = guard.model_copy(update={"source": record.guard.source})
    paths = {
        "format": 1,
        # The digits in these paths are the only numbers that the old wording added.
        "claim": derived.claim.model_copy(update={"not_claimed": [record.model, source]}),
        "data": derived.data.model_copy(update={"source": source, "notes": record.dataset.notes}),
        "provenance": derived.provenance.model_copy(update={"model": record.model}),
        "guard": guard,
    }
    known: Report = _only_stated(report, derived.model_copy(update=paths), "report")
    return known


def _only_stated(stated: Any, derived: Any, where: str) -> Any:
    """Return `derived`, but with the defaults of the fields that a format-1 report lacks."""
    if where in _WORDING or stated == derived:
        return derived
    if isinstance(stated, BaseModel) and isinstance(derived, BaseModel):
        known = stated.model_fields_set | _OPTIONAL_IN_FORMAT_1
        fields = {
            name: _only_stated(value, getattr(derived, name), f"{where}.{name}")
            for name, value in stated
            if name in known
        }
        return stated.model_copy(update=fields)
    if isinstance(stated, list) and isinstance(derived, list) and len(stated) == len(derived):
        return [_only_stated(*pair, where) for pair in zip(stated, derived, strict=True)]
    return derived


def _differences(stated: Any, derived: Any, where: str) -> Iterator[str]:
    if stated == derived:
        return
    if where in _WORDING:
        if facts := misstated_facts(_text(stated), _text(derived)):
            yield f"{where} disagrees with the evidence about: {'; '.join(facts)}"
    elif isinstance(stated, BaseModel) and isinstance(derived, BaseModel):
        yield from _differences(dict(stated), dict(derived), where)
    elif isinstance(stated, dict) and isinstance(derived, dict) and stated.keys() == derived.keys():
        for key in stated:
            yield from _differences(stated[key], derived[key], f"{where}.{key}")
    elif isinstance(stated, list | tuple) and isinstance(derived, list | tuple):
        if len(stated) != len(derived):
            yield f"{where} has {len(stated)} entries, but the evidence gives {len(derived)}"
            return
        for index, pair in enumerate(zip(stated, derived, strict=True)):
            yield from _differences(*pair, f"{where}[{index}]")
    # Another machine's SciPy may round an interval differently.
    elif not (
        isinstance(stated, float) and isinstance(derived, float) and math.isclose(stated, derived)
    ):
        yield f"{where} is {str(stated)[:60]}, but the evidence gives {str(derived)[:60]}"


def _text(wording: Any) -> str:
    if isinstance(wording, BaseModel):
        wording = [part for _, part in wording]
    return wording if isinstance(wording, str) else "\n".join(map(_text, wording))
