"""`--against`: which series stand against the rest, by name, by glob or from a file."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from codep_cli.arrays import Ints
from codep_cli.errors import DataError, UsageError
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.formats.sources import decode
from codep_cli.reading.names import matches

_GLIMPSE = 1 << 16  # bytes
_NUMBER_CELL = re.compile(r'[,;\t] *"?[-+]?\.?\d[\d.,eE+-]*"? *($|[,;\t])')


def files_among(entries: Sequence[str]) -> list[str]:
    """An entry needs a dot or a slash to be a file, so that a stray file does not hide a series."""
    return [entry for entry in entries if set(entry) & {".", "/", os.sep} and os.path.isfile(entry)]


def _holds_series(path: str) -> bool:
    """Whether a file is an input of its own, and not a list of names."""
    with open(path, "rb") as file:
        start = file.read(_GLIMPSE)
    lines = _lines(start.decode(errors="replace"))
    return b"\0" in start or 2 * sum(bool(_NUMBER_CELL.search(x)) for x in lines) >= len(lines) > 0


class Against(NamedTuple):
    """An order of the items with the chosen ones first, so that their pairs fill blocks."""

    order: Ints
    n_chosen: int

    @classmethod
    def of(
        cls, entries: Sequence[str], names: Sequence[str], inputs: Mapping[str, str] = {}
    ) -> "Against | None":
        """None without entries. `inputs` has the file of each name."""
        if not entries:
            return None
        chosen = _chosen(entries, names, inputs)
        return cls(np.r_[chosen, np.delete(np.arange(len(names)), chosen)], len(chosen))

    @property
    def input_order(self) -> Ints:
        """The new places of the items as the input had them."""
        return np.argsort(self.order)


def with_inputs_among(entries: Sequence[str], sources: Sequence[Any]) -> list[Any]:
    """The sources, and after them any other file of series that the entries name."""
    given = [os.fsdecode(source) for source in sources if is_path(source)]
    more = [path for path in files_among(entries) if path not in given and _holds_series(path)]
    return [*sources, *dict.fromkeys(more)]


def _chosen(entries: Sequence[str], names: Sequence[str], inputs: Mapping[str, str]) -> list[int]:
    """Their positions, each once, in the order asked for."""
    known, words = set(names), list[str]()
    for entry in entries:
        if entry in known or not files_among([entry]):
            words.append(entry)
        elif not _holds_series(entry):
            words += _listed_in(entry, known)
        elif own := [name for name in names if inputs.get(name) == entry]:
            words += own
        else:
            raise UsageError(
                f"--against {entry} gives nothing to compare with the rest. Give names, or a file "
                "with one name on each line."
            )
    return list(dict.fromkeys(matches("--against", words, names)))


def _listed_in(path: str, known: set[str]) -> list[str]:
    with open(path, "rb") as file:
        lines = _lines(decode(file.read(), path).removeprefix("\ufeff"))
    words = [line if line in known else line.strip().strip('"') for line in lines]
    if path.lower().endswith(".csv") and len(words) > 1 and words[0] not in known:
        del words[0]  # a heading
    if not words:
        raise DataError(f"--against {path}: the file has no names.")
    return words


def _lines(text: str) -> list[str]:
    return [line for line in re.split(r"\r\n?|\n", text) if line.strip()]
