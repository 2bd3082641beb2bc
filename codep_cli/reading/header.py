"""Where a table starts among the first rows of a file, and what its columns are called."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from codep_cli.reading.cells import PLAIN_NUMBER, Kind, commonest, heads_dates, kind_of

Row = Sequence[str]
_CELLS_TO_JUDGE = 40  # of each row; the rest of a wide row is more of the same


class Header(NamedTuple):
    names: list[str] | None
    start: int  # the first row of data
    width: int
    used: list[int]  # the rows that gave the names
    kinds: list[Kind]  # of the leading columns


def find_header(rows: Sequence[Row], gaps: frozenset[str], asked: bool | None) -> Header:
    """Data starts at the first row that looks like most rows; the header lies right above it."""
    filled = [i for i, row in enumerate(rows) if any(map(str.strip, row))]
    plain = [i for i in filled if not is_comment(rows[i][0], gaps)] or filled
    looks = {i: [kind_of(cell, gaps) for cell in rows[i][:_CELLS_TO_JUDGE]] for i in filled}
    valued = [i for i in plain if {"number", "date"} & set(looks[i])]
    valued = valued if 3 * len(valued) >= len(plain) or len(valued) > 2 else plain
    widths = Counter(len(rows[i]) for i in reversed(valued))
    width = widths.most_common(1)[0][0]
    body = [i for i in valued if len(rows[i]) == width]
    kinds = [commonest(column) for column in zip(*(looks[i] for i in body[-60:]), strict=True)]
    used_width = max(_last_filled(rows[i]) for i in body)
    data = [i for i in plain if _is_data(rows[i], looks[i], kinds, used_width)] or body
    start = data[0]
    if asked is False:
        return Header(None, start, width, [], kinds)

    def spans(i: int) -> bool:
        return len(rows[i]) >= used_width and not _is_flawed_data(rows[i], looks[i], kinds)

    # A line such as `Rows,500` passes for data, but real names follow it.
    for before, after in pairwise(data[:12]):
        if _last_filled(rows[before]) >= used_width and not _misfits(looks[before], kinds):
            break
        between = [i for i in plain if before < i < after and _last_filled(rows[i]) >= used_width]
        if any(map(spans, between)) and not any(
            spans(i) and _last_filled(rows[i]) >= used_width for i in plain if i < data[0]
        ):
            start = after
            break
    earlier = [i for i in filled if i < start]
    while (
        earlier
        and len(rows[earlier[-1]]) >= used_width
        and not spans(earlier[-1])
        and any(map(spans, earlier))
    ):
        start = earlier.pop()
    above = _header_rows(rows, earlier, used_width, gaps)
    if (
        above
        and not asked
        and len(set(rows[above[0]])) == 1 < width
        and looks[above[0]][0] == "gap"
    ):
        start, above = above[0], []
    if not above and (asked or _is_header(rows[start], looks[start], kinds, rows[body[-1]])):
        start, above = start + 1, [start]
    # Without dates, a row of empty cells holds its place.
    while (
        above and "date" not in kinds and start - 1 not in looks and len(rows[start - 1]) == width
    ):
        start -= 1
    if not above:
        return Header(None, start, width, [], kinds)
    titles = {i: _titles(rows[i], used_width, width, len(above) == 1) for i in above}
    width = max(map(len, titles.values()))
    padded = {i: row + [""] * (width - len(row)) for i, row in titles.items()}
    names, used = _names(padded, kinds)
    return Header(names, start, width, used, kinds)


def is_comment(first_cell: str, gaps: frozenset[str]) -> bool:
    cell = first_cell.strip()
    return cell.startswith(("#", "//")) and cell.lower() not in gaps and not cell.endswith("!")


def _last_filled(row: Row) -> int:
    return next((i for i in range(len(row), 0, -1) if row[i - 1].strip()), 0)


def _is_data(row: Row, looks: list[Kind], kinds: list[Kind], width: int) -> bool:
    pairs = list(zip(kinds, looks, strict=False))
    if ("date", "date") in pairs and len(row) >= min(width, 2):
        return True
    found = Counter(look for kind, look in pairs if kind == "number")
    if "date" in kinds or "number" not in kinds:
        return False
    return found["number"] >= max(1, found["text"]) and 2 * len(row) > width


def _misfits(looks: list[Kind], kinds: list[Kind]) -> bool:
    pairs = zip(kinds, looks, strict=False)
    return any(kind != "text" and look not in (kind, "gap") for kind, look in pairs)


def _is_flawed_data(row: Row, looks: list[Kind], kinds: list[Kind]) -> bool:
    """Whether a row under the names is data with no value or a broken date, and not units."""
    values = {look for kind, look in zip(kinds, looks, strict=False) if kind == "number"}
    if "date" not in kinds:
        return values == {"gap"}
    date = "".join(row[kinds.index("date") :][:1]).strip()
    return values <= {"number", "gap"} and not re.match(r"[^0-9]+$", date)


def _header_rows(
    rows: Sequence[Row], above: list[int], width: int, gaps: frozenset[str]
) -> list[int]:
    """The block of rows nearest the data that reach across the table."""
    block: list[int] = []
    for i in reversed(above):
        row, comment = rows[i], is_comment(rows[i][0], gaps)
        named = sum(bool(cell.strip()) for cell in row)
        reaches = len(row) >= max(width - 1, min(width, 2)) and (named > 1 or width <= 2)
        if block and (block[0] != i + 1 or comment or width == 1):
            break
        if comment:
            # NumPy writes its header as a comment; a line of prose fits the table only by chance.
            exact = _last_filled(row) - (row[0].strip() == "#" and len(row) > width) == width
            others = [j for j in above if j < i and not is_comment(rows[j][0], gaps)]
            if exact and not others:
                return [i]
        elif len(row) >= width and not block and named == 1:
            block.append(i)  # pandas gives the name of the index a row of its own
        elif reaches and (not block or (len(row) >= width and any(map(str.strip, row[1:])))):
            block.insert(0, i)
        elif block:
            break
        elif named > 1:
            return [i]  # too short for its table, which is reported at the first row of data
    return block


def _is_header(row: Row, looks: list[Kind], kinds: list[Kind], last: Row) -> bool:
    """Whether the first row holds names, though it looks much like data."""
    if not {"number", "date"} & set(kinds):
        return True
    if _misfits(looks, kinds):
        return True
    if "date" in kinds:
        return False
    cells = [cell.strip() for cell in row[: _last_filled(row)]]
    labelled = looks[0] != "number"
    numbers = cells[labelled:]
    if not all(cell.isdecimal() and len(cell) < 20 for cell in numbers) or not numbers:
        return False
    if len(cells) == 1:
        return cells == ["0"] and "." in last[0]
    first = int(numbers[0])
    counts = numbers == [str(first + i) for i in range(len(numbers))]
    coded = any(re.match("0.", cell) for cell in numbers) and len(set(map(len, numbers))) == 1
    coded &= kinds[0] != "text" and "." in "".join(last)
    if coded or not cells[0]:
        return len(set(numbers)) == len(numbers) and bool(last[0].strip())
    return counts and (first == 0 or (labelled and len(numbers) > 2))


def _titles(row: Row, used_width: int, width: int, alone: bool) -> list[str]:
    titles = [" ".join(cell.split()) if "\n" in cell else cell.strip() for cell in row]
    if titles[0] == "#" and len(titles) > width:
        del titles[0]
    titles[0] = titles[0].removeprefix("# ")
    if alone and len(titles) == used_width - 1:
        return ["", *titles]  # R's write.table gives its row names no heading
    titles = titles[: max(width, _last_filled(titles))]
    return titles + [""] * (width - len(titles)) * (len(titles) >= used_width)


def _names(titles: dict[int, list[str]], kinds: list[Kind]) -> tuple[list[str], list[int]]:
    """One row's cells if they tell the columns apart; or else those of all rows, joined."""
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
