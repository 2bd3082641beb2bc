"""What `feature-distance` puts out beyond `matrix`: similarities, neighbours and features."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from codep_cli.api.pair_output import Sink, fitted, put_out, warn_of_empty_pairs
from codep_cli.arrays import Floats, Ints32
from codep_cli.features.choices import Choice
from codep_cli.features.neighbours import BYTES_PER_NEIGHBOUR, nearest, neighbour_frames
from codep_cli.features.query import FeatureQuery
from codep_cli.features.similarity import Similarity
from codep_cli.features.survey import Survey
from codep_cli.pairs.arrange import Frames
from codep_cli.pairs.layout import Layout
from codep_cli.pairs.scan import Scan
from codep_cli.pairs.source import PairSource
from codep_cli.pairs.square import Square, unlike
from codep_cli.scheduling.blocks import Progress
from codep_cli.scheduling.resources import Resources
from codep_cli.scheduling.stopwatch import Stopwatch
from codep_cli.writing.tables import format_of, save_table

_CELLS_PER_BATCH = 1 << 21
_BYTES_PER_STORED_CELL = 12  # a distance and its count


def put_out_distances(
    source: PairSource,
    choice: Choice | None,
    query: FeatureQuery,
    layout: Layout,
    sink: Sink,
    resources: Resources,
    progress: Progress,
    watch: Stopwatch,
) -> dict[str, Any]:
    """As `put_out`, with the similarity `choice` beside the distances or in their place."""
    similarity = None
    if choice:
        replaces = query.similarity_output is None and not query.neighbours
        largest = 0.0
        twice = layout.needs_tree if replaces else layout.every_pair and not query.neighbours
        if twice or choice.name == "max-distance":
            with watch.stage("Score"):
                source, largest = _stored(source, resources, progress)
        similarity = Similarity(choice, largest if choice.name == "max-distance" else 0.0)
        if replaces:
            source = _as_similarity(source, similarity, choice)
        else:
            sink = _with_similarity(sink, similarity, layout, query)
    if query.neighbours:
        stats = _put_out_neighbours(source, query.neighbours, sink, resources, progress, watch)
    else:
        budget = fitted(resources, source, layout, sink)
        stats = put_out(source, layout, sink, budget, progress, watch)
    if similarity:
        similarity.advise()
    return stats


def save_features(survey: Survey, rows: Floats | None, target: Any) -> None:
    """The `rows` that the metric reads, or without them those of each date."""
    headers = [column.entry for column in survey.snapshots.columns]
    asset, date = (unlike(name, headers) for name in ("asset", "date"))
    names, dates = pl.Series(asset, survey.names, pl.String), survey.panel.dates

    def frame(keys: list[pl.Series], values: Floats) -> pl.DataFrame:
        return pl.DataFrame(keys).hstack(pl.from_numpy(values, headers, orient="row"))

    def by_date() -> Iterator[pl.DataFrame]:
        assert dates is not None
        plain = dates.astype("M8[us]") if dates.dtype == np.dtype("M8[s]") else dates
        for at, assets, values in survey.rows():
            if len(assets):
                yield frame(
                    [pl.Series(date, plain[[at] * len(assets)]), names.gather(assets)], values
                )

    save_table(by_date() if rows is None else [frame([names], rows)], Path(target))


def _stored(
    source: PairSource, resources: Resources, progress: Progress
) -> tuple[PairSource, float]:
    """For a job that goes over the pairs twice; and the largest distance."""
    count = len(source.names)
    resources.require(_BYTES_PER_STORED_CELL * count**2, f"Holding {count:,} × {count:,} distances")
    square = Square.of(Scan.of_all(source, resources.threads, progress), counts=True)
    return replace(source, cells=square.cells), float(np.fmax.reduce(square.values, axis=None))


def _as_similarity(source: PairSource, similarity: Similarity, choice: Choice) -> PairSource:
    def cells(rows: slice, columns: slice) -> tuple[Floats, Ints32]:
        distances, shared = source.cells(rows, columns)
        return similarity(distances), shared

    label = f"{choice.label} similarity"
    return replace(source, label=label, cells=cells, largest_first=True, distance=source)


def _with_similarity(
    sink: Sink, similarity: Similarity, layout: Layout, query: FeatureQuery
) -> Sink:
    """The same rows as similarities: in `--similarity-output`, or else in place of the table."""

    def converted(frames: Frames) -> Iterator[pl.DataFrame]:
        convert = _square_converter if layout.square else _list_converter
        for frame in frames():
            rows = max(1, _CELLS_PER_BATCH // frame.width)
            yield from map(
                convert(similarity), frame.iter_slices(rows) if frame.height else [frame]
            )

    def take(frames: Frames) -> None:
        if query.similarity_output is None:
            return sink.take(lambda: converted(frames))
        save_table(converted(frames), Path(query.similarity_output))
        return sink.take(frames)

    to_parquet = format_of(query.similarity_output) == "parquet"
    return sink._replace(take=take, streams=sink.streams and not to_parquet)


def _square_converter(similarity: Similarity) -> Callable[[pl.DataFrame], pl.DataFrame]:
    def convert(frame: pl.DataFrame) -> pl.DataFrame:
        values = similarity(frame[:, 1:].to_numpy())
        cells = pl.DataFrame(values, frame.columns[1:], orient="row", nan_to_null=True)
        return frame[:, :1].hstack(cells)

    return convert


def _list_converter(similarity: Similarity) -> Callable[[pl.DataFrame], pl.DataFrame]:
    def convert(frame: pl.DataFrame) -> pl.DataFrame:
        name = "value" if "value" in frame.columns else "distance"
        values = pl.Series(name, similarity(frame.get_column(name).to_numpy()), nan_to_null=True)
        return frame.with_columns(values).rename({"distance": "similarity"}, strict=False)

    return convert


def _put_out_neighbours(
    source: PairSource,
    count: int,
    sink: Sink,
    resources: Resources,
    progress: Progress,
    watch: Stopwatch,
) -> dict[str, Any]:
    count = min(count, len(source.names) - 1)
    resources.require(4 * BYTES_PER_NEIGHBOUR * count * len(source.names), f"--neighbours {count}")
    scan = Scan.of_all(source, resources.threads, progress)
    with watch.stage("Score"):
        found = nearest(scan, count)
    with watch.stage("Write"):
        sink.take(lambda: neighbour_frames(found, pl.Series(source.names, dtype=pl.String)))
    warn_of_empty_pairs(scan)
    return scan.tally.stats()
