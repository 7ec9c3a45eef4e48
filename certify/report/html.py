"""`report.html`: one file that loads nothing and runs no script."""

import base64

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from certify.data.dataset import Dataset
from certify.evaluation.attack_model import Attack
from certify.evaluation.model import Report
from certify.proof.threat import LOCATIONS
from certify.report import text
from certify.report.attack_pictures import Strip
from certify.report.gallery import choose_cards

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
    return environment.get_template(template).render(text=text, locations=LOCATIONS, **values)


def render_html(
    report: Report,
    plots: dict[str, str],
    pictures: Dataset | None,
    attack: Attack | None,
    strips: list[Strip],
    warning: str | None,
) -> str:
    return render_page(
        "report.html",
        report=report,
        attack=attack,
        strips=strips,
        warning=warning,
        plots={name: svg.encode() for name, svg in plots.items()},
        gallery=choose_cards(report, pictures),
        pictures_wanted=pictures is not None,
        listed=sorted(report.images, key=lambda image: image.status == "evaluated")[:IMAGES_LISTED],
    )
