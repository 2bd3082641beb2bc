"""All that a finished search leaves behind, for its results, its stats and its report."""

from dataclasses import dataclass
from typing import Any

from codep_cli.api.framer import Framer
from codep_cli.search.engine import Search
from codep_cli.series.gaps import Split


@dataclass(frozen=True)
class Findings:
    search: Search
    split: Split
    framer: Framer
    parameters: dict[str, Any]
    trends: bool
    estimated_count: int | None  # set when only the best of too many results were kept

    def stats_of_checks(self) -> dict[str, Any]:
        stats: dict[str, Any] = {}
        whole, searched = self.split.whole, self.split.searched
        if self.split.held_out:
            stats["nHoldoutRows"] = whole.n_rows - searched.n_rows
            stats["firstHoldoutRow"] = whole.row_label(searched.n_rows)
            stats["lastHoldoutRow"] = whole.row_label(-1)
        if self.framer.surrogate_bests is not None:
            stats["nSurrogates"] = len(self.framer.surrogate_bests)
        return stats
