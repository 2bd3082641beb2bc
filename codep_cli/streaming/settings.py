"""The keywords of a stream, checked before anything is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from codep_cli.detection.query_spec import QuerySpec
from codep_cli.errors import UsageError, choose, require_at_least
from codep_cli.options.declaration import flag_of, picked
from codep_cli.options.search import QueryOptions
from codep_cli.options.shared import ReadOptions
from codep_cli.reading.options import checked
from codep_cli.runtime.resources import Resources
from codep_cli.search.scores.measure import search_bytes
from codep_cli.series.gaps import FEWEST_ROWS
from codep_cli.series.spans import AGGREGATES
from codep_cli.series.transforms import Transform, look_back, parse_transforms
from codep_cli.streaming.events import EMITS
from codep_cli.streaming.timeline import Schedule
from codep_cli.streaming.tracker import MODES, can_be_incremental
from codep_cli.streaming.window import check_transforms

DEFAULT_MAX_RESULTS = 1_000_000
_WINDOW_COPIES = 8  # of a float for each cell: fed, marked, transformed and being saved


@dataclass(frozen=True)
class StreamSettings:
    """The options of a stream, parsed and checked."""

    spec: QuerySpec
    transforms: Sequence[Transform]
    confounds: Sequence[str]
    window: int | None  # None for the length of the history
    schedule: Schedule
    aggregate: str
    stale: int | None  # None to judge each series by its own steps
    mode: str
    emit: str
    max_results: int
    reading: ReadOptions
    resources: Resources

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "StreamSettings":
        get = options.get
        if get("state") == "":  # as from a variable that cron does not set
            raise UsageError("--state takes the name of a file, and is empty.")
        return cls(
            QuerySpec.of(options),
            parse_transforms(get("transform")),
            [given] if isinstance(given := get("confounds", ()), str) else given,
            get("window"),
            Schedule.of(get("slot"), get("epoch"), get("epoch_arrivals")),
            choose("--aggregate", get("aggregate", "last"), AGGREGATES),
            get("stale"),
            choose("--mode", get("mode", "hybrid"), MODES),
            choose("--emit", get("emit", "changes"), EMITS),
            get("max_results", DEFAULT_MAX_RESULTS),
            checked(picked(options, ReadOptions)),
            Resources.of(get("threads"), get("memory")),
        )

    def __post_init__(self) -> None:
        query = self.spec.query
        self.resources.plan(
            lambda n_series, n_rows: (
                self.window_bytes(n_series, n_rows)
                + search_bytes(query, n_series, self.window or n_rows)
            )
        )
        require_at_least("--window", self.window, FEWEST_ROWS)
        require_at_least("--stale", self.stale, 1)
        require_at_least("--max-results", self.max_results, 1)
        check_transforms(self.transforms, self.aggregate)
        if (query.top_k or 0) > self.max_results:
            raise UsageError(
                "--top-k is more than --max-results. Lower the one or raise the other."
            )
        if self.mode == "incremental" and not can_be_incremental(query):
            raise UsageError(
                "--mode incremental is for pearson, spearman and euclidean, without --signed. "
                "Use --mode recompute."
            )

    def window_bytes(self, n_series: int, n_rows: int) -> int:
        return (
            8 * _WINDOW_COPIES * n_series * ((self.window or n_rows) + look_back(self.transforms))
        )

    def identity(self) -> dict[str, Any]:
        """What a state must share with the run that opens it, by the name of each flag."""
        query = self.spec.query
        return {
            **{flag_of(key)[2:]: x for key, x in picked(query.identity(), QueryOptions).items()},
            "confounds": ",".join(self.confounds) or None,
            "pattern": str(query.pattern),
            "transform": ",".join(map(str, self.transforms)) or None,
            "window": self.window and int(self.window),
            "slot": self.schedule.slot,
            "aggregate": self.aggregate,
            "value": self.reading.get("value"),
        }
