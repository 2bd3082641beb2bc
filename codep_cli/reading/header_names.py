"""The names of the columns, from a header of one row or several."""

from collections.abc import Iterable
from itertools import accumulate

from codep_cli.reading.cells import PLAIN_NUMBER, Kind, heads_dates


def column_names(titles: dict[int, list[str]], kinds: list[Kind]) -> tuple[list[str], list[int]]:
    """One row's cells if they tell the columns apart; or else those of all rows, joined.

    `titles` holds the rows by their numbers. The numbers of those that were used come second.
    """
    if len(titles) == 1:
        return next(iter(titles.values())), list(titles)
    index = kinds.index("date") if "date" in kinds else 0

    def of_series(row: list[str]) -> list[str]:
        return [name for i, name in enumerate(row) if name and i != index]

    fullest = max(len(of_series(row)) for row in titles.values())
    full = [i for i, row in titles.items() if len(of_series(row)) == fullest]
    worded = [i for i in full if not all(map(PLAIN_NUMBER.fullmatch, of_series(titles[i])))]
    headed = [i for i in full if heads_dates("".join(titles[i][index:][:1]))]
    chosen = (headed or worded or full)[0]
    names, used = list(titles[chosen]), [chosen]
    if len(set(of_series(names))) < fullest:
        used = [i for i, row in titles.items() if len(set(of_series(row))) > 1] or used
        # A merged cell names the columns to its right too.
        spread: list[Iterable[str]] = [
            accumulate(titles[i], lambda left, own: own or left) for i in used
        ]
        names = [
            " ".join(filter(None, parts)) if own and i != index else own
            for i, (own, *parts) in enumerate(zip(names, *spread, strict=True))
        ]
        used = list(titles)
    for i, row in titles.items():
        if not of_series(row):
            names[index], used = row[index], [*used, i]
    return names, used
