"""`--fill`: which policies each field's gaps go through, and filling from other dates."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codep_cli.arrays import Bools, Floats, Ints
from codep_cli.choices import FILLS
from codep_cli.errors import UsageError, suggest
from codep_cli.features.panel import NO_ROW, Field, Panel, PanelTable

NO_LEVEL = -1  # the code of a categorical value that sets none of the field's columns
CARRYING = ("ffill", "bfill")

_NEVER = 1 << 40  # a date that no reach covers
_CELLS_PER_LOOK = 1 << 18


class FillPolicy(NamedTuple):
    """One `--fill` entry: how the gaps of some fields are filled."""

    name: str
    fields: frozenset[str]
    constant: str = ""
    reach: int | None = None  # in dates

    def value(self, field: Field) -> float:
        """What `zero` or `constant` puts in a gap."""
        if field.kind == "category":
            return field.labels.get(self.constant, NO_LEVEL)
        return float(self.constant or 0)


def plan_fills(panel: Panel, entries: Sequence[str]) -> list[FillPolicy]:
    """A field that no entry names gets the bare policies that suit it; without any, `auto`."""
    parsed = [_parse(entry, panel) for entry in entries]
    if all(policy.fields for policy in parsed):
        parsed.append(FillPolicy("auto", frozenset()))
    rest = panel.fields.keys() - {name for policy in parsed for name in policy.fields}
    return [
        policy._replace(
            fields=policy.fields or frozenset(x for x in rest if not _objection(policy, x, panel))
        )
        for policy in parsed
    ]


def with_filled_levels(panel: Panel, policies: Sequence[FillPolicy]) -> Panel:
    """Add the level that `constant:V` gives to the gaps of a categorical field."""
    fields = dict(panel.fields)
    for policy in policies:
        for field in [fields[name] for name in policy.fields if policy.constant]:
            if field.kind == "category" and _has_gaps(field, panel):
                levels = dict(field.labels)
                levels.setdefault(policy.constant, len(levels))
                is_sorted = list(field.labels) == sorted(
                    field.labels
                )  # or else in a declared order
                fields[field.name] = replace(
                    field, labels=dict(sorted(levels.items())) if is_sorted else levels
                )
    return replace(panel, fields=fields)


def _has_gaps(field: Field, panel: Panel) -> bool:
    table = panel.tables[field.table]
    lacks_rows = (panel.present(slice(None)) & (table.rows == NO_ROW)).any()
    return bool(lacks_rows or np.isnan(table.values[0, :, field.columns[0]]).any())


def _parse(entry: str, panel: Panel) -> FillPolicy:
    # A field's name may hold `=`, and so may a constant.
    splits = [(entry[:at], entry[at + 1 :]) for at, sign in enumerate(entry) if sign == "="]
    name, text = next((split for split in splits if split[0] in panel.fields), ("", entry))
    word, _, constant = text.partition(":")
    if word.strip().lower() == "constant":
        if not constant:
            raise UsageError(f"--fill {entry}: give the value, as in constant:0.")
        policy = FillPolicy("constant", frozenset(), constant)
    elif splits and not name:
        unknown = splits[0][0]
        raise UsageError(f"--fill: there is no field {unknown!r}.{suggest(unknown, panel.fields)}")
    else:
        choice = FILLS.parse(text)
        policy = FillPolicy(choice.name, frozenset(), reach=int(choice.number(0)) or None)
    if name and (objection := _objection(policy, name, panel)):
        raise UsageError(f"--fill {entry}: {name!r} {objection}.")
    return policy._replace(fields=frozenset([name] if name else []))


def _objection(policy: FillPolicy, name: str, panel: Panel) -> str | None:
    field = panel.fields[name]
    if policy.name in CARRYING and not panel.tables[field.table].dated:
        return "has no dates to carry a value between"
    if policy.name in ("mean", "median") and field.kind == "category":
        return f"is categorical, and has no {policy.name}"
    if policy.constant and field.kind != "category" and not _is_number(policy.constant):
        return "holds numbers, so its constant must be one"
    return None


def _is_number(text: str) -> bool:
    try:
        return math.isfinite(float(text))
    except ValueError:
        return False


class GapFiller:
    """Fills gaps from the nearest earlier or later date.

    Remembers the date of each cell's nearest value, so that no stretch is searched twice.
    """

    def __init__(self, table: PanelTable, columns: Ints, policy: FillPolicy) -> None:
        self._table, self._columns = table, columns
        self._from_earlier = policy.name == "ffill"
        self._reach = min(policy.reach or _NEVER, len(table.rows))
        self._nearest = np.full((table.rows.shape[1], len(columns)), -_NEVER)
        self._previous = 0

    def at(self, date: int) -> Floats:
        """Assets × columns, with NaN where no value is within reach. Dates must ascend."""
        values = self._table.at(date, self._columns)
        gaps = np.isnan(values)
        if self._from_earlier:
            oldest = max(self._previous, date - self._reach)
            self._search(gaps, np.arange(date - 1, oldest - 1, -1))
        else:
            passed = gaps & (self._nearest <= date)
            self._nearest[passed] = _NEVER
            self._search(passed, np.arange(date + 1, len(self._table.rows)))
        self._previous = date
        assets, places = np.nonzero(gaps & (np.abs(self._nearest - date) <= self._reach))
        dates = self._nearest[assets, places]
        values[assets, places] = self._table.cells(dates, assets, self._columns[places])
        return values

    def _search(self, cells: Bools, dates: Ints) -> None:
        """Note the first of `dates` at which each cell has a value, looking ever further."""
        (assets, places), size = np.nonzero(cells), 1
        while len(assets) and len(dates):
            near, dates = dates[:size], dates[size:]
            valued = ~np.isnan(self._table.cells(near[:, None], assets, self._columns[places]))
            found = valued.any(axis=0)
            self._nearest[assets[found], places[found]] = near[valued.argmax(axis=0)[found]]
            assets, places = assets[~found], places[~found]
            size = max(1, min(4 * size, _CELLS_PER_LOOK // max(1, len(assets))))
