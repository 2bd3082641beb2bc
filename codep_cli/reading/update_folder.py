"""A folder with one `t,value` file for each series, as one feed in order of time."""

import os
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from codep_cli.errors import DataError
from codep_cli.messages import counted, first_few, warn
from codep_cli.reading.update_cells import Decoder
from codep_cli.reading.update_file import Bookmark, Lines
from codep_cli.reading.update_lines import Gathered, decoded
from codep_cli.reading.updates import Batch, Bookmarks
from codep_cli.scheduling.resources import Resources
from codep_cli.streaming.arrivals import Arrivals

_SUFFIXES = (".csv", ".tsv", ".txt")
_DECODED_AT_ONCE = 100_000  # lines
_TICK_BYTES = 100  # with the copies that sorting makes


def read_folder(
    folder: str, decoder: Decoder, resources: Resources, bookmarks: Bookmarks | None
) -> Iterator[Batch]:
    """One batch of all the new lines.

    A file's bookmark moves only once all its new lines are taken; until then it counts those that
    are.
    """
    paths, saved = _files(Path(folder), decoder), bookmarks or {}
    kept = {path.name: mark for path in paths if (mark := saved.get(path.name)) and mark.fits(path)}
    replaced = [path for path in paths if path.name in saved and path.name not in kept]
    if open_lines := {path: saved[path.name] for path in replaced if saved[path.name].rest}:
        yield _left_over(open_lines, decoder)
    kept = {name: mark for name, mark in kept.items() if not mark.is_revised(Path(folder, name))}
    starts = {path.name: kept.get(path.name, Bookmark()) for path in paths}
    ends, parts, gathered = {}, [], Gathered()
    for path in paths:
        lines = Lines(os.fspath(path), decoder, path.stem, starts[path.name])
        for block in lines.blocks_of(os.fspath(path)):
            lines.add(block)
            lines.gather(gathered)
        lines.end(may_grow=bookmarks is not None)
        lines.gather(gathered)
        ends[path.name] = lines.bookmark()
        if len(gathered.lines) >= _DECODED_AT_ONCE or path == paths[-1]:
            arrivals, usable = decoded(gathered, lines.splitter, decoder)
            parts.append((arrivals, np.array(gathered.lines, np.int64)[usable]))
            resources.require(
                _TICK_BYTES * sum(len(part[1]) for part in parts), f"Reading {folder}"
            )
            gathered = Gathered()
    times, series, values = (np.concatenate([part[0][i] for part in parts]) for i in range(3))
    numbers, owners = np.concatenate([part[1] for part in parts]), series[:, 0]
    owner_of = {path.name: decoder.expected.series[path.stem] for path in paths}
    taken_until = np.zeros(len(decoder.expected.series), np.int64)
    taken_until[list(owner_of.values())] = [starts[name].taken_line for name in owner_of]
    # A line that is out of order in its file comes late, as it did when it was written.
    ticks = pl.DataFrame({"time": times, "owner": owners})
    order = (
        ticks.select(pl.col("time").cum_max().over("owner")).to_numpy()[:, 0].argsort(stable=True)
    )
    order = order[numbers[order] > taken_until[owners[order]]]

    def after(taken: int) -> Bookmarks:
        if taken == len(order):
            return ends
        lines = taken_until.copy()
        np.maximum.at(lines, owners[order[:taken]], numbers[order[:taken]])
        return {
            name: start._replace(taken_line=int(lines[owner_of[name]]))
            for name, start in starts.items()
        }

    merged = Arrivals(times, series, values, False).lines(order)
    yield Batch(merged, after, afresh=len(kept) < len(paths))


def _left_over(bookmarks: dict[Path, Bookmark], decoder: Decoder) -> Batch:
    """The last lines that lacked their end, of files that have been replaced since."""
    gathered = Gathered()
    for path, bookmark in bookmarks.items():
        lines = Lines(os.fspath(path), decoder, path.stem, bookmark)
        lines.add(bookmark.rest.encode("latin-1") + b"\n")
        lines.gather(gathered)
    ticks = decoded(gathered, lines.splitter, decoder)[0]
    ticks = ticks.lines(ticks.times.argsort(stable=True))

    def after(taken: int) -> Bookmarks:
        done = ticks.series[:taken, 0].tolist()
        return {
            path.name: bookmark._replace(rest="")
            for path, bookmark in bookmarks.items()
            if taken == len(ticks.times) or decoder.expected.series[path.stem] in done
        }

    return Batch(ticks, after)


def _files(folder: Path, decoder: Decoder) -> list[Path]:
    """In the order of the series."""
    known = decoder.expected.series
    paths = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in _SUFFIXES]
    paths = [path for path in paths if path.stem in known or not path.name.startswith(".")]
    used = sorted(
        (path for path in paths if known.get(path.stem, -1) >= 0), key=lambda path: known[path.stem]
    )
    if not used:
        raise DataError(
            f"No file in {folder} is named for a series, as {next(iter(known))}.csv is."
        )
    for one, other in pairwise(used):
        if one.stem == other.stem:
            raise DataError(f"{one} and {other} are for the same series. Remove one.")
    if strangers := [path.name for path in paths if path.stem not in known]:
        count = counted(len(strangers), "file")
        warn(f"Left out {count} of {folder} (not in the history): {first_few(strangers)}.")
    return used
