"""`certify verify`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import BadParameter, Exit, Option

from certify.cli import options


def verify(
    run: options.Run,
    rerun: Annotated[
        str,
        Option(
            metavar="N|all",
            help="Also run the model again on the witness views of N random objects. With all: "
            "find which certificates hold on this machine, and write that down for the gate.",
        ),
    ] = "0",
    model: Annotated[
        str | None,
        Option(help="The run's model, if it has moved. With --rerun all: any export of it."),
    ] = None,
    precision: options.CertifiedPrecision = None,
    device: options.Device = None,
    guard: options.MovedGuard = None,
    rescorer: options.MovedRescorer = None,
    images: Annotated[
        Path | None, Option(help="The folder of the run's images, if they have moved.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The record of --rerun all. Default: RUN/rerun.json.")
    ] = None,
) -> None:
    """Check every certificate, figure and page against the evidence.

    Exit code 0: verified. 1: not verified, or a certificate does not hold on this machine.
    2: the evidence cannot be read.
    """
    from certify.cli.progress import progress_bars
    from certify.evaluation.rerun_model import config_beside
    from certify.proof.threat import LOCATIONS
    from certify.report.terminal import say, show_table
    from certify.review.verify import verify as verify_run

    count = _parse_rerun(rerun)
    with progress_bars() as bar:
        result = verify_run(
            run,
            rerun=count,
            model=model,
            precision=precision,
            device=device,
            guard=guard,
            rescorer=rescorer,
            images=images,
            out=out,
            progress=bar("images"),
        )
    for fault in result.faults:
        say(fault)
    if not result and not result.rerun:
        say("NOT VERIFIED", "bold red")
        raise Exit(1)
    say(
        f"Verified: {result.objects} objects, {result.witnesses} witnesses and every total.",
        "bold green" if result else "",
    )
    if count and not result.rerun:
        say(f"The model gave the witnesses of {result.objects_rerun} objects again.")
    say(f"Evidence SHA-256: {result.evidence_sha256}")
    if (held := result.rerun) and result.record:
        tables = {"masking": held.certified}
        if held.guard:
            tables |= {"guard alone": held.guard.alone, "combined": held.guard.combined}
        rows = (
            (kind, *(f"{rates[at].certified}/{rates[at].total}" for at in LOCATIONS))
            for kind, rates in tables.items()
        )
        say(f"Ran {held.views_run} views with {held.described()}.")
        show_table("Certified on this machine", ("", *LOCATIONS), rows)
        say(f"Record: {result.record}")
        say(f"Config to deploy: {config_beside(result.record)}")
        if not result:
            say(
                f"NOT ALL HOLD. Objects that lost a certificate: {result.objects_lost}.", "bold red"
            )
            raise Exit(1)
        say("Every certificate holds on this machine.", "bold green")


def _parse_rerun(text: str) -> int | Literal["all"]:
    if text.strip().lower() == "all":
        return "all"
    if not text.strip().isdecimal():
        raise BadParameter("give a number of objects, or all", param_hint="--rerun")
    return int(text)
