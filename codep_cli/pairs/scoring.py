"""Makes a source of pairs from a table of series and a measure."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np

from codep_cli.arrays import Floats, Ints32
from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.lists.against import Against
from codep_cli.pairs.lists.pair_list import PairList
from codep_cli.pairs.lists.significance import PairTest
from codep_cli.pairs.loading import PairSeries
from codep_cli.pairs.measures import blocks as cells
from codep_cli.pairs.measures.lagged import LagSearch, lags_for, rows_left_by
from codep_cli.pairs.measures.scorer import Sample, ScorerSettings, parse_bins
from codep_cli.pairs.measures.table import MEASURES, PairMeasure, parse_measure
from codep_cli.pairs.output import Arranged, Budget, arrange
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.source import CellScorer, PairSource
from codep_cli.pairs.squares.spectrum import cleaned
from codep_cli.pairs.squares.square import Square
from codep_cli.runtime.blocks import Progress, ignore_progress
from codep_cli.runtime.checkpoint import Checkpoint, fingerprint
from codep_cli.runtime.resources import Resources
from codep_cli.series.steps import PairSteps
from codep_cli.series.table import SeriesTable
from codep_cli.series.transforms import look_back, parse_transforms


@dataclass(frozen=True)
class MatrixQuery:
    """Which measure a matrix is of, and how its series are prepared."""

    measure: PairMeasure
    lags: tuple[int, ...]
    bins: str | int
    min_rows: int | None
    seed: int
    is_over_time: bool  # whether a lag or a transform takes the rows for times

    @classmethod
    def of(cls, options: Mapping[str, Any], layout: PairLayout) -> "MatrixQuery":
        """Refuses, before any file is read, what no data could answer."""
        measure, tau = parse_measure(options.get("measure", "angular")), layout.tau
        query = cls(
            measure,
            lags_for(options.get("lags"), [measure]),
            options.get("bins", "auto"),
            options.get("min_rows"),
            options.get("seed", 0),
            "lags" in options or look_back(parse_transforms(options.get("transform"))) > 0,
        )
        require_at_least("--min-rows", query.min_rows, 2)
        require_at_least("--seed", query.seed, 0)
        parse_bins(query.bins, 2)
        if tau is not None and not measure.low <= tau <= max(measure.high, 1):
            span = f"{measure.low:g} to {measure.high:.3g}"
            raise UsageError(f"--tau {tau:g} is outside the range of {measure.name}, {span}.")
        if layout.fdr and not measure.has_test:
            tested = ", ".join(name for name, each in MEASURES.items() if each.has_test)
            raise UsageError(f"--fdr needs a measure with a test ({tested}); not {measure.name}.")
        if layout.cleans and not measure.correlation:
            raise UsageError(
                "--denoise and --detone need a correlation or an angular distance; not "
                f"{measure.name}."
            )
        if layout.cleans and query.lags:
            raise UsageError("--denoise and --detone need all pairs at one lag. Leave out --lags.")
        return query


@dataclass(frozen=True)
class Scoring:
    """What it takes to score blocks, here or on a worker."""

    values: Floats
    steps: PairSteps | None
    measures: dict[str, PairMeasure]  # by the label of a source: the one asked for, then its tree's
    settings: ScorerSettings
    min_rows: int
    lags: tuple[int, ...]  # that are tried

    @classmethod
    def of(cls, series: PairSeries, query: MatrixQuery, layout: PairLayout) -> "Scoring":
        table, measure = series.table, query.measure
        if table.n_series < 2:
            raise DataError(f"{table.source}: a matrix needs two series, and there is one.")
        used = {measure.label: (layout.cleans and measure.correlation) or measure}
        if measure.clusters_on and layout.needs_tree:
            used[measure.clusters_on] = MEASURES[measure.clusters_on]
        # Unless the user has chosen the left sides, the order of the columns must not matter.
        signs = (1,) if layout.against else (1, -1)
        lags = tuple(sorted({sign * lag for lag in query.lags for sign in signs}))
        n_rows = rows_left_by(lags, table.n_rows, table.source)
        settings = ScorerSettings(parse_bins(query.bins, table.n_rows), query.seed)
        min_rows = query.min_rows or cells.usual_min_rows(n_rows)
        return cls(table.values, series.steps, used, settings, min_rows, lags)

    def __call__(self, resources: Resources) -> dict[str, CellScorer]:
        resources.require(self.bytes, "Preparing the series")
        return self.prepared(Sample(self.values), resources.threads)

    @property
    def bytes(self) -> int:
        shape = (0, 0) if self.lags else self.values.shape
        return sum(cells.preparation_bytes(each, *shape) for each in self.measures.values())

    def prepared(self, sample: Sample, threads: int) -> dict[str, CellScorer]:
        def scorer(measure: PairMeasure) -> CellScorer:
            if self.lags:
                search = LagSearch(measure, self.settings, self.min_rows, self.lags)
                return partial(search.cells, sample.values)
            settings = replace(self.settings, threads=threads)
            return cells.MeasureMatrix(sample, measure, settings, self.min_rows, self.steps).cells

        return {label: scorer(measure) for label, measure in self.measures.items()}

    def claim(
        self,
        checkpoint: Checkpoint,
        table: SeriesTable,
        layout: PairLayout,
        against: Against | None,
    ) -> None:
        # A square and the lists that are cut from it share their blocks.
        is_whole = layout.needs_tree or layout.cleans
        cut = [None] * 3 if is_whole else [layout.top_k, layout.tau, layout.against]
        label, scored = next(iter(self.measures.items()))
        asked = [label, self.settings.bins, self.settings.seed, self.min_rows, cut]

        def of_data(values: Floats, levels: Floats | None = None) -> str:
            order: Any = against.input_order if against else slice(None)
            own = fingerprint(np.array(table.names, object)[order].tolist(), values[order])
            return own if levels is None else fingerprint(own, levels[order])

        job = {"command": "matrix", "query": fingerprint(*asked)}
        data = of_data(table.values, self.steps.levels if self.steps else None)
        if self.steps:
            # Releases up to 0.2.0 took no step across a gap, so their scores are of no use.
            checkpoint.start_again_if(**job, data=of_data(self.steps.adjacent_only()))
        if against:  # and they took its series one by one, in other blocks
            checkpoint.start_again_if(**job, data=data)
        chosen = against and against.order[: against.n_chosen].tolist()
        more = [chosen, self.lags, not is_whole and layout.fdr, scored.label != label]
        checkpoint.claim(command="matrix", query=fingerprint(*asked, *more * any(more)), data=data)

    def source(
        self,
        table: SeriesTable,
        sample: Sample,
        query: MatrixQuery,
        layout: PairLayout,
        prepared: Mapping[str, CellScorer],
        **traits: Any,
    ) -> PairSource:
        """`prepared` may be filled later. The `traits` are further fields of the source."""
        checkpoint, shape = traits.get("checkpoint"), table.values.shape
        saved_side = checkpoint.state.get("side") if checkpoint else None
        short = sample.counts < self.min_rows

        def source_of(measure: PairMeasure) -> PairSource:
            other = MEASURES.get(measure.clusters_on or "")
            return PairSource(
                table.names,
                measure.label,
                lambda rows, columns: prepared[measure.label](rows, columns),
                saved_side or cells.block_side(measure, table.n_rows),
                cells.block_bytes(measure, *shape)
                + (cells.patching_bytes(measure, *shape) if self.steps else 0)
                + (cells.lagging_bytes(measure, *shape) if self.lags else 0),
                largest_first=measure.largest_first,
                signed=measure.kind == "correlation",
                distance=source_of(other) if other else partial(cells.as_distance, measure),
                min_shared=self.min_rows,
                sharing_advice=table.resampling_advice()
                if 2 * sample.counts.max() <= table.n_rows
                else "",
                undefined_when=f" where a series is {measure.undefined_if} on the shared rows",
                too_short=list(compress(table.names, short)),
                never_defined=list(compress(table.names, ~sample.varied & ~short)),
                lags=query.lags,
                **traits,
            )

        measure = query.measure
        if layout.fdr or measure.for_levels:
            is_timed = query.is_over_time or table.index.dtype.kind == "M"
            traits["test"] = PairTest(
                sample.values, measure, len(self.lags) or 1, is_timed, table.fitted_share
            )
        if measure.for_levels:
            traits["details"] = partial(self._hedges, measure)
        if measure.keeps_sign and not (layout.cleans or sample.have_the_same_gaps()):
            traits["correlations"] = partial(cells.as_correlation, measure)
        return source_of(measure)

    def _hedges(self, measure: PairMeasure, pairs: PairList) -> dict[str, Floats]:
        from codep_cli.pairs.measures.cointegration import hedges

        found = hedges(self.values, self.steps, measure, pairs.a, pairs.b)
        return {name: np.where(np.isnan(pairs.values), np.nan, own) for name, own in found.items()}


def arrange_series(
    source: PairSource, measure: PairMeasure, layout: PairLayout, budget: Budget, progress: Progress
) -> Arranged:
    """As `arrange`, after any change to the eigenvalues. For that, `source` gives correlations."""
    if not layout.cleans:
        return arrange(source, layout, budget, progress)
    from codep_cli.pairs.measures.pearson import from_correlations

    measured = Square.of(PairScan.of_all(source, budget.threads, progress), counts=True)
    square, stats = cleaned(measured, layout.denoise, layout.detone)
    del measured

    def cleaned_cells(rows: slice, columns: slice) -> tuple[Floats, Ints32]:
        rho, shared, *_ = square.cells(rows, columns)
        return from_correlations(measure.name, rho.copy()), shared

    stored = replace(
        source.stored(cleaned_cells),
        names=square.names,
        undefined_when=" where --detone leaves nothing of a series",
        never_defined=(),
    )
    arranged = arrange(stored, layout, budget, ignore_progress)
    return arranged._replace(stats={**arranged.stats, **stats})
