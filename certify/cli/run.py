"""`certify run`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from certify.cli import options


@options.with_run_options
def run(
    by: options.By = None,
    guard: options.Guard = None,
    ray: Annotated[
        str | None,
        Option(
            metavar="ADDRESS",
            help="Distribute the images over the Ray cluster at this address, or `local` to "
            "start one on this machine.",
        ),
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The folder for the evidence and reports. Default: reports/MODEL-DATA."),
    ] = None,
    with_images: options.WithImages = None,
    **shared: Any,
) -> None:
    """Certify a detector on a dataset. Repeat the command to resume an interrupted run."""
    from certify import api
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_report
    from certify.runs.planning import run_folder

    folder = run_folder(out, shared["model"], shared["data"], shared["split"])
    with progress_bars() as bar:
        result = api.run(
            **shared,
            by=by,
            guard=guard,
            ray=ray,
            out=folder,
            with_images=with_images,
            progress=bar("images"),
        )
    show_report(result)
    say(f"Report: {folder / 'report.html'}")
