"""Which column of a feed holds what, from its header or else from its first line."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import cycle
from typing import NamedTuple

from codep_cli.errors import DataError
from codep_cli.options.shared import ReadOptions
from codep_cli.reading.names import as_cell, axes_last, place_in
from codep_cli.reading.series import Reading
from codep_cli.reading.table.index import COUNTER_NAMES, DateParts, parts_by_heading
from codep_cli.reading.table.long_table import SERIES_HEADINGS
from codep_cli.reading.values.cells import PLAIN_NUMBER, Dialect, heads_dates, kind_of
from codep_cli.streaming.feed.times import has_offsets, proven_order

LEFT_OUT, UNKNOWN = -1, -2  # in place of a series: one of the history that is not used, or neither
_VALUE_HEADINGS = ("value", "adj close", "price", "close", "last")


class FeedColumns(NamedTuple):
    """Which columns of a feed hold its times, its names and its values."""

    names: Sequence[str]
    time: DateParts
    keys: list[int]  # the columns that name a tick's series; none for wide rows
    values: list[int]


@dataclass(frozen=True)
class FeedSchema:
    """What the history and the options lead us to expect of the updates."""

    series: dict[str, int]  # of each name in the history: its number in the stream, or LEFT_OUT
    header: list[str]  # the history's own
    index: dict[str, str]  # the names of its columns of row labels, and the part of a date in each
    keys: list[str]  # and of those that name a series together, as in a grid
    labels_are_text: bool
    has_offsets: bool  # whether its times are in a zone other than UTC
    dialect: Dialect
    options: ReadOptions

    @classmethod
    def after(cls, history: Reading, names: Sequence[str], options: ReadOptions) -> "FeedSchema":
        part = history.parts[0]
        frame, index, all_names = part.frame, part.index, history.names
        if index.doubt:  # a wrong guess would set the history months apart from the feed
            raise DataError(index.doubt)
        series = dict.fromkeys([*all_names, *part.other_columns], LEFT_OUT)
        series |= {name: number for number, name in enumerate(names)}
        has_header = (
            frame.has_header and len(history.parts) == 1 and part.layout in ("columns", "long")
        )
        order = proven_order(index.dates) if index.dates else None
        headings = [frame.names[column] for column in index.columns] if has_header else []
        return cls(
            series,
            frame.names if has_header else all_names,
            dict(zip(headings, index.parts or cycle(["date"]), strict=False)),
            _joint_keys(frame.names, all_names[0], options) if part.layout == "long" else [],
            index.labels is not None and index.labels.dtype == object,
            has_offsets(index.dates),
            replace(frame.dialect, date_order=order),
            options,
        )

    def is_header(self, cells: Sequence[str]) -> bool:
        known = {cell for cell in cells if cell in self.series}
        others = {kind_of(cell, self.dialect.gaps) for cell in cells if cell not in known}
        return 2 * len(known) > len(cells) or not others & {"number", "date"}

    def named(self, names: Sequence[str], *, one_series: bool = False) -> FeedColumns | None:
        """The columns under this header; None if it is not that of a feed."""
        folded = [name.casefold() for name in names]
        if self.keys and not one_series and set(self.keys) <= set(folded):
            return self._ticks(names, list(map(folded.index, self.keys)), one_series=False)
        known = [i for i, name in enumerate(names) if name in self.series]
        others = [i for i in range(len(names)) if one_series or names[i] not in self.series]
        key = _headed(names, range(len(names)), self.options.get("series"), SERIES_HEADINGS)
        n_used = sum(self.series[names[i]] >= 0 for i in known if i != key)
        if not one_series and n_used and (key is None or n_used > 1):
            time = self._time(names, others, first=bool(self.index))
            values = [i for i, name in enumerate(names) if i not in time and name]
            return FeedColumns(names, {} if self.labels_are_text else time, [], values)
        return self._ticks(names, [] if key is None else [key], one_series=one_series)

    def _ticks(
        self, names: Sequence[str], keys: list[int], *, one_series: bool
    ) -> FeedColumns | None:
        time = self._time(names, [i for i in range(len(names)) if i not in keys], first=True)
        rest = [i for i in range(len(names)) if i not in [*time, *keys]]
        if not keys and not one_series and len(rest) == 2 and names[rest[0]]:
            keys, rest = rest[:1], rest[1:]
        value = _headed(names, rest, self.options.get("value"), _VALUE_HEADINGS)
        value = rest[0] if len(rest) == 1 else value
        if value is None or not time or not (keys or one_series):
            return None
        return FeedColumns(names, time, [] if one_series else keys, [value])

    def unnamed(self, cells: Sequence[str], *, one_series: bool = False) -> FeedColumns | None:
        """The columns of a feed without a header, from one of its lines."""
        if one_series:
            return FeedColumns(["", ""], {0: "date"}, [], [1]) if len(cells) == 2 else None
        if len(self.index) > 1 and len(cells) == len(self.header):
            return self.named(self.header)
        if len(cells) == 3 and (
            cells[1] in self.series or kind_of(cells[1], self.dialect.gaps) == "text"
        ):
            return FeedColumns(["", "", ""], {0: "date"}, [1], [2])
        plain = [name for name in self.header if name not in self.index]
        for names in (self.header, plain, ["time", *plain]):
            if len(names) == len(cells):
                return self.named(names)
        return None

    def _time(self, names: Sequence[str], candidates: list[int], *, first: bool) -> DateParts:
        """The columns named as in the history, or like times, or else with `first` the first."""
        if self.options.get("index") == "none" and not first:
            return {}
        places = {names[i].casefold(): i for i in reversed(candidates)}
        own = {
            places[name.casefold()]: part
            for name, part in self.index.items()
            if name.casefold() in places
        }
        if len(own) == len(self.index) > 1:
            return own
        if parts := parts_by_heading([names[i] for i in candidates]):
            return {candidates[at]: part for at, part in parts.items()}
        if own and "date" in own.values():
            return own
        likely = [
            i
            for i in candidates
            if heads_dates(names[i])
            or names[i].casefold() in COUNTER_NAMES
            or names[i] == self.options.get("index")
        ]
        likely = likely or [i for i in candidates if i == 0 and (first or not names[i])]
        return dict.fromkeys(likely[:1], "date")


def spelled_alike(name: str, keys: list[str]) -> str:
    """The cells of `keys` as a name, with one spelling for each number: 10 is 10.0 and 10,00."""
    words = (as_cell(name) if axes_last(keys)[1] else name).replace(",", ".").split()
    return " ".join(str(float(w) + 0) if PLAIN_NUMBER.fullmatch(w) else w for w in words)


def _joint_keys(header: Sequence[str], a_name: str, options: ReadOptions) -> list[str]:
    """In the order in which they name a series."""
    asked = options.get("series")
    if asked and (asked in header or "," not in asked):
        return []
    keys = asked.casefold().split(",") if asked else list(map(str.casefold, header))
    order, is_placed = axes_last(keys)
    keys = [keys[at] for at in order]
    return keys if asked else keys[-2:] if is_placed and place_in(a_name) else []


def _headed(
    names: Sequence[str], candidates: Sequence[int], asked: str | None, usual: Sequence[str]
) -> int | None:
    wanted = [asked.casefold(), *usual] if asked else usual
    return next((i for name in wanted for i in candidates if names[i].casefold() == name), None)
