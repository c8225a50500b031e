"""Filling in the Jinja templates in `evaluating/templates`."""

from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfseg.evaluating.report import charts, text
from mfseg.metrics.figures import FAMILIES, FIGURES
from mfseg.storage.files import write_text

if TYPE_CHECKING:
    from jinja2 import Environment

GLOBALS = {
    "CHART_WIDTH": charts.WIDTH,
    "CHART_BOTTOM": charts.BOTTOM,
    "FAMILIES": FAMILIES,
    "FIGURES": FIGURES,
    "counted": text.counted,
    "figure_text": text.figure_text,
    "figure_titles": lambda names: [FIGURES[name].title for name in names],
    "interval_text": text.interval_text,
    "verdict": text.verdict,
}


def write_page(path: Path, template: str, **values: Any) -> None:
    """Render `template` to `path`. Every value is escaped, and a name that the template lacks is an error."""
    write_text(path, _environment().get_template(template).render(values))


@cache
def _environment() -> "Environment":
    # Imported late, because `mfseg models` loads this package and writes no page.
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("mfseg.evaluating"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_rounded,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(GLOBALS)
    environment.filters["thousands"] = "{:,}".format
    return environment


def _rounded(value: Any) -> Any:
    """Write a float with five digits, which is enough for any position in a chart."""
    return f"{value:.5g}" if isinstance(value, float) else value
