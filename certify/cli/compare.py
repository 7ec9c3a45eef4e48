"""`certify compare`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from certify.cli import options


def compare(
    a: Annotated[Path, Argument(metavar="A", help="The first run's folder, or its report.json.")],
    b: Annotated[Path, Argument(metavar="B", help="The second run, on the same data.")],
    by: options.By = None,
    as_json: options.Json = False,
    out: Annotated[
        Path | None, Option(help="Write compare.html and compare.json into this folder.")
    ] = None,
) -> None:
    """Compare two runs on the same data."""
    from certify.report.terminal import say
    from certify.review.compare import compare as compare_runs
    from certify.review.compare_output import PAGE_FILE, show_comparison

    comparison = compare_runs(a, b, by=by or (), out=out)
    if as_json:
        print(comparison.model_dump_json(indent=1, ensure_ascii=True))
        return
    show_comparison(comparison)
    say(f"Page: {out / PAGE_FILE}" if out else "Add --out FOLDER for a page with examples.")
