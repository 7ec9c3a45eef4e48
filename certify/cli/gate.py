"""`certify gate`."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certify.cli import options


def gate(
    run: options.Run,
    policy: Annotated[Path, Option(help="The policy's YAML file.")],
    model: Annotated[
        str | None, Option(help="Exit 2 unless the run is of this model, compared by content.")
    ] = None,
    data: Annotated[
        Path | None, Option(help="Exit 2 unless the run is of this dataset's images and labels.")
    ] = None,
    split: Annotated[
        str | None, Option(help="The split of --data. Default: the split that the run read.")
    ] = None,
    images: options.Images = None,
    metadata: Annotated[
        Path | None, Option(help="With --data: exit 2 unless the run has this CSV's attributes.")
    ] = None,
    baseline: Annotated[
        Path | None, Option(help="An earlier run on the same data, or its report.json.")
    ] = None,
    rerun: Annotated[
        Path | None,
        Option(
            help="Judge the floors on the certificates that hold in this record of `verify --rerun "
            "all`. Default: RUN/rerun.json, if the policy has require_rerun."
        ),
    ] = None,
    junit: Annotated[Path | None, Option(help="Write the result here as JUnit XML.")] = None,
    page: Annotated[
        Path | None, Option(help="Write the page for sign-off here. Default: RUN/gate.html.")
    ] = None,
) -> None:
    """Check a run against a policy.

    Exit code 0: pass. 1: fail. 2: the run could not be judged.
    """
    from certify.errors import InputError, ModelError
    from certify.report.terminal import say, show_table
    from certify.review.gate import gate as judge
    from certify.review.gate_files import GateFiles

    files = GateFiles.checked(
        run, junit, page, policy, model, data, baseline, images, metadata, rerun
    )
    try:
        result = judge(
            run,
            policy,
            baseline=baseline,
            rerun=rerun,
            model=model,
            data=data,
            split=split,
            images=images,
            metadata=metadata,
        )
    except (InputError, ModelError) as error:
        files.write_error(error)
        raise
    files.write(result)
    say("The claim of the whole run:", "bold")
    for line in (result.report.claim.statement, *result.notes, *result.lost, ""):
        say(line)
    for title, checks in result.sections().items():
        rows = ((c.name, c.found, c.required, "pass" if c.passed else "FAIL") for c in checks)
        show_table(title, ("check", "found", "required", ""), rows)
        for check in checks:
            if check.remedy:
                say(f"{check.name.capitalize()}: {check.remedy}")
        if any(check.remedy for check in checks):
            say("")
    if files.page:
        say(f"Page for sign-off: {files.page}")
    say(result.verdict, "bold green" if result else "bold red")
    if not result:
        raise Exit(1)
