"""Several inputs as one: rows matched on their labels, and a distinct name for each series."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np
from numpy.typing import NDArray

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.messages import counted
from codep_cli.reading.dates import coarsest
from codep_cli.reading.index import Index
from codep_cli.reading.part import Part
from codep_cli.series.table import Omission


def series_names(parts: Sequence[Part], paths: Sequence[str | None]) -> list[str]:
    """A file with one series lends it its own name where the heading would not do."""
    headings = Counter(name for part in parts for name in part.names)
    stems = [path and re.sub(r"(\.(gz|zst))$", "", path) for path in paths]
    stems = [stem and str(PurePath(stem).parent / PurePath(stem).stem) for stem in stems]
    short = Counter(PurePath(stem).name for stem in stems if stem)
    names: list[str] = []
    owners: dict[str, str] = {}
    for part, stem in zip(parts, stems, strict=True):
        own = part.names
        if len(own) == 1 < len(parts) and (
            not own[0] or headings[own[0]] > 1 or part.layout == "quotes"
        ):
            name = stem and (PurePath(stem).name if short[PurePath(stem).name] == 1 else stem)
            own = [name if name and name not in owners else ""]
        for name in own:
            name = name or f"s{len(names)}"
            if name in owners:
                raise DataError(
                    f"{owners[name]} and {part.frame.label} both have a series named {name!r}. "
                    "Rename one; or, if one file continues the other, append it to that."
                )
            owners[name] = part.frame.label
            names.append(name)
    return names


def with_pandas_counts(parts: list[Part]) -> list[Part]:
    """Beside a pandas index that has lost or moved rows, one that still counts from 0 is labels."""
    if not any(
        part.frame.n_index_columns and not part.frame.names[0] and own.dtype.kind == "i"
        for part in parts
        if (own := part.index.labels) is not None and part.index.columns == (0,)
    ):
        return parts
    return [
        replace(part, index=Index(labels=np.arange(part.values.shape[1])))
        if part.index.labels is None
        else part
        for part in parts
    ]


def join(parts: Sequence[Part]) -> tuple[Floats, NDArray[Any] | None, Omission]:
    """The values and labels of the rows that all parts have, and the rows that some lack."""
    lost = Omission("row", [], "not in every input")
    labels = [part.index.labels for part in parts if part.index.labels is not None]
    if len(parts) == 1:
        return parts[0].values, parts[0].index.labels, lost
    if not labels:
        return _by_position(parts), None, lost
    _require_comparable(parts)
    if len({own.dtype.kind for own in labels} - {"i", "f"}) and labels[0].dtype.kind != "M":
        labels = [own.astype(str) for own in labels]
    # One program's 0.3 is another's 0.30000000000000004.
    labels = [
        own.round(12) if own.dtype.kind == "f" and abs(own).max() < 1e6 else own for own in labels
    ]
    if all(np.array_equal(own, labels[0]) for own in labels[1:]):
        return np.concatenate([part.values for part in parts]), labels[0], lost
    for part, own in zip(parts, labels, strict=True):
        if part.index.dates is None and len(np.unique(own)) < len(own):
            raise DataError(
                f"{part.frame.label}: row labels repeat, so rows cannot be matched with the other "
                "inputs. Choose another --index, or none."
            )
    every, counts = np.unique(np.concatenate(labels), return_counts=True)
    shared = labels[0][counts[np.searchsorted(every, labels[0])] == len(parts)]
    if not len(shared):
        spans = [
            f"{part.frame.label} runs from {own[0]} to {own[-1]}"
            for part, own in zip(parts, labels, strict=True)
        ]
        is_mixed = len({own.dtype == "M8[D]" for own in labels}) > 1
        cause = ", as some have calendar days and others times of day" * is_mixed
        raise DataError(f"The inputs share no row{cause}: {'; '.join(spans[:5])}.")
    blocks = []
    for part, own in zip(parts, labels, strict=True):
        order = np.argsort(own, kind="stable")
        blocks.append(part.values.take(order[np.searchsorted(own[order], shared)], axis=1))
    unshared = every[counts < len(parts)]
    if shared.dtype.kind == "M":
        shared, unshared = coarsest(shared), coarsest(unshared)
    return np.concatenate(blocks), shared, lost._replace(names=unshared.astype(str).tolist())


def _require_comparable(parts: Sequence[Part]) -> None:
    def kind(part: Part) -> str:
        return (
            "dates"
            if part.index.dates
            else "no index"
            if part.index.labels is None
            else "labels that are not dates"
        )

    first = parts[0]
    for part in parts[1:]:
        if kind(part) != kind(first):
            raise DataError(
                f"{first.frame.label} has {kind(first)} and {part.frame.label} has {kind(part)}, "
                "so their rows cannot be matched. --index none pairs them by position."
            )
    dates = [part.index.dates for part in parts if part.index.dates]
    doubts = [part.index.doubt for part in parts if part.index.doubt]
    # A wrong guess does no harm only if it is the same for all.
    if doubts and (len(doubts) < len(parts) or len({own.order for own in dates}) > 1):
        raise DataError(doubts[0])
    timed = {
        own.zoned: part.frame.label
        for own, part in zip(dates, parts, strict=False)
        if own.moments.dtype != "datetime64[D]"
    }
    if len(timed) > 1:
        raise DataError(
            f"The times in {timed[True]} have a zone and those in {timed[False]} do not, so they "
            "cannot be matched. Give the missing zone, as in --time-zone UTC."
        )


def _by_position(parts: Sequence[Part]) -> Floats:
    lengths = [part.values.shape[1] for part in parts]
    ends = [
        int(np.flatnonzero(~np.isnan(part.values).all(axis=0)).max(initial=-1)) + 1
        for part in parts
    ]
    if max(ends) > min(lengths):
        long, short = parts[ends.index(max(ends))], parts[lengths.index(min(lengths))]
        raise DataError(
            f"{long.frame.label} has {counted(max(ends), 'row')} and {short.frame.label} has "
            f"{min(lengths):,}. With no dates to match them on, they must be equally long."
        )
    return np.concatenate([part.values[:, : max(ends)] for part in parts])
