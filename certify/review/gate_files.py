"""The files in which the gate records its verdict: JUnit XML, and a page for sign-off."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from certify.evaluation.file_names import without_folders
from certify.evaluation.rerun_model import config_beside
from certify.files import write_whole
from certify.overwriting import FileType, check_output
from certify.report.checksums import GATE_PAGE, with_checksum
from certify.report.handover import update_sums
from certify.report.html import render_page
from certify.review.finished_run import folder_of
from certify.review.gate import GateResult
from certify.review.junit import render_junit, render_junit_error

_LOSSES_LISTED = 100


@dataclass(frozen=True)
class GateFiles:
    """Where the gate writes. `folders` hold its inputs, and are kept out of the shared files."""

    run_folder: Path
    junit: Path | None
    page: Path | None
    folders: list[Path]

    @staticmethod
    def checked(run: Path, junit: Path | None, page: Path | None, *inputs: object) -> "GateFiles":
        """Choose the files. The page goes into the run's folder by default, if that is writable.

        Raises:
            InputError: One of them would replace an input, or a file that the gate did not write.
        """
        if page is None and run.is_dir() and os.access(run, os.W_OK):
            page = run / GATE_PAGE
        for path, file_type in ((junit, FileType.JUNIT), (page, FileType.GATE_PAGE)):
            if path:
                check_output(path, file_type, *inputs)
        given = (Path(str(path)).expanduser() for path in (run, *inputs) if path)
        folders = [Path.cwd(), *(path.absolute().parent for path in given)]
        return GateFiles(folder_of(run), junit, page, folders)

    def write(self, result: GateResult) -> None:
        """Record a pass or a fail."""
        if self.junit:
            write_whole(self.junit, render_junit(result))
        if self.page:
            write_whole(self.page, with_checksum(_render_sign_off(result), result.report))
        # A record that was copied here from another machine is listed once it has been judged.
        records = [result.rerun_file, config_beside(result.rerun_file)] if result.rerun_file else []
        update_sums(self.run_folder, [self.junit, self.page, *records])

    def write_error(self, error: Exception) -> None:
        """Record that the run could not be judged. No earlier verdict may stay behind."""
        if self.page:
            self.page.unlink(missing_ok=True)
        if self.junit:
            write_whole(self.junit, render_junit_error(without_folders(str(error), self.folders)))
        update_sums(self.run_folder, [self.junit, self.page])


def _render_sign_off(result: GateResult) -> str:
    return render_page(
        "gate.html",
        result=result,
        lost=result.lost[:_LOSSES_LISTED],
        date=datetime.now(UTC).isoformat(timespec="seconds"),
    )
