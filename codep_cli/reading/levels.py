"""A column of words as the levels of a categorical field."""

import unicodedata
from collections.abc import Collection

import polars as pl

from codep_cli.arrays import Floats
from codep_cli.messages import first_few, warn

_LONGEST_CODE = 3  # characters, up to which letter case may mean something: Aaa is not AAA


def coded_levels(
    cells: pl.Series, gaps: Collection[str], *, exact: bool
) -> tuple[dict[str, int], Floats]:
    """The levels in order with their codes, and each cell's code or NaN.

    Unless `exact`, spellings of one word are one level, named by the commonest.
    """
    counts = cells.drop_nulls().alias("word").value_counts()
    usual: dict[str, str] = {}
    meant = {
        word: usual.setdefault(word if exact else _plain(word), word)
        for word in counts.sort(["count", "word"], descending=[True, False]).get_column("word")
        if word.lower() not in gaps
    }
    if respelled := [f"{word!r} as {level!r}" for word, level in meant.items() if word != level]:
        warn(
            f"In {cells.name!r}, read {first_few(respelled)}. "
            f"--categorical {cells.name!r} keeps every spelling apart."
        )
    levels = {level: code for code, level in enumerate(sorted(usual.values()))}
    codes = [levels[level] for level in meant.values()]
    coded = cells.replace_strict(list(meant), codes, default=None, return_dtype=pl.Float64)
    return levels, coded.to_numpy()


def _plain(word: str) -> str:
    composed = unicodedata.normalize("NFKC", word)
    if len(composed) <= _LONGEST_CODE:
        return unicodedata.normalize("NFC", word)
    return " ".join(composed.casefold().split()).removesuffix(".")
