"""`certify art demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli.art import options as art


def demo(
    out: Annotated[Path, Option(help="The folder for the images, models and page.")] = Path(
        "reports/art-demo"
    ),
    epochs: Annotated[int, Option(min=1, help="The number of epochs for the CNN.")] = 12,
    generations: art.Generations = 6,
    population: art.Population = 12,
    limit: art.Limit = None,
) -> None:
    """Train, attack and certify classifiers on sample images. Nothing is downloaded."""
    from certify.art.demo import PAGE, PATCH, run_demo
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_table
    from certify.report.text import percent

    say("The demo trains two small classifiers on imitation art. This takes about a minute.")
    with progress_bars() as stages:
        result = run_demo(out, epochs, generations, population, limit, stages)
    show_table(
        f"Balanced accuracy on {result.certification.images} validation images",
        ("classifier", "attack", "accuracy"),
        [(trial.classifier, trial.attack, percent(trial.accuracy)) for trial in result.trials],
    )
    say(
        f"With the PatchCleanser defence, the CNN's certified accuracy against a {PATCH} patch is "
        f"{percent(result.certification.patchcleanser.certified_accuracy)}."
    )
    say(f"Page: {out / PAGE}")
    say(f"Dataset for the other art commands: {out / 'art'}")
