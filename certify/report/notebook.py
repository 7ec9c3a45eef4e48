"""A report's summary for a notebook.

Notebooks are shared together with their outputs, so the summary never shows the dataset's images.
It has no script and no style sheet, which would apply to the whole notebook.
"""

from certify.evaluation.model import Report
from certify.report import tables
from certify.report.html import render_page


def render_summary(report: Report, warning: str | None) -> str:
    """Return the claim and the main tables as an HTML fragment. `warning` is shown first."""
    return render_page("notebook.html", report=report, tables=tables, warning=warning)
