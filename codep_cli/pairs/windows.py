"""`matrix --window`: a list of pairs for each window, one after another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import polars as pl

from codep_cli.errors import DataError
from codep_cli.messages import held_warnings, warn
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.lists.pair_list import value_columns
from codep_cli.pairs.lists.ranking import PairFilter
from codep_cli.pairs.loading import PairSeries
from codep_cli.pairs.measures.rolling import can_roll, rolled, window_batches
from codep_cli.pairs.measures.scorer import Sample
from codep_cli.pairs.output import Arranged, Budget
from codep_cli.pairs.scan import PairCounts, PairScan, part_of
from codep_cli.pairs.scoring import MatrixQuery, Scoring, arrange_series
from codep_cli.runtime.blocks import Progress, map_blocks
from codep_cli.series.table import SeriesTable
from codep_cli.series.windows import Windows


def window_bounds(table: SeriesTable, runs: Sequence[slice]) -> pl.DataFrame:
    """The columns `from` and `to`, with a row for each run of rows."""
    ends = {"from": [run.start for run in runs], "to": [run.stop - 1 for run in runs]}
    return pl.DataFrame({name: table.index[rows].astype(str) for name, rows in ends.items()})


@dataclass
class WindowLists:
    """The lists of all windows. `scan` has the first one's source, and sums up their tallies."""

    series: PairSeries
    query: MatrixQuery
    layout: PairLayout
    windows: Windows
    scan: PairScan
    budget: Budget
    _stats: dict[str, Any] = field(default_factory=dict)

    def arranged(self) -> Arranged:
        return Arranged(self._frames, self.scan, stats=self._stats)

    def _frames(self) -> Iterator[pl.DataFrame]:
        table, layout, source = self.series.table, self.layout, self.scan.source
        runs = self.windows.over(table.n_rows, table.source)
        self.scan.tally, bounds = PairCounts(), window_bounds(table, runs)
        self._stats["nWindows"] = len(runs)
        n_left = source.against.n_chosen if source.against else table.n_series
        is_plain = not (layout.fdr or layout.neighbours or layout.cleans or self.query.lags)
        is_cut = not (self.series.steps or self.series.refits)
        if (
            is_plain
            and is_cut
            and can_roll(self.query.measure, n_left * table.n_series, self.windows)
        ):
            return self._many_at_once(bounds, n_left)
        return self._one_by_one(runs, bounds)

    def _one_by_one(self, runs: Sequence[slice], bounds: pl.DataFrame) -> Iterator[pl.DataFrame]:
        scan, warned = self.scan, dict[str, str]()
        if self.layout.fdr:
            self._stats["nDiscoveries"] = 0
        for done, (run, (first, last)) in enumerate(zip(runs, bounds.iter_rows(), strict=True)):
            place = f"In the window from {first} to {last}"
            try:
                with held_warnings() as held:
                    arranged = self._window(run, part_of(scan.progress, done, len(runs)))
            except DataError as error:
                raise DataError(f"{place}: {error.message}") from error
            warned |= {place: " ".join(held)} if held else {}
            for frame in arranged.frames():
                yield frame.hstack(bounds[np.full(frame.height, done)])
            scan.tally = scan.tally.merge(arranged.scan.tally)
            if self.layout.fdr:
                self._stats["nDiscoveries"] += arranged.stats["nDiscoveries"]
        for place, message in list(warned.items())[:1]:
            warn(f"{place}{f' and {len(warned) - 1:,} more' * (len(warned) > 1)}: {message}")

    def _window(self, rows: slice, progress: Progress) -> Arranged:
        series, query, layout = self.series.window(rows), self.query, self.layout
        scoring, sample = Scoring.of(series, query, layout), Sample(series.table.values)
        prepared, against = scoring.prepared(sample, self.budget.threads), self.scan.source.against
        source = scoring.source(series.table, sample, query, layout, prepared, against=against)
        return arrange_series(source, query.measure, layout, self.budget, progress)

    def _many_at_once(self, bounds: pl.DataFrame, n_left: int) -> Iterator[pl.DataFrame]:
        scan, layout, values = self.scan, self.layout, self.series.table.values
        source = scan.source
        others = source.against.input_order if source.against else np.arange(len(values))
        a, places = np.nonzero(np.arange(n_left)[:, None] < others)
        b, cut = others[places], PairFilter.of(source, layout.top_k, layout.tau)
        batches = window_batches(bounds.height, len(values), len(a), self.windows)
        # All batches share these, since names are most of what it costs to list a pair.
        text, copies = (
            pl.Series(source.names, dtype=pl.String),
            1 if layout.ranked else batches[0].stop,
        )
        sides = pl.DataFrame(
            {"a": text.gather(np.tile(a, copies)), "b": text.gather(np.tile(b, copies))}
        )

        def listed(batch: slice) -> tuple[pl.DataFrame, PairCounts]:
            found, shared = rolled(values, self.windows, batch, (a, b), self.query.measure)
            found[too_few := shared < source.min_shared] = np.nan
            n_too_few, n_empty = map(np.count_nonzero, (too_few, np.isnan(found)))
            tally = PairCounts(found.size, int(n_too_few), int(n_empty - n_too_few))
            if layout.ranked:
                owners, kept = cut.in_each_row(found, a << 32 | b)
                names, found, shared = sides[kept], found[owners, kept], shared[owners, kept]
            else:
                owners, names = np.arange(len(found)).repeat(len(a)), sides.head(found.size)
            columns = value_columns(found.ravel(), shared.ravel())
            return names.hstack([*columns, *bounds[batch][owners]]), tally

        for batch, (frame, tally) in zip(
            batches, map_blocks(listed, batches, self.budget.threads), strict=True
        ):
            scan.tally = scan.tally.merge(tally)
            scan.progress(batch.stop / bounds.height)
            yield frame
