"""The files that a run's folder holds beside its evidence."""

from pathlib import Path

from certify.data.dataset import Dataset
from certify.evaluation.attack_model import ATTACK_FILE, broken_warning, read_attack
from certify.evaluation.model import CONFIG_FILE, REPORT_FILE, Report
from certify.evaluation.provenance import certified_binding
from certify.evidence.store import EVIDENCE_FILE
from certify.files import reading, write_whole
from certify.overwriting import FileType, check_output
from certify.report.attack_pictures import choose_strips
from certify.report.checksums import SEAL_FILE, seal_of, with_checksum
from certify.report.handover import SUMS_FILE, write_sums
from certify.report.html import render_html
from certify.report.markdown import render_markdown
from certify.report.plots import coverage_plot, patch_plot
from certify.report.spreadsheet import render_csv
from certify.report.text import printable
from certify.runs.folder import ATTEMPT_FILE

_FILES = {
    REPORT_FILE: FileType.REPORT_JSON,
    "report.html": FileType.HTML,
    "gate.html": FileType.HTML,  # the gate writes it, and it must not outlive its report
    "report.md": FileType.MARKDOWN,
    "report.csv": FileType.CSV,
    CONFIG_FILE: FileType.CERTIFIED_CONFIG,
    "by-patch.svg": FileType.SVG,
    "by-coverage.svg": FileType.SVG,
}


def write_outputs(folder: Path, report: Report, pictures: Dataset | None) -> None:
    """Write a report in every form. `pictures` is the dataset to show images from, or None."""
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
        CONFIG_FILE: _deployment_note(report)
        + report.config.bound_to(certified_binding(report)).to_yaml(),
        REPORT_FILE: report.model_dump_json() + "\n",  # last: a gate takes it to mean "finished"
    }
    remove_outputs(folder)
    for name, content in contents.items():
        write_whole(folder / name, content)
    write_whole(folder / SEAL_FILE, seal_of(folder))
    others = folder / EVIDENCE_FILE, folder / ATTACK_FILE, *folder.glob("attack/*.png")
    write_sums(folder, [*others, *(folder / name for name in _FILES)])
    (folder / ATTEMPT_FILE).unlink(missing_ok=True)


def check_run_folder(folder: Path) -> None:
    """Refuse a folder where a run would replace a file that patchcert did not write."""
    kept = {EVIDENCE_FILE: FileType.EVIDENCE, SUMS_FILE: FileType.SUMS}
    for name, file_type in {**kept, **_FILES}.items():
        check_output(folder / name, file_type)


def _deployment_note(report: Report) -> str:
    origin = report.provenance
    facts = [
        f"{origin.model}, {origin.runtime} on {origin.device}",
        f"precision {origin.precision}",
    ]
    facts += [f"guard {report.guard.source}"] if report.guard else []
    facts += [f"rescorer {origin.rescorer.source}"] if origin.rescorer else []
    return "# The certificates hold only with:\n" + "".join(
        f"#   {printable(fact)}\n" for fact in facts
    )


def remove_outputs(folder: Path) -> None:
    """Delete a run's reports, so that an unfinished run cannot pass a gate with them.

    The certified config stays until its successor is complete: it may be this run's `--config`.
    """
    check_run_folder(folder)
    for name in _FILES:
        if name != CONFIG_FILE:
            with reading(folder / name):
                (folder / name).unlink(missing_ok=True)
