"""What an epoch tells: the results that came and went, or all of them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from codep_cli.search.query import Query
from codep_cli.search.records import Records

EMITS = ("changes", "snapshots")

Event = dict[str, Any]


class Epoch(NamedTuple):
    """One refresh of the results."""

    number: int  # 0 for the history
    time: str | float  # of the latest arrival
    events: list[Event]
    arrivals: int
    mode: str  # incremental or recompute
    seconds: float
    n_results: int


def changes(before: Records, after: Records) -> tuple[Records, Records]:
    """The results that left and those that entered, each best first."""
    old, new = before["members"].tobytes(), after["members"].tobytes()
    if old == new:
        return before[:0], after[:0]
    old_keys, new_keys = _keys(before), _keys(after)
    return _lacking(before, old_keys, set(new_keys)), _lacking(after, new_keys, set(old_keys))


def described(records: Records, names: Sequence[str], query: Query) -> list[Event]:
    copies, n_left, rows = 1 + query.signed, query.pattern.left, []
    for members, score in zip(records["members"].tolist(), records["score"].tolist(), strict=True):
        row = {
            "lHeaders": [names[member // copies] for member in members[:n_left] if member >= 0],
            "rHeaders": [names[member // copies] for member in members[n_left:] if member >= 0],
            "similarity": score,
        }
        if query.signed:
            row["signs"] = [1 - 2 * (member % 2) for member in members if member >= 0]
        rows.append(row)
    return rows


def _keys(records: Records) -> list[bytes]:
    members = records["members"].copy()
    return members.view(f"V{members.itemsize * members.shape[1]}")[:, 0].tolist()


def _lacking(records: Records, keys: list[bytes], others: set[bytes]) -> Records:
    return records.take([at for at, key in enumerate(keys) if key not in others])
