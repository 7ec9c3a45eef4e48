"""The files that a run's folder holds beside its evidence."""

from pathlib import Path

from certify.data.dataset import Dataset
from certify.files import reading, write_whole
from certify.report.html import render_html
from certify.report.markdown import render_markdown
from certify.report.model import REPORT_FILE, Report
from certify.report.plots import coverage_plot, patch_plot
from certify.report.spreadsheet import render_csv

_FILES = (
    REPORT_FILE,
    "report.html",
    "report.md",
    "report.csv",
    "certified.yaml",
    "by-patch.svg",
    "by-coverage.svg",
)


def write_outputs(folder: Path, report: Report, pictures: Dataset | None) -> None:
    plots = {"by-patch.svg": patch_plot(report), "by-coverage.svg": coverage_plot(report)}
    contents = {
        **plots,
        "report.html": render_html(report, plots, pictures),
        "report.md": render_markdown(report),
        "report.csv": render_csv(report),
        "certified.yaml": report.config.to_yaml(),
        REPORT_FILE: report.model_dump_json() + "\n",  # last: a gate takes it to mean "finished"
    }
    remove_outputs(folder)
    for name, content in contents.items():
        write_whole(folder / name, content)


def remove_outputs(folder: Path) -> None:
    for name in _FILES:
        with reading(folder / name):
            (folder / name).unlink(missing_ok=True)
