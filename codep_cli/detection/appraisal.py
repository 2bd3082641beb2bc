"""What results get beyond their scores: fitted weights, and scores on held-out rows."""

from functools import cached_property

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.runtime.resources import Resources
from codep_cli.search.query import Query
from codep_cli.search.records import Records
from codep_cli.search.rescoring import Hedger, Hedges, Rescorer
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.split import Split


def narrowed(split: Split, records: Records, query: Query) -> tuple[Split, Records]:
    """Only the series in these results, and the results renumbered to suit."""
    records = records.copy()
    series, records["members"] = query.members.narrowed(records["members"])
    return split.of_series(series), records


class Appraiser:
    """Fits results on the searched rows and scores them on the later ones, as far as asked."""

    def __init__(self, split: Split, query: Query, resources: Resources) -> None:
        self._split, self._query, self._resources = split, query, resources
        # The first held-out rows take their lagged members from the last searched ones.
        self._later = slice(split.searched.n_rows - query.members.look_back, None)
        self._can_test = split.whole.n_rows - split.searched.n_rows >= FEWEST_ROWS

    def hedges(self, records: Records) -> Hedges:
        if not len(records):
            return Hedges(np.empty(records["members"].shape), np.empty(0), np.empty(0))
        return self._hedger(records)

    def holdout_scores(self, records: Records) -> Floats:
        """A regression is not fitted again, which would flatter it."""
        if not (self._can_test and len(records)):
            return np.full(len(records), np.nan)
        if self._query.traits.predicts:
            return self.holdout_r2(records, self.hedges(records))
        return self._rescorer(records)

    def holdout_r2(self, records: Records, hedges: Hedges) -> Floats:
        if not (self._can_test and len(records)):
            return np.full(len(records), np.nan)
        return self._later_hedger.r2_of(records, hedges)

    @cached_property
    def _hedger(self) -> Hedger:
        return Hedger(self._split.searched.values, self._query, self._resources)

    @cached_property
    def _later_hedger(self) -> Hedger:
        return Hedger(self._split.as_searched(self._later), self._query, self._resources)

    @cached_property
    def _rescorer(self) -> Rescorer:
        return Rescorer(self._split.on(self._later).values, self._query, self._resources)
