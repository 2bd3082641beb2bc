"""Frames as CSV, JSON, JSON Lines or Parquet, one batch at a time."""

import io
import json
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

import polars as pl

from codep_cli.errors import UsageError, choose
from codep_cli.writing.atomic import replacing

_PLAIN_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_TEXT = (pl.String, pl.Categorical, pl.Enum)
_ROW_GROUP = 50_000  # Polars holds several at once, and its default would not fit a small --memory


def format_of(target: str | Path | None, asked: str | None = None) -> str:
    """The format that `--format` or else the file's extension names; CSV without either."""
    if asked:
        return choose("--format", asked, _WRITERS)
    if (form := _extension(target or "")) not in _WRITERS:
        raise UsageError(
            f"{target}: the extension is none of {_KNOWN}. Rename it or give --format."
        )
    return form


def check_side_table(flag: str, target: str | os.PathLike[str]) -> None:
    """For a file beside the main output, which `--format` does not govern."""
    if os.fspath(target) in ("", "-"):
        raise UsageError(f"{flag} takes the name of a file; not {os.fspath(target)!r}.")
    if _extension(target) not in _WRITERS:
        raise UsageError(f"{flag} {os.fspath(target)}: the extension is none of {_KNOWN}.")


def _extension(target: str | os.PathLike[str]) -> str:
    return Path(target).suffix.lower().removeprefix(".") or "csv"


def write_batches(batches: Iterable[pl.DataFrame], file: BinaryIO, form: str) -> None:
    """Write one or more frames of one schema as a single table."""
    _WRITERS[form](batches, file)


def save_table(
    batches: Iterable[pl.DataFrame], target: str | Path, form: str | None = None
) -> None:
    with replacing(target) as file:
        write_batches(batches, file, format_of(target, form))


def save_json(record: dict[str, Any], target: str | Path) -> None:
    with replacing(target) as file:
        file.write(json_bytes(record))


def json_bytes(record: dict[str, Any]) -> bytes:
    text = json.dumps(record, indent=2, ensure_ascii=False, allow_nan=False, default=_plain)
    return text.encode(errors="backslashreplace") + b"\n"


def _plain(value: Any) -> Any:
    """A NumPy number or array as Python's own."""
    return value.tolist()


def spreadsheet_safe(text: pl.Series) -> pl.Series:
    """Lead with an apostrophe whatever a spreadsheet would run as a formula."""
    risky = text.str.contains(r"^\s*[=+\-@]")
    if not risky.any():
        return text
    risky &= ~text.str.contains(_PLAIN_NUMBER)
    return ("'" + text).zip_with(risky, text).alias(text.name)


def write_more_csv(batch: pl.DataFrame, file: BinaryIO) -> None:
    """Rows without a header."""
    safe = batch.clone()
    for position, dtype in enumerate(batch.dtypes):
        if isinstance(dtype, _TEXT):
            text = batch.to_series(position).cast(pl.String)
            safe.replace_column(position, spreadsheet_safe(text))
    with _Sink(file) as sink:
        safe.write_csv(sink, include_header=False)


def _write_csv(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    for number, batch in enumerate(batches):
        if number == 0:
            header = pl.DataFrame(
                [spreadsheet_safe(pl.Series(batch.columns)).to_list()], orient="row"
            )
            file.write(header.write_csv(include_header=False).encode())
        write_more_csv(batch, file)


def _json_lines(batch: pl.DataFrame) -> bytes:
    buffer = io.BytesIO()
    batch.write_ndjson(buffer)
    return buffer.getvalue()


def _write_jsonl(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    file.writelines(map(_json_lines, batches))


def _write_json(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    file.write(b"[")
    separator = b"\n"
    for lines in filter(None, map(_json_lines, batches)):
        file.write(separator + lines[:-1].replace(b"\n", b",\n"))
        separator = b",\n"
    file.write(b"\n]\n")


def _write_parquet(batches: Iterable[pl.DataFrame], file: BinaryIO) -> None:
    """Polars cannot append to Parquet, so it pulls the batches from a source of ours."""
    from polars.io.plugins import register_io_source

    rest = iter(batches)
    first = next(rest)

    sink = _Sink(file)

    def source(*_: object) -> Iterator[pl.DataFrame]:
        yield first
        try:
            yield from rest
        except Exception as error:
            sink.failure = error
            raise

    with sink as target:
        table = register_io_source(source, schema=first.schema)
        table.sink_parquet(target, row_group_size=_ROW_GROUP)


class _Sink:
    """Keeps the reason for a failure, which Polars turns into an error of its own."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.failure: Exception | None = None

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self.failure:
            raise self.failure from None

    def flush(self) -> None:
        """Left to the file's owner."""

    def write(self, data: bytes) -> int:
        try:
            return self._file.write(data)
        except OSError as error:
            self.failure = error
            raise


_WRITERS: dict[str, Callable[[Iterable[pl.DataFrame], BinaryIO], None]] = {
    "csv": _write_csv,
    "json": _write_json,
    "jsonl": _write_jsonl,
    "parquet": _write_parquet,
}
_KNOWN = ", ".join(f".{name}" for name in _WRITERS)
