"""`--lags`: which earlier rows a series may enter with."""

import re
from collections.abc import Sequence

from codep_cli.errors import UsageError

MOST_LAGS = 10_000

_RUN = re.compile(r"([-+]?\d+)(?:\s*:\s*([-+]?\d+))?")


def parse_lags(given: str | int | Sequence[int]) -> tuple[int, ...]:
    """Read `1:6`, which includes both ends, or `0,3,12`. They come sorted, each once."""
    text = str(given) if isinstance(given, str | int) else ",".join(map(str, given))
    lags: set[int] = set()
    for part in text.split(","):
        run = _RUN.fullmatch(part.strip())
        if not run or (last := int(run[2] or run[1])) < (first := int(run[1])):
            raise UsageError(f"--lags takes rows, such as 1:6 or 0,3,12; not {text[:60]!r}.")
        if len(lags) + last - first >= MOST_LAGS:
            raise UsageError(f"--lags takes at most {MOST_LAGS:,} lags.")
        lags.update(range(first, last + 1))
    return tuple(sorted(lags))
