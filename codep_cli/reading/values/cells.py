"""What a gap, a number and a date look like, and how one file spells them."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from codep_cli.options.shared import FileOptions

Kind = Literal["gap", "number", "date", "time", "text"]

_GAP_MARKS = (
    *("", ".", "..", "...", "-", "--", "–", "—", "?"),
    *("na", "n/a", "n.a.", "#n/a", "#na", "#n/a n/a", "<na>", "nan", "-nan", "nat", "null", "none"),
    *(":", "\\n", "-nan(ind)"),  # of Eurostat, of MySQL and Postgres, and of C on Windows
    *("***", "****", "*****"),  # of Fortran
)

MINUS = "-−–"
CURRENCY = r"(?:[A-Z]{0,2}[$€£¥￥₹₩₽₺₪฿₫₦₱]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|zł|Kč|kr\.?)"
POWERS = {"%": -2, "k": 3, "K": 3, "M": 6, "B": 9, "bn": 9, "T": 12}

TRUTHS = {"true": 1.0, "false": 0.0}
# What statistical offices put after a number, as in `947 b`, `12.5*` or `3 (p)`; or a comment.
FLAG = (
    r"(?:\s+(?:[bcdefnprsuzAEPR]|est\.?|[bde][depu]{1,2}|#.*)"
    r"|\s*(?:[*†‡]+|\([A-Za-z]{1,2}\)|\[\w{1,2}\]))"
)

# Full-width, Arabic, Persian and Devanagari digits, and their marks.
OTHER_DIGITS = {chr(zero + i): str(i) for zero in (0xFF10, 0x660, 0x6F0, 0x966) for i in range(10)}
OTHER_DIGITS |= dict(zip("．，－／：％٫٬", ".,-/:%.,", strict=True))
_TO_ASCII = str.maketrans(OTHER_DIGITS)

NO_SEPARATOR = "\x1f"  # of a file with one column
_SEPARATORS = "\t;|,"  # of two that fit alike, the one less usual inside a cell comes first
_LINES_TO_SNIFF, _CHARACTERS_TO_SNIFF = 40, 400


def number_pattern(decimal: str) -> str:
    """A number with this decimal mark, and any grouping, currency, sign and magnitude."""
    group = f"[{',' if decimal == '.' else '.'}'’ \u00a0\u202f\u2009]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{3}})+|[1-9][0-9]?(?:,[0-9]{{2}})+,[0-9]{{3}}"
    digits = f"(?:(?:{grouped}|[0-9]+)(?:[{decimal}][0-9]*)?|[{decimal}][0-9]+)"
    size = rf"{digits}(?:[eE][-+−]?[0-9]+|\s?(?:{'|'.join(POWERS)}))?"
    amount = rf"(?:{CURRENCY}\s*)?{size}(?:\s?{CURRENCY})?"
    signed = rf"[{MINUS}+]?{amount}|{CURRENCY}\s*[{MINUS}+]{size}|{amount}-"
    return rf"(?:{signed}|\({amount}\)|{CURRENCY}\s*\({size}\)|[-+]?(?i:inf|infinity))"


# The starts of each month's name in English, French, German, Spanish, Portuguese, Italian, Dutch.
MONTHS = (
    *("jan|jän|ene|gen", "feb|fév|fev", "mar|mär|mrz|mrt|maa", "apr|avr|abr", "may|mai|mag|mei"),
    *("jun|juin|giu", "jul|juil|lug", "aug|aoû|aou|ago", "sep|set", "oct|okt|out|ott", "nov"),
    "dec|déc|dez|dic",
)
# Hours ahead of UTC.
ZONES = {"z": 0, "utc": 0, "gmt": 0, "bst": 1, "cet": 1, "cest": 2, "eet": 2, "eest": 3}
ZONES |= {"hkt": 8, "sgt": 8, "jst": 9, "kst": 9, "aest": 10, "aedt": 11, "nzst": 12, "nzdt": 13}
ZONES |= {"est": -5, "edt": -4, "cst": -6, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}

_NAME = f"(?P<name>(?:{'|'.join(MONTHS)})[a-zûéç]{{0,7}})\\.?"
_YEAR, _MONTH, _DAY = "(?P<year>[0-9]{4})", "(?P<month>[0-9]{1,2})", "(?P<day>[0-9]{1,2})"
_ANY_YEAR, _ORDINAL = "(?P<year>[0-9]{4}|[0-9]{2})", "(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_ZONE = (
    f"(?: ?(?P<zone>{'|'.join(ZONES)}))?"
    "(?: ?(?P<sign>[-+])(?P<zone_hour>[0-9]{2})(?::?(?P<zone_minute>[0-9]{2}))?)?"
)
CLOCK = (
    "(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})"
    f"(?::(?P<second>[0-9]{{2}})(?:[.,](?P<fraction>[0-9]{{1,9}}))?)?(?: ?(?P<half>[ap])m)?{_ZONE}"
)
_AT = f"(?:(?:[t_:]|,? +){CLOCK})?"
_COMPACT = "(?P<year>[12][0-9]{3})(?P<month>[01][0-9])"
# `first` and `middle` are a day and a month in an order that one cell does not tell.
DATE_FORMS = (
    f"{_YEAR}[-/.年년] ?{_MONTH}[-/.月월] ?{_DAY}[.日일]?{_AT}",
    f"{_WEEKDAY}(?P<first>[0-9]{{1,2}})[-/.] ?(?P<middle>[0-9]{{1,2}})[-/.] ?{_ANY_YEAR}{_AT}",
    f"{_WEEKDAY}{_DAY}{_ORDINAL}[-/. ]{{0,2}}(?:de )?{_NAME}[-/, ]{{0,2}}(?:de )?{_ANY_YEAR}{_AT}",
    f"{_WEEKDAY}{_NAME}[-/ ]{{1,2}}{_DAY}{_ORDINAL}[-/, ]{{1,2}}{_ANY_YEAR}{_AT}",
    f"{_WEEKDAY}{_NAME} {{1,2}}{_DAY} {CLOCK} {_YEAR}",
    f"{_YEAR}-{_MONTH}-{_DAY}[t ](?P<hour>[0-9]{{2}})",
    f"{_YEAR}[-/]{_MONTH}[-/]{_DAY} (?P<hour>[0-9]{{1,2}})[- ]?(?P<half>[ap])m",
    f"{_YEAR}[-/ ]{_NAME}(?:[-/ ]{_DAY}{_AT})?",
    f"{_YEAR}(?:[-/年]|-?m){_MONTH}月?",
    f"{_MONTH}[-/]{_YEAR}",
    f"{_NAME}[-/ ]{_ANY_YEAR}",
    f"{_YEAR}[- ]?q(?P<quarter>[1-4])",
    f"q(?P<quarter>[1-4])[- ]{_YEAR}",
    f"{_COMPACT}(?P<day>[0-3][0-9])(?:t| +){CLOCK}",
    f"{_COMPACT}(?:(?P<day>[0-3][0-9])"
    f"(?:[t ]?(?P<hour>[0-9]{{2}})(?P<minute>[0-9]{{2}})(?P<second>[0-9]{{2}})?{_ZONE})?)?",
)
DATE = "(?i:" + re.sub(r"\?P<\w+>", "?:", "|".join(DATE_FORMS)) + ")"
# The start of a row of data, whatever parts its cells.
DATED_VALUES = r'[0-9]+[-/.][0-9]+[-/.][0-9]+(?:[T ][0-9:.]+)?"?[,;|\t] ?"?-?[0-9]'

PLAIN_NUMBER = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9]{2}(?::[0-9.]{2,12})?)?")
# What stands in place of a number that went wrong: <0.1, 4.5x, #DIV/0!, ####, ERR.
SPOILT_NUMBER = re.compile(
    r"[<>≤≥~] ?[-+.,0-9]+|[-+]?[0-9]*[.,][0-9]\S*|#\S+[!?]|#{3,}|(?i:err(or)?)"
)
_LONGEST_VALUE = 400  # characters; a float written out in full is shorter

_DATE_WORDS = re.compile(
    r"(?:.*[ _.])?(?:date|datetime|timestamp)(?:[ _.(].*)?|dates|time|ts|epoch|unix"
    r"|day|month|year|yr|yy|yyyy|period|datum|data|fecha|jahr|année|año|yyyymm(?:dd)?|дата|日期|日付|날짜"
)


def heads_dates(name: str) -> bool:
    """Whether a column of this name would hold dates."""
    return len(name) < 60 and bool(_DATE_WORDS.fullmatch(name.strip().casefold()))


def given_marks(na: str | Sequence[str] | None) -> list[str]:
    """The marks of a missing value that `--na` gives, in lower case."""
    listed = [na] if isinstance(na, str | int | float) else na or []
    return [str(mark).strip().lower() for mark in listed]


def gap_marks(na: str | Sequence[str] | None) -> frozenset[str]:
    """Those and the usual ones."""
    return frozenset((*_GAP_MARKS, *given_marks(na)))


def kind_of(cell: str, gaps: frozenset[str]) -> Kind:
    """What one cell looks like. Digits alone, such as 20240131, count as a number."""
    cell = cell.strip() if cell.isascii() else cell.strip().translate(_TO_ASCII)
    if cell.lower() in gaps:
        return "gap"
    if len(cell) > _LONGEST_VALUE:
        return "text"
    if PLAIN_NUMBER.fullmatch(cell):
        return "number"
    if ISO_DATE.fullmatch(cell):
        return "date"
    if (flag := _compiled(str, f"{FLAG}$").search(cell, 1)) and (
        kind := kind_of(cell[: flag.start()], gaps)
    ) in ("number", "gap"):
        return kind
    if not any(map(str.isdigit, cell)):
        return "number" if cell.lower().lstrip("+-") in ("inf", "infinity") else "text"
    if any(_compiled(number_pattern, mark).fullmatch(cell) for mark in ".,"):
        return "number"
    if _compiled(str, DATE).fullmatch(cell):
        return "date"
    return "time" if _compiled(str, f"(?i:{CLOCK})").fullmatch(cell) else "text"


def commonest(kinds: Iterable[Kind]) -> Kind:
    """The kind of a column with such cells. Gaps have no say, and text loses a tie."""
    listed: list[Kind] = [kind for kind in kinds if kind != "gap"]
    ranked: tuple[Kind, ...] = ("date", "number", "time", "text")
    return max(ranked, key=listed.count) if listed else "gap"


def decimal_shown(cell: str) -> str | None:
    """The decimal mark that this cell proves: `1.5` and `1,234.5` do, `1.234` and `12` do not."""
    cell = cell.strip()
    if len(cell) > _LONGEST_VALUE or not ("." in cell or "," in cell):
        return None
    if PLAIN_NUMBER.fullmatch(cell):
        return None if re.fullmatch(r"[-+]?[1-9][0-9]{0,2}\.[0-9]{3}", cell) else "."
    marks = [mark for mark in ".," if _compiled(number_pattern, mark).fullmatch(cell)]
    return marks[0] if len(marks) == 1 else None


@cache
def _compiled(spell: Callable[[str], str], argument: str) -> re.Pattern[str]:
    """Compiled on first use, which a clean file never comes to."""
    return re.compile(spell(argument))


@dataclass(frozen=True)
class Dialect:
    """How a file spells its cells: separator, decimal mark, dates and gaps."""

    gaps: frozenset[str]
    separator: str | None = None  # a space stands for any run of spaces and tabs
    decimal: str | None = None
    decimal_is_given: bool = False
    date_format: str | None = None
    date_order: str | None = None  # dmy, mdy or ymd, once earlier lines have settled it
    time_zone: str | None = None  # of times that give none
    is_continental: bool = False  # with semicolons, or dates such as 31.01.2024
    zoned: bool = False  # whether earlier lines gave times in UTC, so that a midnight is one too
    codes_are_values: bool = False  # whether `--na none` says so of numbers such as -999

    @classmethod
    def of(cls, options: FileOptions) -> "Dialect":
        """What the options settle."""
        return cls(
            gap_marks(options.get("na")),
            options.get("separator"),
            options.get("decimal"),
            bool(options.get("decimal")),
            options.get("date_format"),
            time_zone=options.get("time_zone"),
            codes_are_values="none" in given_marks(options.get("na")),
        )

    def gap_numbers(self) -> set[float]:
        """The marks of gaps that are numbers, also as a 32-bit float holds them."""
        marks = {
            mark.replace(",", ".") if (self.decimal or decimal_shown(mark)) == "," else mark
            for mark in self.gaps
        }
        numbers = [
            float(x) for x in marks if PLAIN_NUMBER.fullmatch(x) or x in ("inf", "+inf", "-inf")
        ]
        return {*numbers, *(float(np.float32(x)) for x in numbers if 1e-37 < abs(x) < 3e38)}


def split_line(line: str, separator: str) -> list[str]:
    """The cells of one line, without their quotes."""
    if separator == " ":
        line = line.replace("\t", " ").strip()
    if '"' not in line and separator != " ":
        return line.split(separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return [line]


def find_separator(lines: Sequence[str], gaps: frozenset[str]) -> str:
    """The separator that cuts the most numbers and dates out of lines, in the most even rows."""
    filled = [line[:_CHARACTERS_TO_SNIFF] for line in lines if line.strip()]
    if filled and (declared := re.fullmatch(r'"?sep=(.)"?', filled[0].strip())):
        return declared[1] if declared[1].isascii() and declared[1] != '"' else ","
    filled = [line for line in filled if not line.startswith("#")] or filled
    sample = filled[-_LINES_TO_SNIFF:]

    def cuts_most(separator: str, lines: Iterable[str] = sample) -> bool:
        cut = [len(split_line(line, separator)) > 1 for line in lines]
        return 2 * sum(cut) > len(cut)

    def merit(separator: str) -> tuple[float, int]:
        rows = [split_line(line, separator) for line in sample]
        kinds = Counter(kind_of(cell, gaps) for row in rows if len(row) > 1 for cell in row)
        widths = Counter(len(row) for row in rows if len(row) > 1)
        values, even = kinds["number"] + kinds["date"], max(widths.values(), default=0)
        # Lists within cells, such as 1;5;9, come in many lengths.
        return values * (even / widths.total()) ** 2 if even else 0, even

    candidates = [mark for mark in _SEPARATORS if any(mark in line for line in sample)]
    best = max(candidates, key=merit, default=None) if len(candidates) != 1 else candidates[0]
    if best is None or not (cuts_most(best) or merit(best)[0] > merit(" ")[0]):
        best = " " if cuts_most(" ") and merit(" ")[0] else best
    if best is None:
        return NO_SEPARATOR
    # Under a heading of one cell, 1,5 and 1 234 are one number each.
    if best in ", " and len(filled) > 1 and not cuts_most(best, filled[:1]):
        kinds = {kind_of(line, gaps) for line in filled[1:]}
        if kinds <= {"number", "gap"}:
            return NO_SEPARATOR
    return best
