"""The files of `verify --rerun all`: its record, and the config that deploys what it checked."""

from pathlib import Path

from certify.config import Config, load_config
from certify.errors import InputError
from certify.evaluation.model import Report
from certify.evaluation.rerun_model import (
    RERUN_FILE,
    Rerun,
    certificates,
    config_beside,
    read_rerun,
)
from certify.evidence.record import config_hash
from certify.files import file_hash, reading, write_whole
from certify.overwriting import FileType, check_output
from certify.proof.threat import LOCATIONS
from certify.report.handover import update_sums
from certify.report.text import printable
from certify.review.policy import RequiredRerun


def clear_rerun(folder: Path, out: Path | None) -> Path:
    """Choose the record's file, and remove an earlier one so that it cannot outlive a failure.

    Raises:
        InputError: The record or its config would replace a file that no rerun wrote.
    """
    path = out or folder / RERUN_FILE
    if path.suffix.lower() != ".json":
        raise InputError(f"{path}: --out must name a .json file")
    check_output(path, FileType.RERUN)
    check_output(config_beside(path), FileType.RERUN_CONFIG)
    for file in (path, config_beside(path)):
        with reading(file):
            file.unlink(missing_ok=True)
    update_sums(folder, [path, config_beside(path)])
    return path


def save_rerun(folder: Path, path: Path, rerun: Rerun, report: Report, config: Config) -> None:
    """Write the record, and beside it the config for the deployment that it describes."""
    counts = (
        f"{at} {rerun.certified[at].certified} of {report.certified[at].certified}"
        for at in LOCATIONS
    )
    note = [
        f"Only the certificates that hold in {path.name} apply to this config, and only with",
        f"{rerun.described()}.",
        f"They are: {', '.join(counts)}. Clean precision and recall were not measured again.",
    ]
    comments = "".join(f"# {printable(line)}\n" for line in note)
    write_whole(config_beside(path), comments + config.bound_to(rerun.ran).to_yaml())
    write_whole(path, rerun.model_dump_json() + "\n")
    update_sums(folder, [path, config_beside(path)])


def read_rerun_of(path: Path, report: Report, report_file: Path) -> Rerun:
    """Read a record, and check that it belongs to this report and to the config beside it.

    Raises:
        InputError: The record is missing, is of another report, or contradicts the report.
    """
    if not path.is_file():
        raise InputError(
            f"{path}: no such file; run `certify verify RUN --rerun all` on the machine that "
            "will run the detector"
        )
    rerun = read_rerun(path)
    if rerun.report_sha256 != file_hash(report_file):
        raise InputError(
            f"{path}: it is about another report; run `certify verify RUN --rerun all` again"
        )
    if not _is_part_of(rerun, report) or any(rerun.applied_to(report).miscounts()):
        raise InputError(f"{path}: the record contradicts itself or the report")
    if (deployed := config_beside(path)).is_file():
        config = load_config(deployed)
        if (config.certified_with, config_hash(config)) != (rerun.ran, rerun.ran.config):
            raise InputError(f"{deployed} is not the config that {path.name} is about")
    return rerun


def check_required(path: Path, rerun: Rerun, required: RequiredRerun) -> None:
    """Raise `InputError` unless the rerun used the runtime, device and precision of a policy."""
    for key, wanted in required:
        if wanted is not None and (found := getattr(rerun.ran, key)) != wanted:
            raise InputError(
                f"{path}: the policy requires a rerun with the {key} {wanted!r}, but this one has "
                f"{found!r}"
            )


def _is_part_of(rerun: Rerun, report: Report) -> bool:
    return len(rerun.objects) == len(report.objects) and all(
        set(certificates(held)) <= set(certificates(item))
        and all((held.largest_patch[at] or 0) <= (item.largest_patch[at] or 0) for at in LOCATIONS)
        and all((held[at] is None) == (item[at] is None) for at in LOCATIONS)
        for item, held in zip(report.objects, rerun.objects, strict=True)
    )
