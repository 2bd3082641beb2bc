"""Gathers a report's content and fills its template. Jinja escapes every value."""

import math
from pathlib import PurePath
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from codep_cli.detection.formatting import Findings, decimals_for
from codep_cli.detection.parameters import keywords_in
from codep_cli.detection.report import charts
from codep_cli.detection.report.content import LONGEST_NAME, ReportContent, ResultCharter
from codep_cli.messages import counted, first_few
from codep_cli.options.declaration import as_flags
from codep_cli.search.members import relation_operators
from codep_cli.writing.atomic import replacing
from codep_cli.writing.figures import labelled_rows

_MOST_LISTED = 2000
_TABLE_BYTES = 2_500_000
_CHARTED = 20
_RECURRING = 15
_BATCH = 200_000


def page_of(findings: Findings) -> ReportContent:
    searched = findings.split.searched
    query, bests = findings.query, findings.formatter.surrogate_bests
    # An escaped character takes up to five bytes.
    name_bytes = 12 + 5 * min(max(map(len, searched.names)), LONGEST_NAME)
    listed = min(_MOST_LISTED, _TABLE_BYTES // (350 + query.pattern.size * name_bytes))
    records = next(findings.results.batches(listed))
    best = findings.formatter(records, "lists")
    charter = ResultCharter(findings.split, query, findings.context.resources)
    return ReportContent(
        source=_source(findings.parameters["inputPath"]),
        query=query,
        flags=_flags(findings),
        split=findings.split,
        n_candidates=findings.n_candidates,
        n_results=findings.estimated_count or len(findings.results),
        n_results_estimated=findings.estimated_count is not None,
        n_surrogates=None if bests is None else len(bests),
        complete=findings.complete,
        trends=findings.trends,
        standardised=query.traits.standardises,
        pair_measure=charter.pair_query.measure,
        best=best,
        charted_results=charter.charted_results(records[:_CHARTED], best),
        recurring=_recurring(findings),
    )


def _source(paths: Any) -> str:
    named = [_file_name(path) for path in (paths if isinstance(paths, list) else [paths]) if path]
    return first_few([name for name in named if name != "-"], 3) or "the data"


def _file_name(path: str) -> str:
    """A report gets passed around, and a folder or a signed address is nobody else's business."""
    return PurePath(path.partition("?")[0] if "://" in path else path).name


def _flags(findings: Findings) -> list[str]:
    query, keywords = findings.query, keywords_in(findings.parameters)
    keywords |= {
        key: _file_name(keywords[key]) for key in ("groups", "positions") if key in keywords
    }
    for key in ("partition", "seed"):
        keywords[key] = keywords[key] or False
    keywords["join"] = keywords.get("join") == "inner" and "inner"
    lists = {
        key: ",".join(map(str, x)) for key, x in keywords.items() if isinstance(x, list | tuple)
    }
    asked = {"measure": query.measure, "pattern": str(query.pattern)} | keywords | lists
    return [" ".join(words) for words in as_flags(asked)]


def _recurring(findings: Findings) -> list[tuple[str, int]]:
    """Counted over all results, also those that the table has no room for."""
    names = findings.split.searched.names
    counts = np.zeros(len(names), np.int64)
    for records in findings.results.batches(_BATCH):
        members = records["members"]
        series = findings.query.members.series(members[members >= 0])
        counts += np.bincount(series, minlength=len(names))
    leaders = np.argsort(-counts, kind="stable")[:_RECURRING]
    return [(names[series], int(counts[series])) for series in leaders if counts[series]]


def save_page(page: ReportContent, target: str) -> None:
    templates = Environment(
        loader=PackageLoader("codep_cli.detection.report", "templates"),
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
    terms = list(zip(relation_operators(signs, n_left, "−"), names, strict=True))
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
