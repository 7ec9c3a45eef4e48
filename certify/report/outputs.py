"""The files that a run's folder holds beside its evidence."""

from pathlib import Path

from certify.data.dataset import Dataset
from certify.errors import InputError
from certify.evaluation.attack_model import broken_warning, read_attack
from certify.evaluation.model import CONFIG_FILE, REPORT_FILE, Report
from certify.evidence.store import EVIDENCE_FILE
from certify.files import reading, write_whole
from certify.report.attack_pictures import choose_strips
from certify.report.checksums import SEAL_FILE, seal_of, with_checksum
from certify.report.html import render_html
from certify.report.markdown import render_markdown
from certify.report.plots import coverage_plot, patch_plot
from certify.report.spreadsheet import render_csv
from certify.report.text import printable
from certify.runs.folder import ATTEMPT_FILE

_FILES = (
    REPORT_FILE,
    "report.html",
    "report.md",
    "report.csv",
    CONFIG_FILE,
    "by-patch.svg",
    "by-coverage.svg",
)


def write_outputs(folder: Path, report: Report, pictures: Dataset | None) -> None:
    attack = read_attack(folder, report)
    strips = choose_strips(folder, report, attack, pictures) if attack and pictures else []
    warning = broken_warning(folder, report)
    plots = {"by-patch.svg": patch_plot(report), "by-coverage.svg": coverage_plot(report)}
    pages = {
        **plots,
        "report.html": render_html(report, plots, pictures, attack, strips, warning),
        "report.md": render_markdown(report, attack, warning),
    }
    contents = {
        **{name: with_checksum(page, report) for name, page in pages.items()},
        "report.csv": render_csv(report),
        CONFIG_FILE: _deployment_note(report) + report.config.to_yaml(),
        REPORT_FILE: report.model_dump_json() + "\n",  # last: a gate takes it to mean "finished"
    }
    remove_outputs(folder)
    for name, content in contents.items():
        write_whole(folder / name, content)
    write_whole(folder / SEAL_FILE, seal_of(folder))
    (folder / ATTEMPT_FILE).unlink(missing_ok=True)


def check_unclaimed(folder: Path) -> None:
    """Refuse to overwrite a user's own report.md, say, in a folder that no run has used."""
    if not any((folder / name).exists() for name in (EVIDENCE_FILE, CONFIG_FILE)):
        for path in filter(Path.exists, (folder / name for name in _FILES)):
            raise InputError(f"{path}: a run would overwrite this file; choose another --out")


def _deployment_note(report: Report) -> str:
    origin = report.provenance
    facts = [
        f"{origin.model}, {origin.runtime} on {origin.device}",
        f"precision {origin.precision}",
    ]
    facts += [f"guard {report.guard.source}"] if report.guard else []
    return "# The certificates hold only with:\n" + "".join(
        f"#   {printable(fact)}\n" for fact in facts
    )


def remove_outputs(folder: Path) -> None:
    for name in _FILES:
        with reading(folder / name):
            (folder / name).unlink(missing_ok=True)
