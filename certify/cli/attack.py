from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

from certify.cli import options

Where = StrEnum("Where", "far close over anywhere")


def attack(
    run: options.Run,
    limit: Annotated[
        int | None, Option(min=1, help="Attack only N objects, drawn at random.")
    ] = None,
    location: Annotated[
        list[Where] | None,
        Option(help="Where the patch may lie. Can be repeated. Default: anywhere."),
    ] = None,
    objects: Annotated[
        Literal["found", "certified", "all"], Option(help="found: by the plain detector.")
    ] = "found",
    patch_image: Annotated[
        Path | None, Option(help="Paste this picture; it needs no gradients.")
    ] = None,
    steps: Annotated[
        int, Option(min=1, help="Against the plain detector; the defended one gets half as many.")
    ] = 100,
    moves: Annotated[
        Literal["none", "random", "full"], Option(help="Try no move, one direction, or all four.")
    ] = "random",
    seed: Annotated[int, Option(min=0)] = 0,
    model: Annotated[str | None, Option(help="Where the run's model is now.")] = None,
    guard: Annotated[Path | None, Option(help="Where the run's guard is now.")] = None,
    device: options.Device = None,
) -> None:
    """Attack the plain and the defended detector. Exit 1 if a certificate is broken."""
    from certify.attacks.campaign import attack_run
    from certify.cli.progress import progress_bars
    from certify.evaluation.attack_model import broken_warning
    from certify.report.terminal import say, show_attack

    locations: Any = [where.value for where in location or ()] or ["anywhere"]
    with progress_bars() as bar:
        report, result = attack_run(
            run,
            limit=limit,
            locations=locations,
            objects=objects,
            patch_image=patch_image,
            steps=steps,
            moves=moves,
            seed=seed,
            model=model,
            guard=guard,
            device=device,
            progress=bar("objects"),
        )
    show_attack(report, result)
    say(f"Report: {run / 'report.html'}")
    if warning := broken_warning(run, report):
        say(warning, "bold red", error=True)
        raise Exit(1)
