"""The checks of `verify` that can run beside the one that derives the report again."""

from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from joblib import Parallel, delayed

from certify.errors import InputError
from certify.evaluation.model import read_report
from certify.evidence.store import open_evidence
from certify.garbage import collector_paused
from certify.review.certificates import CertificateCheck
from certify.review.pages import page_faults

_OBJECTS_WORTH_A_PROCESS = 10_000


class Faults(NamedTuple):
    """What is wrong with a report's certificates and totals, and with its pages."""

    certificates: list[str]
    pages: list[str]


def start_checks(folder: Path, objects: int, most: int) -> Iterable[Faults]:
    """Start checking a run's certificates and pages. A large run gets another process for this.

    Args:
        folder: The run's folder.
        objects: How many objects its report lists.
        most: Stop after this many faults of each kind.

    Returns:
        One result. Iterating waits for it.
    """
    processes = 2 if objects >= _OBJECTS_WORTH_A_PROCESS else 1  # 1 means this process
    task = delayed(_check)(folder.absolute(), most)
    pending: Iterable[Faults] = Parallel(processes, return_as="generator")([task])
    return pending


@collector_paused()
def _check(folder: Path, most: int) -> Faults:
    report = read_report(folder)
    try:
        with open_evidence(folder) as evidence:
            found = CertificateCheck(report, evidence, evidence.record()).faults()
            faults = list(islice(chain(found, report.miscounts()), most))
    except InputError as error:
        faults = [str(error)]
    return Faults(faults, [] if faults else list(islice(page_faults(folder, report), most)))
