"""Writing a study as tables, a plot and JSON."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from certify.art.study import Row, Study
from certify.files import write_whole
from certify.overwriting import FileType, check_output
from certify.report.markdown import escape, table
from certify.report.plots import to_svg

_NAMES = {"cnn": "CNN", "brain": "Brain Programming"}
_COLOURS = {"cnn": "#d55e00", "brain": "#0072b2"}
_LINES = {"fgsm": ("FGSM", "o-"), "noise": ("noise", "s:"), "direct": ("direct attack", "^--")}


def study_tables(study: Study) -> dict[str, tuple[list[str], list[list[str]]]]:
    """Return the headers and rows for each collection and classifier, by table title."""
    headers = ["medium", "clean", *(name for name, _ in _LINES.values())]
    sizes = ", ".join(map(str, study.epsilons))
    tables = {}
    for collection, kind in dict.fromkeys((row.collection, row.classifier) for row in study.rows):
        rows = [row for row in study.rows if (row.collection, row.classifier) == (collection, kind)]
        title = f"{_NAMES[kind]} on {collection}: balanced accuracy in %, at epsilon {sizes}"
        tables[title] = (
            headers,
            [
                [row.medium, *map(_percents, ([row.clean], row.fgsm, row.noise, row.direct))]
                for row in (*rows, _mean(rows))
            ],
        )
    return tables


def check_study_folder(out: Path) -> None:
    """Check, before the study starts, that `write_study` may write its files."""
    check_output(out / "study.md", FileType.STUDY_TABLE)
    check_output(out / "study.svg", FileType.SVG)
    check_output(out / "study.json", FileType.STUDY_JSON)


def write_study(study: Study, out: Path) -> None:
    """Write study.md, study.svg and study.json."""
    sections = [f"{escape(title)}\n\n{table(*body)}" for title, body in study_tables(study).items()]
    write_whole(out / "study.md", "\n\n".join(sections) + "\n")
    write_whole(out / "study.svg", _plot(study))
    write_whole(out / "study.json", study.model_dump_json(indent=1))


def _percents(shares: list[float]) -> str:
    return " ".join(f"{100 * share:2.0f}" for share in shares)


def _mean(rows: list[Row]) -> Row:
    means = {
        key: np.mean([getattr(row, key) for row in rows], axis=0).tolist()
        for key in ("clean", *_LINES)
    }
    return rows[0].model_copy(update={"medium": "(mean)", **means})


def _plot(study: Study) -> str:
    collections = list(dict.fromkeys(row.collection for row in study.rows))
    media = list(dict.fromkeys(row.medium for row in study.rows))
    figure = Figure(
        figsize=(max(2.3 * len(media), 7), 2.2 * len(collections) + 0.8), layout="constrained"
    )
    grid = figure.subplots(len(collections), len(media), sharex=True, sharey=True, squeeze=False)
    for row in study.rows:
        axes = grid[collections.index(row.collection), media.index(row.medium)]
        axes.set_title(f"{row.medium}, {row.collection}", fontsize=10, parse_math=False)
        for key, (name, style) in _LINES.items():
            shares = 100 * np.array([row.clean, *getattr(row, key)])
            label = f"{_NAMES[row.classifier]}, {name}"
            axes.plot(
                shares,
                style,
                color=_COLOURS[row.classifier],
                markersize=3.5,
                label=label,
                clip_on=False,
            )
        axes.set_xticks(range(len(study.epsilons) + 1), ["0", *map(str, study.epsilons)])
        axes.set_ylim(0, 100)
        axes.spines[["top", "right"]].set_visible(False)
    figure.supxlabel("Epsilon, of 255", fontsize=10)
    figure.supylabel("Balanced accuracy, %", fontsize=10)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), ncols=2, loc="outside upper center", frameon=False
    )
    return to_svg(figure)
