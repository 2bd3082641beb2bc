"""Writes what `feature-distance` found: distances, similarities and the features."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from codep_cli.arrays import Floats, Ints, Ints32
from codep_cli.choices import Choice
from codep_cli.features.prepared import PreparedPanel
from codep_cli.features.query import FeatureQuery
from codep_cli.features.similarities import CustomSimilarity, NamedSimilarity, Similarity
from codep_cli.pairs.layout import PairLayout
from codep_cli.pairs.output import Frames, PairSink, arrange, fitted, put_out
from codep_cli.pairs.scan import PairScan
from codep_cli.pairs.source import PairSource
from codep_cli.pairs.squares.square import Square, unlike
from codep_cli.runtime.blocks import Progress
from codep_cli.runtime.resources import Resources
from codep_cli.runtime.timing import Stopwatch
from codep_cli.writing.tables import format_of, save_table

_CELLS_PER_BATCH = 1 << 21
_BYTES_PER_STORED_CELL = 12  # a distance and its count


def put_out_distances(
    source: PairSource,
    choice: Choice | Callable[..., Any] | None,
    query: FeatureQuery,
    layout: PairLayout,
    sink: PairSink,
    resources: Resources,
    progress: Progress,
    stopwatch: Stopwatch,
) -> dict[str, Any]:
    """As `put_out`, with the similarity `choice` beside the distances or in their place."""
    similarity: Similarity | None = None
    replaces = query.similarity_output is None and not layout.neighbours
    if callable(choice):
        with stopwatch.stage("Score"):
            source, square = _stored(source, resources, progress)
            similarity = CustomSimilarity(choice, square, resources)
    elif choice:
        largest = 0.0
        twice = (
            layout.needs_tree
            if replaces
            else not (layout.square or layout.ranked or layout.neighbours)
        )
        if twice or choice.name == "max-distance":
            with stopwatch.stage("Score"):
                source, square = _stored(source, resources, progress)
            largest = float(np.fmax.reduce(square.values, axis=None))
        similarity = NamedSimilarity(choice, largest if choice.name == "max-distance" else 0.0)
    if similarity and replaces:
        source = _as_similarity(source, similarity)
    elif similarity:
        sink = _with_similarity(sink, similarity, layout, query, source.names)
    if layout.neighbours:
        sink = _with_feature_headings(sink)
    budget = fitted(resources, source, layout, sink)
    with stopwatch.stage("Score"):
        arranged = arrange(source, layout, budget, progress)
    stats = put_out(arranged, layout, sink, stopwatch)
    if similarity:
        similarity.advise()
    return stats


def feature_frames(prepared: PreparedPanel, rows: Floats | None) -> Iterator[pl.DataFrame]:
    """The `rows` that the metric reads, or without them those of each date."""
    headers = [column.entry for column in prepared.snapshots.columns]
    asset, date = (unlike(name, headers) for name in ("asset", "date"))
    names, dates = pl.Series(asset, prepared.names, pl.String), prepared.panel.dates

    def frame(keys: list[pl.Series], values: Floats) -> pl.DataFrame:
        return pl.DataFrame(keys).hstack(pl.from_numpy(values, headers, orient="row"))

    if rows is not None:
        yield frame([names], rows)
        return
    assert dates is not None
    plain = dates.astype("M8[us]") if dates.dtype == np.dtype("M8[s]") else dates
    for at, assets, values in prepared.rows():
        if len(assets):
            yield frame([pl.Series(date, plain[[at] * len(assets)]), names.gather(assets)], values)


def _stored(
    source: PairSource, resources: Resources, progress: Progress
) -> tuple[PairSource, Square]:
    """For a job that goes over the pairs twice."""
    count = len(source.names)
    resources.require(_BYTES_PER_STORED_CELL * count**2, f"Holding {count:,} × {count:,} distances")
    square = Square.of(PairScan.of_all(source, resources.threads, progress), counts=True)
    return replace(source, cells=square.cells), square


def _as_similarity(source: PairSource, similarity: Similarity) -> PairSource:
    def cells(rows: slice, columns: slice) -> tuple[Floats, Ints32]:
        distances, shared, *_ = source.cells(rows, columns)
        return similarity(distances, lambda: (rows, columns)), shared

    label = f"{similarity.label} similarity"
    return replace(source, label=label, cells=cells, largest_first=True, distance=source)


def _with_similarity(
    sink: PairSink,
    similarity: Similarity,
    layout: PairLayout,
    query: FeatureQuery,
    names: Sequence[str],
) -> PairSink:
    """The same rows as similarities: in `--similarity-output`, or else in place of the table."""

    def converted(frames: Frames) -> Iterator[pl.DataFrame]:
        convert = _converted_square if layout.square else _converted_list
        for frame in frames():
            rows = max(1, _CELLS_PER_BATCH // frame.width)
            yield from map(
                partial(convert, similarity, names),
                frame.iter_slices(rows) if frame.height else [frame],
            )

    def take(frames: Frames) -> None:
        if query.similarity_output is None:
            return sink.take(lambda: converted(frames))
        save_table(converted(frames), Path(query.similarity_output))
        return sink.take(frames)

    to_parquet = format_of(query.similarity_output) == "parquet"
    return sink._replace(take=take, streams=sink.streams and not to_parquet)


def _converted_square(
    similarity: Similarity, names: Sequence[str], frame: pl.DataFrame
) -> pl.DataFrame:
    def places() -> tuple[Ints, Ints]:
        return _places(frame.to_series(), names)[:, None], _places(
            pl.Series(frame.columns[1:]), names
        )

    values = similarity(frame[:, 1:].to_numpy(), places)
    return frame[:, :1].hstack(
        pl.DataFrame(values, frame.columns[1:], orient="row", nan_to_null=True)
    )


def _converted_list(
    similarity: Similarity, names: Sequence[str], frame: pl.DataFrame
) -> pl.DataFrame:
    a, b, name = (
        ("a", "b", "value") if "value" in frame.columns else ("asset", "neighbour", "distance")
    )
    values = similarity(
        frame[name].to_numpy(), lambda: (_places(frame[a], names), _places(frame[b], names))
    )
    converted = frame.with_columns(pl.Series(name, values, nan_to_null=True))
    return converted.rename({"distance": "similarity"}, strict=False)


def _places(some: pl.Series, names: Sequence[str]) -> Ints:
    return some.cast(pl.Enum(names)).to_physical().to_numpy()


def _with_feature_headings(sink: PairSink) -> PairSink:
    """Neighbours have had these columns since before `matrix` listed any."""
    headings = {"name": "asset", "value": "distance"}

    def take(frames: Frames) -> None:
        sink.take(lambda: (frame.drop("n").rename(headings) for frame in frames()))

    return sink._replace(take=take)
