"""`report.html`: one file that loads nothing, and runs only the script of its object table."""

import base64
import hashlib
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from certify.data.dataset import Dataset
from certify.evaluation.attack_model import Attack
from certify.evaluation.model import Report
from certify.proof.threat import LOCATIONS
from certify.report import tables, text
from certify.report.attack_pictures import Strip
from certify.report.gallery import choose_cards
from certify.report.object_columns import object_columns

# Keeps the page small on any dataset; report.json lists every image.
IMAGES_LISTED = 5000


def render_page(template: str, **values: object) -> str:
    """Fill in one of the templates. Every value is escaped, so users' text stays text."""
    environment = Environment(
        loader=PackageLoader("certify.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else text.printable(value),
    )
    environment.filters["base64"] = lambda content: Markup(base64.b64encode(content).decode())
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment.get_template(template).render(text=text, locations=LOCATIONS, **values)


def render_html(
    report: Report,
    plots: dict[str, str],
    pictures: Dataset | None,
    attack: Attack | None,
    strips: list[Strip],
    warning: str | None,
) -> str:
    """Return the page.

    Args:
        report: The figures.
        plots: The SVG text of each plot, by file name.
        pictures: The dataset whose images the gallery shows, or None to leave them out.
        attack: The results of an attack on this report, if there was one.
        strips: The examples of that attack.
        warning: Shown first, if an attack broke a certificate.
    """
    script = files("certify.report").joinpath("templates/objects.js").read_text("utf-8")
    return render_page(
        "report.html",
        tables=tables,
        columns=object_columns(report),
        script=Markup(script),
        script_hash=hashlib.sha256(script.encode()).digest(),
        report=report,
        attack=attack,
        strips=strips,
        warning=warning,
        plots={name: svg.encode() for name, svg in plots.items()},
        gallery=choose_cards(report, pictures),
        pictures_wanted=pictures is not None,
        listed=sorted(report.images, key=lambda image: image.status == "evaluated")[:IMAGES_LISTED],
    )
