"""`certify verify`."""

from typing import Annotated

from typer import Exit, Option

from certify.cli import options


def verify(
    run: options.Run,
    rerun: Annotated[
        int,
        Option(
            min=0,
            help="Also run the model again on the witness views of this many random objects.",
        ),
    ] = 0,
    model: Annotated[
        str | None, Option(help="The model for --rerun, if it has moved since the run.")
    ] = None,
    rescorer: options.MovedRescorer = None,
) -> None:
    """Check every certificate, figure and page against the evidence.

    Exit code 0: verified. 1: not verified. 2: the evidence cannot be read.
    """
    from certify.report.terminal import say
    from certify.review.verify import verify as verify_run

    result = verify_run(run, rerun=rerun, model=model, rescorer=rescorer)
    if not result:
        for fault in result.faults:
            say(fault)
        say("NOT VERIFIED", "bold red")
        raise Exit(1)
    say(
        f"Verified: {result.objects} objects, {result.witnesses} witnesses and every total.",
        "bold green",
    )
    if rerun:
        say(f"The model gave the witnesses of {result.objects_rerun} objects again.")
    say(f"Evidence SHA-256: {result.evidence_sha256}")
