"""Fill the report's template. Jinja escapes every value, so names stay text."""

import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from codep_cli.messages import counted
from codep_cli.writing.atomic import replacing
from codep_cli.writing.outline import labelled_rows
from codep_cli.writing.report import charts
from codep_cli.writing.report.content import LONGEST_NAME, Page
from codep_cli.writing.search_results import decimals_for


def save_page(page: Page, target: str) -> None:
    templates = Environment(
        loader=PackageLoader("codep_cli.writing.report", "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    decimals = decimals_for(page.best["similarity"])
    templates.filters |= {
        "counted": counted,
        "short": _short,
        "figure": _figure,
        "score": lambda value: _figure(value, decimals),
    }
    dated_rows = labelled_rows(page.split.whole)
    templates.globals |= {"page": page, "charts": charts, "dated_rows": dated_rows, "zip": zip}
    results = [_with_terms(result) for result in page.best.rows(named=True)]
    html = templates.get_template("page.html").render(results=results)
    with replacing(target) as file:
        file.write(html.encode(errors="backslashreplace"))


def _with_terms(result: dict[str, Any]) -> dict[str, Any]:
    """Add each member's name and sign, and the operator that stands before it in the relation."""
    names, n_left = result["lHeaders"] + result["rHeaders"], len(result["lHeaders"])
    signs = result.get("signs", [1] * len(names))
    operators = [" + " if sign > 0 else " − " for sign in signs]
    if n_left == len(names):
        operators = [" ~ "] * len(names)
    else:
        operators[n_left] = " ~ " if signs[n_left] > 0 else " ~ −"
    terms = list(zip(["", *operators[1:]], names, strict=True))
    best_part = None if result["jump"] is None else result["similarity"] - result["jump"]
    return result | {"names": names, "signs": signs, "terms": terms, "best_part": best_part}


def _short(name: str, most: int = LONGEST_NAME) -> str:
    """Names that share a beginning often differ at the end, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def _figure(value: float | None, decimals: int = 3) -> str:
    if value is None or math.isnan(value):
        return "–"
    plain = value == 0 or 1e-3 <= abs(value) < 1e6
    return (f"{value:.{decimals}f}" if plain else f"{value:.2e}").replace("-", "−")
