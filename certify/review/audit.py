"""Whether a report is what its evidence gives."""

import math
from collections.abc import Iterator
from typing import Any

from certify.config import load_config
from certify.evaluation.derive import derive
from certify.evaluation.model import CONFIG_FILE, Report
from certify.evidence.record import RunRecord
from certify.evidence.store import Evidence


def departures(report: Report, evidence: Evidence, record: RunRecord) -> Iterator[str]:
    """Raises `InputError` at once if the evidence cannot answer for the report's config."""
    expected = derive(evidence, record, report.config, report.data.classes)
    faults = (
        []
        if report == expected
        else list(_differences(report.model_dump(), expected.model_dump(), "report"))
    )
    deployed = evidence.path.with_name(CONFIG_FILE)
    if deployed.exists() and load_config(deployed) != report.config:
        faults.append(f"{deployed} is not the config that was certified")
    return iter(faults)


def _differences(stated: Any, derived: Any, where: str) -> Iterator[str]:
    if stated == derived:
        return
    if isinstance(stated, dict) and isinstance(derived, dict) and stated.keys() == derived.keys():
        for key in stated:
            yield from _differences(stated[key], derived[key], f"{where}.{key}")
    elif isinstance(stated, list | tuple) and isinstance(derived, list | tuple):
        if len(stated) != len(derived):
            yield f"{where} has {len(stated)} entries, but the evidence gives {len(derived)}"
            return
        for index, pair in enumerate(zip(stated, derived, strict=True)):
            yield from _differences(*pair, f"{where}[{index}]")
    # Another machine's SciPy may round an interval otherwise.
    elif not (
        isinstance(stated, float) and isinstance(derived, float) and math.isclose(stated, derived)
    ):
        yield f"{where} is {str(stated)[:60]}, but the evidence gives {str(derived)[:60]}"
