"""`--window` and `--step`: runs of rows that move over a table."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.series.gaps import FEWEST_ROWS


class Windows(NamedTuple):
    """Runs of `size` rows that start `step` rows apart."""

    size: int
    step: int

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Windows | None":
        size, step = options.get("window"), options.get("step")
        require_at_least("--window", size, FEWEST_ROWS)
        require_at_least("--step", step, 1)
        if size is None and step is not None:
            raise UsageError("--step moves a --window, so it needs one.")
        return None if size is None else cls(size, step or size)

    def over(self, n_rows: int, source: str) -> list[slice]:
        """The whole windows, from the first row on."""
        if self.size > n_rows:
            raise DataError(f"{source}: --window {self.size} is more than its {n_rows:,} rows.")
        starts = range(0, n_rows - self.size + 1, self.step)
        return [slice(start, start + self.size) for start in starts]
