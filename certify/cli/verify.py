from itertools import islice
from typing import Annotated

from typer import Exit, Option

from certify.cli import options

_FAULTS_SHOWN = 20


def verify(
    run: options.Run,
    rerun: Annotated[
        int,
        Option(
            min=0,
            help="Also run the model that RUN names on this many objects' witness views.",
        ),
    ] = 0,
    model: Annotated[str | None, Option(help="Where the model is now, for --rerun.")] = None,
) -> None:
    """Re-check every certificate and figure against the evidence. Exit 0: all hold; 1: not."""
    from certify.evaluation.attack_model import broken_warning
    from certify.evaluation.model import MalformedReportError, read_report
    from certify.evidence.store import open_evidence
    from certify.report.terminal import say
    from certify.review.verify import Verifier

    with open_evidence(run) as evidence:
        try:
            report = read_report(run)
        except MalformedReportError as error:
            say(f"NOT VERIFIED: {error}", "bold red")
            raise Exit(1) from error
        verifier = Verifier(report, evidence)
        faults = list(islice(verifier.faults(), _FAULTS_SHOWN))
        faults += filter(None, [broken_warning(run, report)])
        again = verifier.sample(rerun)
        if again and not faults:
            faults = list(islice(verifier.rerun_faults(again, model), _FAULTS_SHOWN))
    for fault in faults:
        say(fault)
    if faults:
        say("NOT VERIFIED", "bold red")
        raise Exit(1)
    witnesses = sum(len(item.witnesses) for item in report.objects)
    say(
        f"Verified: {len(report.objects)} objects, {witnesses} witnesses and every total.",
        "bold green",
    )
    if rerun:
        say(f"The model gave the witnesses of {len(again)} objects again.")
    say(f"Evidence SHA-256: {report.provenance.hashes.evidence}")
