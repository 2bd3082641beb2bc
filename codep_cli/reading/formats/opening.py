"""Opens any input by the table of formats, and lists the inputs in a folder."""

import os
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np
import polars as pl

from codep_cli.errors import DataError, EmptyInputError
from codep_cli.options.shared import FileOptions
from codep_cli.reading.formats.memory import NamedColumns, columns_of
from codep_cli.reading.formats.netcdf import NETCDF_STARTS, Grid, is_xarray, open_netcdf
from codep_cli.reading.formats.parquet import parquet_columns, partitioned_columns
from codep_cli.reading.formats.sources import Content, load
from codep_cli.reading.options import checked
from codep_cli.reading.raw_table import RawTable
from codep_cli.reading.text.delimited import read_text
from codep_cli.reading.text.typed_rows import KeepsText
from codep_cli.reading.values.cells import Dialect
from codep_cli.runtime.resources import Resources

_DATA = re.compile(r"(?i).*\.(csv|tsv|tab|txt|dat|data|gct|parquet|pq|xlsx|nc|nc4)(\.gz|\.zst)?")
_ABOUT_DATA = re.compile(r"(?i)(readme|licen[cs]e).*")
_PART = re.compile(r"(part[-._]|data_)[0-9].*\.(parquet|pq)")  # as Spark, Dask and DuckDB write

_GCT = re.compile(rb"#1\.[23][\t ]*\r?\n\d+\t\d+(?:\t(\d+)\t(\d+))?[\t ]*\r?\n")
_FEATURE_COUNTS = re.compile(rb"(#.*\n)?Geneid\tChr\tStart\tEnd\tStrand\tLength\t")
_GEO_TABLE = re.compile(rb"!series_matrix_table_begin.*\n")


def files_in(folder: str) -> tuple[list[str], list[str]]:
    """Those that are named like data, and the others. Subfolders count; hidden names do not."""

    def refuse(error: OSError) -> None:
        raise DataError(f"{error.filename}: {error.strerror}.")

    data, others = list[str](), list[str]()
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = sorted(name for name in folders if name[0] not in "._")
        for name in sorted(name for name in names if not name.startswith((".", "_", "~$"))):
            is_data = _DATA.fullmatch(name) and not _ABOUT_DATA.fullmatch(name)
            (data if is_data else others).append(os.path.join(parent, name))
    return data, others


def partition_keys(folder: str, files: list[str]) -> list[str] | None:
    """The keys of folders such as `year=2024`; None unless the files are parts of one table."""
    paths = [Path(file).relative_to(folder) for file in files]
    if not paths or any(path.suffix not in (".parquet", ".pq") for path in paths):
        return None
    keys = [part.partition("=")[0] for part in paths[0].parent.parts if "=" in part]
    is_flat = len({path.parent for path in paths}) == 1
    return keys if keys or (is_flat and all(_PART.fullmatch(x.name) for x in paths)) else None


def inputs_in(folder: str) -> tuple[list[str], list[str]]:
    """What to read of a folder, which may be the folder as one table, and the files passed over."""
    files, others = files_in(folder)
    if not files:
        raise DataError(f"{folder} holds no CSV, text, Parquet, .xlsx or NetCDF file.")
    return files if partition_keys(folder, files) is None else [folder], others


class GeneMatrix(NamedTuple):
    """The table in a file of gene expression.

    The table alone, with blank lines in place of all else so that lines keep their numbers.
    """

    content: Content
    n_label_columns: int  # the gene's name, and what describes it


def gene_matrix(content: Content) -> GeneMatrix | None:
    """None for text in none of these formats."""
    data = content.data
    if gct := _GCT.match(data[:200]):
        n_described, n_annotated = int(gct[1] or 1), int(gct[2] or 0)
        header, *rest = data[gct.end() :].split(b"\n", 1 + min(n_annotated, len(data)))
        table = b"\n\n" + header + b"\n" * len(rest) + b"".join(rest[n_annotated:])
        return GeneMatrix(Content(table), 1 + min(n_described, header.count(b"\t")))
    if data[:8] == b"!Series_" and (start := _GEO_TABLE.search(data)):
        end = data.rfind(b"!series_matrix_table_end", start.end())
        table = data[start.end() : end if end > 0 else len(data)]
        return GeneMatrix(Content(b"\n" * data[: start.end()].count(b"\n") + table), 1)
    return GeneMatrix(content, 6) if _FEATURE_COUNTS.match(data[: 1 << 20]) else None


def read_frame(source: Any, resources: Resources, **options: Unpack[FileOptions]) -> RawTable:
    """One table with distinct names, its text kept exact, and no row or column that is blank.

    frame = read_frame("stations.csv", resources)
    names, (north, east) = frame.text(0), frame.numbers([1, 2])
    """
    frame = open_frame(source, resources, checked(options, FileOptions), lambda *_: True)
    frame.require_distinct_names()
    kept = [i for i, name in enumerate(frame.names) if name or frame.kinds[i] != "gap"]
    filled = np.zeros(frame.height, bool)
    for column in kept:
        if not filled.all():
            filled |= frame.text(column).is_not_null().to_numpy()
    if not filled.any():
        raise DataError(f"{frame.label}: there are no rows.")
    names, columns = [frame.names[i] for i in kept], [frame.columns[i] for i in kept]
    if frame.lines is None or filled.all():
        return replace(frame, names=names, columns=columns)
    columns = [column.filter(pl.Series(filled)) for column in columns]
    return replace(frame, names=names, columns=columns, lines=np.asarray(frame.lines)[filled])


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def is_folder(source: Any) -> bool:
    return is_path(source) and os.path.isdir(source)


def open_frame(
    source: Any,
    resources: Resources,
    options: FileOptions,
    keeps_text: KeepsText,
    unnamed: str = "the data",
) -> RawTable:
    """As `open_input`, where only a table will do."""
    opened = open_input(source, resources, options, keeps_text, unnamed)
    if isinstance(opened, Grid):
        raise DataError(f"{opened.label} is a grid of series, and a table is needed here.")
    return opened


def open_input(
    source: Any, resources: Resources, options: FileOptions, keeps_text: KeepsText, unnamed: str
) -> RawTable | Grid:
    """One input as it stands. Columns of plain numbers come as floats unless `keeps_text`."""
    if is_xarray(source):
        return Grid(source, unnamed, "memory")
    if not is_path(source):
        return _typed_frame("memory", unnamed, columns_of(source, unnamed), options)
    path = os.fsdecode(source)
    label = "standard input" if path == "-" else path
    try:
        files = files_in(path)[0] if is_folder(path) else []
        if (keys := partition_keys(path, files)) is not None:
            columns = partitioned_columns(files, keys, label, resources)
            frame = _typed_frame("Parquet", label, columns, options)
            return replace(frame, label_columns=tuple(map(frame.names.index, keys)))
        file = _Input(load(path, label, resources), label, options, resources, keeps_text)
        return next(opened for open_as in _FORMATS if (opened := open_as(file)))
    except OSError as error:
        raise DataError(f"{label}: {error.strerror or _first_line(error)}.") from error
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise DataError(f"{label} cannot be read: {_first_line(error)}") from error


class _Input(NamedTuple):
    content: Content
    label: str
    options: FileOptions
    resources: Resources
    keeps_text: KeepsText


def _parquet(file: _Input) -> RawTable | None:
    data = file.content.data
    if data[:4] != b"PAR1" or not (data[-4:] == b"PAR1" or b"\0" in data[:99]):
        return None
    columns = parquet_columns(file.content.for_polars(), file.label, file.resources)
    return _typed_frame("Parquet", file.label, columns, file.options)


def _netcdf(file: _Input) -> Grid | None:
    return open_netcdf(*file[:3]) if file.content.data[:4] in NETCDF_STARTS else None


def _workbook(file: _Input) -> RawTable | None:
    if file.content.data[:4] != b"PK\x03\x04":
        return None
    from codep_cli.reading.formats.workbook import sheet_as_text

    text = sheet_as_text(file.content, file.label, file.options.get("sheet"), file.resources)
    options: FileOptions = {**file.options, "separator": ",", "encoding": None}
    return replace(_text(file._replace(content=Content(text), options=options)), form="workbook")


def _genes(file: _Input) -> RawTable | None:
    if not (genes := gene_matrix(file.content)):
        return None
    labels = range(genes.n_label_columns)
    options: FileOptions = {
        **file.options,
        "separator": "\t",
        "decimal": ".",
        "header": True,
        "skip_rows": None,
    }
    table = _text(
        _Input(genes.content, file.label, options, file.resources, lambda at, _: at in labels)
    )
    return replace(table, label_columns=tuple(labels), series_in_rows=True)


def _text(file: _Input) -> RawTable:
    return read_text(*file)


# The table of formats. Each opens an input whose content, not whose name, shows it to be its own.
_FORMATS: tuple[Callable[[_Input], RawTable | Grid | None], ...] = (
    _parquet,
    _netcdf,
    _workbook,
    _genes,
    _text,
)


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0][:300]


def _typed_frame(form: str, label: str, table: NamedColumns, options: FileOptions) -> RawTable:
    names, columns, n_index = table
    if not columns or not len(columns[0]):
        raise EmptyInputError(f"{label}: there are no rows.")
    named, dialect = any(names[n_index:]), Dialect.of(options)
    return RawTable(
        label, names, columns, dialect, has_header=named, form=form, n_index_columns=n_index
    )
