"""`feature_distance`: distances between assets, from what describes them."""

import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Floats
from codep_cli.choices import METRICS
from codep_cli.errors import UsageError
from codep_cli.features.collapse import COPIES_TO_MEASURE, mean_distances, one_row_each
from codep_cli.features.elementwise_metrics import ChiSquared, Elementwise, Minkowski, Overlap
from codep_cli.features.fills import plan_fills, with_filled_levels
from codep_cli.features.inputs import dates_to_read, load_panel, selector_entries, within_range
from codep_cli.features.metrics import CustomMetric, Distances, Metric
from codep_cli.features.output import feature_frames, put_out_distances
from codep_cli.features.prepared import PreparedPanel
from codep_cli.features.product_metrics import (
    Angular,
    Correlation,
    Cosine,
    EuclideanDistances,
    Hellinger,
)
from codep_cli.features.query import FeatureQuery, listed
from codep_cli.features.selector import default_columns, select_columns
from codep_cli.features.snapshots import Snapshots
from codep_cli.keywords import public
from codep_cli.messages import warn
from codep_cli.options.declaration import picked
from codep_cli.options.features import FeatureOptions
from codep_cli.options.pairs import LayoutOptions
from codep_cli.options.shared import ReadOptions
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.lists.against import Against, files_among
from codep_cli.pairs.output import PairListener, PairSink, side_files
from codep_cli.pairs.source import PairSource
from codep_cli.reading.formats.opening import is_path
from codep_cli.runtime.blocks import Progress, ignore_progress
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.series.table import Omission
from codep_cli.writing.tables import check_side_table, save_table

_KINDS: dict[str, type[Distances]] = {
    "angular": Angular,
    "cosine": Cosine,
    "correlation": Correlation,
    "euclidean": EuclideanDistances,
    "sqeuclidean": EuclideanDistances,
    "minkowski": Minkowski,
    "jaccard": Overlap,
    "braycurtis": Overlap,
    "chisq": ChiSquared,
    "hellinger": Hellinger,
    "cityblock": Elementwise,
    "chebyshev": Elementwise,
    "hamming": Elementwise,
}
_SAME_AS = {1.0: "cityblock", 2.0: "euclidean"}

_ARRAYS_PER_BLOCK = 5


def parse_metric(metric: str | Callable[..., float]) -> Metric:
    if callable(metric):
        return Metric(
            "own", getattr(metric, "__name__", "the metric"), CustomMetric, function=metric
        )
    module, _, function = str(metric).partition(":")
    if function[:1].isidentifier() and module.strip().lower() not in _KINDS:
        return Metric("own", metric, CustomMetric, function=_imported(metric))
    choice = METRICS.parse(metric)
    power = choice.number(0)
    if 0 < power < 1:
        raise UsageError(f"--metric minkowski:P needs P of 1 or more; not {power:g}.")
    name = _SAME_AS.get(power, choice.name)
    return Metric(name, choice.label, _KINDS[name], power)


def _imported(name: str) -> Callable[..., float]:
    # Last, so that a file in the working directory cannot stand in for an installed library.
    before = sys.path.copy()
    sys.path.append(os.getcwd())
    try:
        function = resolve_name(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise UsageError(f"--metric {name} cannot be imported. {cause}") from error
    finally:
        sys.path[:] = before
    if not callable(function):
        raise UsageError(f"--metric {name} is not a function.")
    return function


class FeatureJob(NamedTuple):
    """The inputs and settled options of one `feature-distance` run."""

    sources: Sequence[Any]
    query: FeatureQuery
    reading: ReadOptions
    resources: Resources

    def input_paths(self) -> list[str]:
        query = self.query
        inputs = [*self.sources, query.select_file, query.weights, query.returns, query.factors]
        return [os.fsdecode(source) for source in inputs if is_path(source)]

    def own_targets(self) -> list[str]:
        """The files besides those of a layout. Refuses any of an unknown kind."""
        asked = {
            "--similarity-output": self.query.similarity_output,
            "--features-output": self.query.features_output,
        }
        targets = {flag: os.fsdecode(path) for flag, path in asked.items() if path is not None}
        for flag, target in targets.items():
            check_side_table(flag, target)
        return list(targets.values())


@public(FeatureOptions)
def feature_distance(
    *data: Any, listener: PairListener | None = None, **options: Unpack[FeatureOptions]
) -> pl.DataFrame:
    """Measure how far apart assets are by what describes them: sector, size, loadings.

    Parameters
    ----------
    *data : frames or paths, or one array
        A row for each asset, or for each date and asset. An array is assets × features, or
        dates × assets × features.
    {options}
    listener : PairListener, optional
        How the command shows progress and writes the pairs as they come.

    Returns
    -------
    polars.DataFrame
        Laid out as by `matrix`. With `neighbours`, the columns `asset`, `rank`, `neighbour` and
        `distance`; with `labels`, the one column `label`; with `features`, the values that
        the metric reads.

    Notes
    -----
    `weights`, `returns` and `factors` may be frames or arrays. These may be functions: `metric`, of
    two rows; `weights`, of the dates; `similarity`, of the square of distances; and `produce`, of
    the returns (dates × assets) and any factors.

    Examples
    --------
    >>> panel = {"asset": ["a", "b", "c"], "size": [1, 2, 9]}
    >>> feature_distance(panel, metric="euclidean", neighbours=1)["neighbour"].to_list()
    ['b', 'a', 'b']
    """
    listener, query = listener or PairListener(), FeatureQuery(**picked(options, FeatureQuery))
    resources = Resources.of(options.get("threads"), options.get("memory"))
    job = FeatureJob(data, query, picked(options, ReadOptions), resources)
    if options.get("labels"):
        return pl.DataFrame({"label": [column.entry for column in _selected(job)[0].columns]})
    layout, only_features = PairLayout(**picked(options, LayoutOptions)), options.get("features")
    if only_features and (layout != PairLayout() or query.chosen_similarity()):
        raise UsageError(
            "--features gives no pairs, so it takes no flag that lays them out. "
            "--features-output FILE writes the features beside them."
        )
    if layout.clusters and query.chosen_similarity():
        raise UsageError(
            "--clusters gives no pairs, and goes by distances. Leave out --similarity."
        )
    layout = replace(layout, long=True) if only_features else layout
    targets = [*side_files(layout), *job.own_targets()]
    inputs = job.input_paths() + files_among(layout.against_names)
    sink = listener.sink(layout, resources, inputs, targets)
    listener.stats = _run(job, None if only_features else layout, sink, listener.progress)
    return listener.frame()


def _run(
    job: FeatureJob, layout: PairLayout | None, sink: PairSink, progress: Progress
) -> dict[str, Any]:
    """Hand the table to `sink`, or without a layout the features. Return the stats."""
    query, metric = job.query, parse_metric(job.query.metric)
    if metric.function:  # it may not expect threads, and would gain nothing from them
        job = job._replace(resources=replace(job.resources, threads=1))
    resources, stopwatch = job.resources, Stopwatch("Read", "Prepare", "Score", "Write")
    with stopwatch.stage("Read"):
        snapshots, start, omissions = _selected(job)
        dates, weights = dates_to_read(snapshots.panel, start, query, job.reading, resources)
    count, width = len(snapshots.panel.assets), len(snapshots.columns)
    with stopwatch.stage("Prepare"):
        resources.require(COPIES_TO_MEASURE * 8 * count * width, f"{count:,} × {width:,} features")
        stacked = query.collapse == "stack"
        prepared = PreparedPanel(
            snapshots, dates, query.scale, resources.threads, at_every_date=stacked
        )
        rows = None
        if query.collapse != "distances" or len(dates) == 1:
            rows = one_row_each(prepared, query.collapse, weights, metric, resources)
    by_date = query.collapse in ("stack", "distances") and prepared.panel.dates is not None
    features, pairs = partial(feature_frames, prepared, None if by_date else rows), {}
    if layout:
        against = Against.of(layout.against_names, prepared.names)
        order = against.order if against else None
        if rows is None:
            with stopwatch.stage("Score"):
                between = mean_distances(prepared, weights, metric, resources, progress, order)
            progress = ignore_progress
        else:
            with stopwatch.stage("Prepare"):
                ordered, width = rows if order is None else rows[order], rows.shape[1]
                between = metric.of(ordered, _in_order(prepared.names, against)).between
        source = _source(prepared, metric, between, width, against)
    with stopwatch.stage("Write"):
        if query.features_output is not None:
            save_table(features(), os.fsdecode(query.features_output))
        if not layout:
            sink.take(features)
    if layout:
        similarity = query.chosen_similarity(metric.name)
        pairs = put_out_distances(
            source, similarity, query, layout, sink, resources, progress, stopwatch
        )
    stats = prepared.stats()
    stats["leftOut"] += [
        {"kind": kind, "name": name, "reason": reason}
        for kind, names, reason in omissions
        for name in names
    ]
    return stopwatch.stats() | {"metric": metric.label, "collapse": query.collapse} | stats | pairs


def _selected(job: FeatureJob) -> tuple[Snapshots, int, list[Omission]]:
    """The chosen columns, the first date to read, and what the inputs hold besides."""
    query = job.query
    entries = selector_entries(query, job.resources)
    panel, omissions = load_panel(job.sources, query, job.reading, job.resources)
    policies = plan_fills(panel, listed(query.fill))
    panel = with_filled_levels(panel, policies)
    if entries is None:
        columns, passed_over = default_columns(panel)
        omissions += passed_over
    else:
        columns = select_columns(panel, entries, strict=query.strict)
        omissions = [x for x in omissions if x.kind != "column" or set(x.names) & set(entries)]
    for omission in omissions:
        if omission.names:
            warn(omission.sentence())
    carries = any(policy.name == "ffill" for policy in policies)
    panel, start = within_range(panel, query, carries=carries)
    return Snapshots(panel, columns, policies), start, omissions


def _source(
    prepared: PreparedPanel,
    metric: Metric,
    between: Callable[[slice, slice], Floats],
    width: int,
    against: Against | None,
) -> PairSource:
    side = metric.side(width)
    held = min(side, len(prepared.names))
    causes = ["an asset's values are all equal"] * metric.kind.may_be_empty
    causes += ["two assets share no date"] * prepared.has_gaps
    order = against.order if against else np.arange(len(prepared.names))
    return PairSource(
        _in_order(prepared.names, against),
        metric.label,
        lambda rows, columns: (
            between(rows, columns),
            prepared.shared_dates(order[rows], order[columns]),
        ),
        side,
        8 * held * (_ARRAYS_PER_BLOCK * held + width + len(prepared.dates)),
        any_size=True,
        against=against,
        undefined_when=f" where {' or '.join(causes)}",
    )


def _in_order(names: Sequence[str], against: Against | None) -> Sequence[str]:
    return [names[asset] for asset in against.order] if against else names
