"""`certify art study`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from certify.cli import options
from certify.cli.art import options as art


def study(
    data: art.Data,
    second: Annotated[
        Path | None, Option(help="Another dataset to test on. Default: DATA's other splits.")
    ] = None,
    positive: Annotated[list[str] | None, Option(help="Study only this class. Repeatable.")] = None,
    out: Annotated[Path, Option(help="The output folder.")] = Path("reports/study"),
    backbone: Annotated[str, Option(help=art.BACKBONES)] = art.DEFAULT_BACKBONE,
    config: art.Recipe = None,
    epochs: art.Epochs = None,
    generations: art.Generations = 10,
    population: art.Population = 30,
    queries: Annotated[int, Option(min=1, help="Queries per image at each epsilon.")] = 100,
    limit: art.Limit = None,
    trim_margins: art.TrimMargins = True,
    seed: options.Seed = 0,
    device: options.Device = None,
) -> None:
    """Train both classifiers for each class, and compare them under attack.

    Repeat the command to resume an interrupted study.
    """
    from certify.art.recipe import load_recipe
    from certify.art.study import run_study
    from certify.art.study_models import StudyOptions
    from certify.art.study_outputs import check_study_folder, study_tables, write_study
    from certify.cli.progress import progress_bars
    from certify.report.terminal import say, show_table

    check_study_folder(out)
    recipe = load_recipe("cnn", config, epochs=epochs)
    settings = StudyOptions(
        backbone, recipe, generations, population, queries, limit, trim_margins, seed, device
    )
    with progress_bars() as stages:
        result = run_study(data, second, positive or [], settings, out, stages)
    write_study(result, out)
    for title, (headers, rows) in study_tables(result).items():
        show_table(title, headers, rows)
    say(f"Table, plot and models: {out}")
