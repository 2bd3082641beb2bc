"""Tells when the leading results are not what they seem: untested, faded, or mere copies."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from codep_cli.detection.formatting import ResultFormatter
from codep_cli.messages import first_few, note, warn
from codep_cli.search.engine import Search
from codep_cli.series.diagnosis import LEADING
from codep_cli.series.split import Split

_COPY = 1 - 1e-12  # scores are compared to 12 decimals


def tell_doubts(
    found: Search, formatter: ResultFormatter, split: Split, options: Mapping[str, Any]
) -> None:
    query = found.problem.query
    if not len(found.results):
        return
    if query.lags and not {"holdout", "window", "null"} & set(options):
        note("The best of many lags scores high by chance. --holdout 0.3 and --null 99 test it.")
    is_tested = "holdout" in options and query.traits.standardises
    if not (is_tested or query.traits.predicts):
        return
    leading = formatter(next(found.results.batches(LEADING)), "lists")
    if query.traits.predicts and not query.lags:
        _warn_of_copies(leading)
    if is_tested:
        detrends = any(transform.name == "detrend" for transform in split.transforms)
        _warn_of_fading(leading, detrends)


def _warn_of_copies(leading: pl.DataFrame) -> None:
    copies = leading.filter(pl.col("similarity") >= _COPY, pl.col("rHeaders").list.len() == 1)
    pairs = [" and ".join(sorted(a + b)) for a, b in copies["lHeaders", "rHeaders"].rows()]
    if pairs:
        warn(
            f"Some series are copies, up to their unit: {first_few(list(dict.fromkeys(pairs)))}. "
            "If both come from one source, --exclude one to find what else explains the other."
        )


def _warn_of_fading(leading: pl.DataFrame, detrends: bool) -> None:
    score = pl.col("similarity")
    faded = leading.filter(score > 0, pl.col("holdout") < score / 2)
    if 2 * len(faded) <= len(leading):
        return
    relation, before, after = faded["relation", "similarity", "holdout"].row(0)
    lead = "The result keeps under half its score"
    if len(leading) > 1:
        lead = f"{len(faded)} of the {len(leading)} leading results keep under half their score"
    warn(
        f"{lead} on the held-out rows: {relation} goes from {before:.2f} to {after:.2f}. That is "
        "chance, or a change. More rows, or fewer members, lags and series, leave less to chance."
        + " The line of detrend may not fit the later rows: try without it."
        * detrends
    )
