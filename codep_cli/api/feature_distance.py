"""`feature_distance`: distances between assets, from what describes them."""

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import polars as pl

from codep_cli.api.feature_inputs import dates_to_read, load_panel, selector_entries, within_range
from codep_cli.api.feature_metric import parse_metric
from codep_cli.api.feature_output import put_out_distances, save_features
from codep_cli.api.keywords import typed_keywords
from codep_cli.api.pair_output import Collected, Sink, side_files
from codep_cli.arrays import Floats
from codep_cli.errors import UsageError
from codep_cli.features.collapse import COPIES_TO_MEASURE, mean_distances, one_row_each
from codep_cli.features.fills import plan_fills, with_filled_levels
from codep_cli.features.metrics import Metric
from codep_cli.features.query import FeatureQuery, listed
from codep_cli.features.selector import default_columns, select_columns
from codep_cli.features.snapshots import Snapshots
from codep_cli.features.survey import Survey
from codep_cli.messages import warn
from codep_cli.pairs.layout import Layout
from codep_cli.pairs.source import PairSource
from codep_cli.reading.frames import is_path
from codep_cli.reading.options import ReadOptions
from codep_cli.scheduling.blocks import Progress, ignore_progress
from codep_cli.scheduling.resources import Resources
from codep_cli.scheduling.stopwatch import Stopwatch
from codep_cli.series.table import Omission
from codep_cli.writing.atomic import check_targets
from codep_cli.writing.tables import check_side_table

_ARRAYS_PER_BLOCK = 5


class FeatureJob(NamedTuple):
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


@typed_keywords(FeatureQuery, Layout, ReadOptions)
def feature_distance(
    *data: Any,
    labels: bool = False,
    threads: int | None = None,
    memory: str | int | None = None,
    **options: Any,
) -> pl.DataFrame:
    """The distance of every pair of assets in frames, files, or one array.

    An array is assets × features, or dates × assets × features. The keywords are the flags of
    `codep feature-distance`, with `from_` for `--from`. `metric` may be a function of two rows,
    and `weights`, `returns` and `factors` may be frames or arrays.

    The result is laid out as by `matrix`. With `neighbours` it has the columns `asset`, `rank`,
    `neighbour` and `distance`; with `labels`, the one column `label`.
    """
    groups = [FeatureQuery.__annotations__, Layout.__annotations__, ReadOptions.__optional_keys__]
    asked, shape, reading = ({x: options[x] for x in options if x in group} for group in groups)
    resources = Resources.of(threads, memory)
    job = FeatureJob(data, FeatureQuery(**asked), cast(ReadOptions, reading), resources)
    if labels:
        return pl.DataFrame({"label": column_labels(job)})
    layout = layout_for(job.query, Layout(**shape))
    check_targets([*side_files(layout), *job.own_targets()], job.input_paths())
    collected = Collected(resources, every_pair=layout.every_pair and not job.query.neighbours)
    run_feature_distance(job, layout, collected.sink)
    return collected.frame()


def layout_for(query: FeatureQuery, layout: Layout) -> Layout:
    """Neighbours are a list, and leave no room for another layout."""
    if not query.neighbours:
        return layout
    if layout.ranked or layout.against is not None or layout.needs_tree:
        raise UsageError(
            "--neighbours is a table of its own, so it takes no --top-k, --tau, --against, "
            "--order cluster, --linkage or --plot. For one asset, give --against NAME --top-k K."
        )
    return replace(layout, long=True)


def column_labels(job: FeatureJob) -> list[str]:
    return [column.entry for column in _selected(job)[0].columns]


def run_feature_distance(
    job: FeatureJob, layout: Layout, sink: Sink, progress: Progress = ignore_progress
) -> dict[str, Any]:
    """Hand the table to `sink`, write the other outputs, and return the stats."""
    query, metric = job.query, parse_metric(job.query.metric)
    if metric.function:  # it may not expect threads, and would gain nothing from them
        job = job._replace(resources=replace(job.resources, threads=1))
    resources, watch = job.resources, Stopwatch("Read", "Prepare", "Score", "Write")
    with watch.stage("Read"):
        snapshots, start, omissions = _selected(job)
        dates, weights = dates_to_read(snapshots.panel, start, query, job.reading, resources)
    count, width = len(snapshots.panel.assets), len(snapshots.columns)
    with watch.stage("Prepare"):
        resources.require(COPIES_TO_MEASURE * 8 * count * width, f"{count:,} × {width:,} features")
        stacked = query.collapse == "stack"
        survey = Survey(snapshots, dates, query.scale, resources.threads, at_every_date=stacked)
    if query.collapse == "distances" and len(dates) > 1:
        with watch.stage("Score"):
            rows, between = None, mean_distances(survey, weights, metric, resources, progress)
        progress = ignore_progress
    else:
        with watch.stage("Prepare"):
            rows = one_row_each(survey, query.collapse, weights, metric, resources)
            between, width = metric.of(rows, survey.names).between, rows.shape[1]
    source = _source(survey, metric, between, width)
    similarity = query.chosen_similarity(metric.name)
    if query.features_output is not None:
        by_date = query.collapse in ("stack", "distances") and survey.panel.dates is not None
        with watch.stage("Write"):
            save_features(survey, None if by_date else rows, query.features_output)
    pairs = put_out_distances(source, similarity, query, layout, sink, resources, progress, watch)
    stats = survey.stats()
    stats["leftOut"] += [
        {"kind": kind, "name": name, "reason": reason}
        for kind, names, reason in omissions
        for name in names
    ]
    return watch.stats() | {"metric": metric.label, "collapse": query.collapse} | stats | pairs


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
    survey: Survey, metric: Metric, between: Callable[[slice, slice], Floats], width: int
) -> PairSource:
    side = metric.side(width)
    held = min(side, len(survey.names))
    causes = ["an asset's values are all equal"] * metric.kind.may_be_empty
    causes += ["two assets share no date"] * survey.has_gaps
    return PairSource(
        survey.names,
        metric.label,
        lambda rows, columns: (between(rows, columns), survey.shared_dates(rows, columns)),
        side,
        8 * held * (_ARRAYS_PER_BLOCK * held + width + len(survey.dates)),
        any_size=True,
        undefined_when=f" where {' or '.join(causes)}",
    )
