"""Reads relations, with any weights, from lines or from what codep's commands wrote."""

import io
import math
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import polars as pl

from codep_cli.checking.relations import relation_text
from codep_cli.errors import DataError
from codep_cli.reading.formats.opening import is_path, read_frame
from codep_cli.reading.formats.sources import as_utf8, decode, load
from codep_cli.reading.text.delimited import read_text
from codep_cli.runtime.resources import Resources

_HEADER = re.compile(
    r'(?i)(?!.*~)(?:.*[,;\t])?[" ]*(relation|headers1|neighbour|a"?[,;\t]"?b)[" ]*(?:[,;\t]|\s*$)'
)
_KINDS = ({"relation"}, {"lheaders", "rheaders"}, {"headers1", "headers2"}, {"a", "b"})
_SCORE_COLUMNS = ("sim", "similarity", "r2", "measure")
_FIT_COLUMNS = ("weights", "intercept", "rmse", "signs", "lags", "lag", "hedge_ratio")
_LONE_CELL = re.compile(r'(?:"((?:[^"]|"")*)"|([^,;]*))[,;\s]*')  # a line from a spreadsheet
_FORMULA_GUARD = re.compile(r"'(?=\s*[-=+@])")  # which codep puts before such text in CSV


class Listed(NamedTuple):
    """One relation as it is listed, with as much of its fit as is known."""

    text: str
    place: str  # for errors
    weights: tuple[float, ...] = ()
    intercept: float = math.nan
    rmse: float = math.nan
    measure: str | None = None  # that it was scored by


def listed_in(source: Any, names: Collection[str], resources: Resources) -> list[Listed]:
    """From a path, a frame, a `Detection` or a list of texts."""
    if isinstance(source, list | tuple):
        return [Listed(str(text), "--relations") for text in source]
    if not is_path(source):
        frame = getattr(source, "results", source)
        if hasattr(frame, "iloc"):
            frame = pl.DataFrame({str(name): frame[name].tolist() for name in frame}, strict=False)
        if not isinstance(frame, pl.DataFrame):
            raise DataError("--relations takes a file, a frame, a Detection or a list of texts.")
        return list(_of_table(frame, "--relations", names))
    path = os.fsdecode(source)
    path = os.path.join(path, "results.json") if os.path.isdir(path) else path
    label = "standard input" if path == "-" else path
    try:
        table = _opened(path, label, resources)
    except OSError as error:
        raise DataError(f"{label}: {error.strerror}.") from error
    except pl.exceptions.PolarsError as error:
        raise DataError(f"{label} cannot be read: {str(error).splitlines()[0]}") from error
    if isinstance(table, pl.DataFrame):
        return list(_of_table(table, label, names))
    lines = [(_bare(line, names), f"{label}, line {at}") for at, line in enumerate(table, 1)]
    return [Listed(*line) for line in lines if line[0] and line[0][0] != "#"]


def _bare(line: str, names: Collection[str]) -> str:
    """Without the quotes and the empty cells that a spreadsheet adds."""
    line = line.strip()
    cell = _LONE_CELL.fullmatch(line)
    if not cell or (line.endswith((",", ";")) and line.endswith(tuple(filter(None, names)))):
        return line
    return (cell[2] if cell[1] is None else cell[1].replace('""', '"')).strip()


def _opened(path: str, label: str, resources: Resources) -> pl.DataFrame | list[str]:
    content = load(path, label, resources)
    if content.data[:4] == b"PAR1":
        return pl.read_parquet(io.BytesIO(content.data[:]))
    if content.data[:4] == b"PK\x03\x04" and path != "-":
        table = read_frame(path, resources)
        if len(table.names) == 1 and table.names[0].strip().lower() != "relation":
            return [table.names[0], *(str(cell or "") for cell in table.columns[0])]
    else:
        text = decode(as_utf8(content, label, None).data[:], label).removeprefix("\ufeff")
        if start := re.match(r'\s*(\[\s*)?(\{\s*"|\]\s*$)', text):
            read: Any = pl.read_json if start[1] else pl.read_ndjson
            return read(io.StringIO(text), infer_schema_length=None)
        lines = re.split(r"\r\n?|\n", text)
        filled = [line.strip() for line in lines if line.strip() and not line.startswith("sep=")]
        if not (filled and _HEADER.match(filled[0])):
            return lines
        if len(filled) == 1:
            return []
        options: Any = {"header": True, "skip_rows": int(text.startswith("sep="))}
        table = read_text(content, label, options, resources, lambda *_: True)
    return pl.DataFrame([table.columns[at].alias(name) for at, name in enumerate(table.names)])


def _of_table(frame: pl.DataFrame, label: str, names: Collection[str]) -> Iterator[Listed]:
    columns = {name.strip().lower(): name for name in frame.columns}
    if {"name", "neighbour"} <= columns.keys():
        columns |= {"a": columns["name"], "b": columns["neighbour"]}
    if len(frame) and not any(kind <= columns.keys() for kind in _KINDS):
        raise DataError(
            f"{label} has no column named relation, nor a and b. It must be what detect, a matrix "
            "list or check wrote, or have a relation on each line."
        )
    used = set(_FIT_COLUMNS).union(*_KINDS, _SCORE_COLUMNS) & columns.keys()
    frame = pl.DataFrame({name: frame[columns[name]] for name in used})
    for number, row in enumerate(frame.iter_rows(named=True), 1):
        place = f"{label}, row {number}"
        try:
            if any(cell is not None for cell in row.values()):
                yield _of_row(row, place, names)._replace(measure=_measure_of(row))
        except (ValueError, TypeError):
            raise DataError(f"{place}: its names, signs, lags or fit cannot be read.") from None


def _measure_of(row: Mapping[str, Any]) -> str | None:
    """`detect` does not write its measure, but only under `r2` is the score the fit's R²."""
    score = _number(row.get("sim", row.get("similarity")))
    return row.get("measure") or (
        "r2" if abs(score - _number(row.get("r2"))) < 1e-9 < 1 - score else None
    )


def _of_row(row: Mapping[str, Any], place: str, names: Collection[str]) -> Listed:
    if "relation" in row:
        text = _unguarded(row["relation"] or "", names)
    elif "a" in row:
        return _of_pair(row, place, names)
    else:
        if "lheaders" in row:
            left, right = row["lheaders"], row["rheaders"]
        else:
            left, right = (
                _parted(_unguarded(row[f"headers{x}"] or "", names), names) for x in "12"
            )
        lags, signs = ([*map(int, _numbers(row.get(key)))] for key in ("lags", "signs"))
        text = relation_text([*left, *right], len(left) * bool(right), lags, signs)
    weights = _numbers(row.get("weights"))
    intercept, rmse = (_number(row.get(key)) for key in ("intercept", "rmse"))
    # A multipole's weights have a length of 1, and are not in the series' units.
    if not weights or (
        math.isnan(intercept) and math.isclose(math.hypot(*weights), 1, rel_tol=1e-6)
    ):
        return Listed(text, place)
    if math.isinf(intercept) or math.isinf(rmse):
        raise ValueError
    return Listed(text, place, weights, intercept, math.nan if math.isnan(intercept) else rmse)


def _of_pair(row: Mapping[str, Any], place: str, names: Collection[str]) -> Listed:
    pair, lag = [_unguarded(str(row[key]), names) for key in "ab"], int(row.get("lag") or 0)
    ratio = _number(row.get("hedge_ratio"))
    is_against = not lag and ratio < 0
    text = relation_text(pair[:: -1 if lag < 0 else 1], 1, [0, abs(lag)], [1, -1] * is_against)
    return Listed(text, place, (1.0, ratio) if ratio == ratio and lag >= 0 else ())


def _unguarded(text: str, names: Collection[str]) -> str:
    is_guarded = _FORMULA_GUARD.match(text) and not any(
        text.startswith(name) for name in names if name.startswith("'")
    )
    return text[1:] if is_guarded else text


def _parted(text: str, names: Collection[str]) -> list[str]:
    """The names in a cell of the Java layout, which joins them with hyphens."""
    if not text or text in names:
        return [text] * bool(text)
    for cut in reversed([*re.finditer("-", text)]):
        if text[: cut.start()] in names:
            return [text[: cut.start()], *_parted(text[cut.end() :], names)]
    return [text]


def _numbers(cell: Any) -> tuple[float, ...]:
    if isinstance(cell, str):
        cell = (
            cell.removeprefix("'").strip("[] ").replace(", ", " ").split()
        )  # pandas writes [1, 2]
    return () if cell is None else tuple(map(float, cell))


def _number(cell: Any) -> float:
    with suppress(AttributeError):
        cell = cell.replace(",", ".")  # as a spreadsheet may save it
    return math.nan if cell is None else float(cell)
