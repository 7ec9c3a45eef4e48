"""Reading the report of a finished run, for commands that act on its verdicts."""

from pathlib import Path

from certify.errors import InputError
from certify.evaluation.model import REPORT_FILE, Report, read_report
from certify.evidence.record import RunRecord
from certify.evidence.store import EVIDENCE_FILE, open_evidence
from certify.garbage import collector_paused
from certify.report.checksums import is_sealed
from certify.runs.folder import ATTEMPT_FILE


def folder_of(run: Path) -> Path:
    """Return the run's folder, given either that folder or a report file in it."""
    return run if run.is_dir() else run.parent


@collector_paused()
def stored_record(folder: Path) -> RunRecord | None:
    """Return the record in a run's evidence, or None if the folder has no evidence."""
    if not (folder / EVIDENCE_FILE).exists():
        return None
    with open_evidence(folder) as evidence:
        return evidence.record()


@collector_paused()
def read_consistent(run: Path) -> Report:
    """Read a report, and check that its totals agree with its own objects.

    Args:
        run: A run's folder, or a report's JSON file.

    Raises:
        InputError: The report is missing or malformed, or contradicts itself.
    """
    report = read_report(run)
    if fault := next(report.miscounts(), None):
        raise InputError(f"{run}: the report contradicts itself: {fault}")
    return report


@collector_paused()
def read_finished(run: Path) -> Report:
    """Read a report, and check it against the evidence in its folder, if there is any.

    With evidence, a format-1 report is derived again. It lacks newer fields, and its intervals
    take identical images for independent samples.

    Args:
        run: A run's folder, or a report's JSON file.

    Raises:
        InputError: The run is unfinished, or the report contradicts itself or the evidence.
    """
    report, folder = read_consistent(run), folder_of(run)
    if (folder / ATTEMPT_FILE).exists():
        raise InputError(
            f"{run}: the latest run is unfinished, and this report is from an earlier one"
        )
    if not (folder / EVIDENCE_FILE).exists():
        return report
    if run in (folder, folder / REPORT_FILE) and is_sealed(folder):
        return report
    from certify.review.audit import departures, rederived  # SciPy is slow to import

    with open_evidence(folder) as evidence:
        record = evidence.record()
        if fault := next(departures(report, evidence, record), None):
            raise InputError(f"{run}: the report contradicts its evidence: {fault}")
        return rederived(report, evidence, record) if report.format == 1 else report
