"""`--fdr`: the pairs that pass the Benjamini-Hochberg procedure, without holding the square."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from codep_cli.arrays import Ints
from codep_cli.pairs.lists.pair_list import ROWS_PER_BATCH, PairList
from codep_cli.pairs.lists.ranking import PairFilter, first_pairs
from codep_cli.pairs.lists.significance import evidence
from codep_cli.pairs.measures.table import PairMeasure
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.source import Tile
from codep_cli.runtime.spilling import Records, SortedRuns, ascending


def discoveries(
    scan: PairScan, rate: float, cut: PairFilter, room: float
) -> tuple[Callable[[], Iterator[PairList]], int]:
    """Scan now. Return what lists those that pass and make the cut, and how many pass.

    They come with the smallest p-value first. Pairs beyond `room` bytes wait on disk.
    """
    test, none = scan.source.test, PairList.none(scan.source)._replace(p_values=np.empty(0))
    assert test
    runs = SortedRuns(none.records(), partial(_by_p_value, test.measure), room)
    for pairs in scan.results(partial(_candidates, test.measure, test.least_evidence(rate))):
        p_values = test.p_values(pairs)
        runs.add(pairs._replace(p_values=p_values).take(p_values <= rate).records())
    tested = scan.tally.pairs - scan.tally.too_few_shared - scan.tally.undefined
    passed = seen = 0
    for records in runs.batches(ROWS_PER_BATCH):
        ranks = seen + np.arange(1, len(records) + 1)
        passed = int(ranks[records["p_values"] * tested <= rate * ranks].max(initial=passed))
        seen += len(records)

    def listed() -> Iterator[PairList]:
        passing = first_pairs(map(PairList.of_records, runs.batches(ROWS_PER_BATCH)), passed)
        close = (pairs.take(cut.keys(pairs.values) <= cut.bar) for pairs in passing)
        return first_pairs(close, cut.top_k)

    return listed, passed


def _candidates(measure: PairMeasure, least: float, tile: Tile) -> PairList:
    return PairList.of(tile, evidence(measure, tile.values) >= least)


def _by_p_value(measure: PairMeasure, records: Records) -> Ints:
    """Those too small to tell apart go by their values."""
    pairs = PairList.of_records(records)
    return ascending(
        records["p_values"],
        lambda tied: [-evidence(measure, pairs.values[tied]), pairs.positions(tied)],
    )
