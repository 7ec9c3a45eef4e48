from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from certify.cli import options


def gate(
    run: options.Run,
    policy: Annotated[str, Option(help="The policy's YAML file.")],
    baseline: Annotated[
        Path | None, Option(help="An earlier run on the same data, or its report.json.")
    ] = None,
    junit: Annotated[Path | None, Option(help="Write the result here as JUnit XML.")] = None,
) -> None:
    """Hold a run to a policy. Exit 0: pass; 1: fail; 2: could not evaluate."""
    from certify.errors import InputError
    from certify.evaluation.attack_model import broken_warning
    from certify.files import write_whole
    from certify.report.terminal import say, show_table
    from certify.review.finished_run import read_consistent, read_finished
    from certify.review.gate import evaluate, losses
    from certify.review.junit import render_junit
    from certify.review.policy import load_policy

    if junit and junit.is_file() and junit.suffix.lower() != ".xml":
        raise InputError(f"{junit}: --junit would overwrite this file; name an .xml one")
    try:
        rules = load_policy(policy)
        report = read_finished(run)
        if warning := broken_warning(run if run.is_dir() else run.parent, report):
            raise InputError(f"{run}: {warning}")
        earlier = read_consistent(baseline) if baseline else None
        checks = evaluate(report, rules, earlier)
    except InputError as error:
        if junit:
            write_whole(junit, render_junit([], [], str(error)))
        raise
    lost = [
        f"Lost since the baseline: {loss.item.described()}: {', '.join(loss.locations)}"
        for loss in (losses(report, earlier) if earlier else [])
    ]
    if junit:
        write_whole(junit, render_junit(checks, lost))
    for line in (report.claim.statement, *report.data.overlaps, *lost, ""):
        say(line)
    rows = ((c.name, c.found, c.required, "pass" if c.passed else "FAIL") for c in checks)
    show_table("Gate", ("check", "found", "required", ""), rows)
    if failed := sum(not check.passed for check in checks):
        say(f"FAIL: {failed} of {len(checks)} checks", "bold red")
        raise Exit(1)
    say(f"PASS: {len(checks)} of {len(checks)} checks", "bold green")
