"""`certify vectors`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options


def vectors(
    run: options.Run,
    out: Annotated[Path, Option(help="The JSON file to write.")],
    limit: Annotated[int, Option(min=1, help="Use the run's first N images.")] = 8,
    model: options.MovedModel = None,
) -> None:
    """Write test vectors for a port of the defence."""
    from certify.report.terminal import say
    from certify.review.vectors import write_vectors

    count = write_vectors(run, out, limit=limit, model=model)
    say(f"Test vectors: {out} ({count} cases)")
