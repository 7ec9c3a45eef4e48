"""`certify attack`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Exit, Option

from certify.cli import options

Where = StrEnum("Where", "far close over anywhere")


def attack(
    run: options.Run,
    limit: Annotated[
        int | None, Option(min=1, help="Attack only N objects, chosen at random.")
    ] = None,
    location: Annotated[
        list[Where] | None,
        Option(
            help="Where the patch may be, relative to the object. Repeatable. Default: anywhere."
        ),
    ] = None,
    objects: Annotated[
        Literal["found", "certified", "all"],
        Option(help="Which objects to attack. `found` means found by the undefended detector."),
    ] = "found",
    only: Annotated[
        list[str] | None,
        Option(
            metavar="SELECTOR",
            help="Of the report's objects, attack only those that satisfy this, such as "
            '"height>=100px". Repeat it to require several.',
        ),
    ] = None,
    patch_image: Annotated[
        Path | None,
        Option(
            help="Use this image as the patch instead of optimising one. It needs no gradients."
        ),
    ] = None,
    steps: Annotated[
        int,
        Option(
            min=1,
            help="Attack steps against the undefended detector. Half as many are used against "
            "the defended one.",
        ),
    ] = 100,
    moves: Annotated[
        Literal["none", "random", "full"],
        Option(
            help="How the patch is moved in the early steps: not at all, in one random direction, "
            "or in the best of all four."
        ),
    ] = "random",
    seed: options.Seed = 0,
    model: options.MovedModel = None,
    guard: options.MovedGuard = None,
    rescorer: options.MovedRescorer = None,
    device: Annotated[
        str | None, Option(help="cpu, cuda, cuda:N or N. Default: the device that the run used.")
    ] = None,
) -> None:
    """Attack the undefended and the defended detector. Exits with 1 if a certificate is broken."""
    from certify.attacks.campaign import attack as attack_run
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_attack

    locations: Any = [where.value for where in location or ()] or ["anywhere"]
    with progress_bars() as bar:
        result = attack_run(
            run,
            limit=limit,
            location=locations,
            objects=objects,
            only=only,
            patch_image=patch_image,
            steps=steps,
            moves=moves,
            seed=seed,
            model=model,
            guard=guard,
            rescorer=rescorer,
            device=device,
            progress=bar("objects"),
        )
    show_attack(result.report, result.stored)
    say(f"Report: {run / 'report.html'}")
    if not result:
        say(result.warning, "bold red", error=True)
        raise Exit(1)
