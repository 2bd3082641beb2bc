"""Reads a relation as codep prints it, or as people type it."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple, NoReturn

from codep_cli.errors import UsageError, suggest
from codep_cli.reading.names import position_of
from codep_cli.search.members import relation_operators, term_text
from codep_cli.search.query import LARGEST_SIDE

_SPACED_OPERATOR = re.compile(r" ([-+~]) ")
_TERM_END = re.compile(r"\s*(?:~|$)|\s+[-+](?:\s|$)")
_LAG = re.compile(r"\s*\[\s*([-+]?\d+)\s*\]")
_SIGN, _OPERATOR = re.compile(r"\s*([-+]?)\s*"), re.compile(r"\s*([-+~]|$)")
_QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*")|'([^']*)'|`([^`]*)`""")
_LONGEST_LAG = 2**31

Term = tuple[int, int, int]  # a series, its lag and its sign


class Relation(NamedTuple):
    """Some series that are said to track others."""

    text: str
    n_left: int  # 0 for a set, which has no sides
    terms: tuple[Term, ...]


def relation_text(
    names: Sequence[str], n_left: int, lags: Sequence[int] = (), signs: Sequence[int] = ()
) -> str:
    operators = relation_operators(signs or [1] * len(names), n_left or len(names))
    terms = zip(operators, names, lags or [0] * len(names), strict=True)
    return "".join(operator + term_text(name, lag) for operator, name, lag in terms)


class RelationParser:
    """Parses relations among these series. A name that is known wins over any other reading."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._positions = names, {name: at for at, name in enumerate(names)}
        self._plain = {term_text(name): (at, 0, 1) for name, at in self._positions.items()}

    def __call__(self, text: str, place: str = "--relation") -> Relation:
        """`place` is where errors say that the text stands."""
        parts = _SPACED_OPERATOR.split(text)
        terms, operators = tuple(map(self._plain.get, parts[::2])), "".join(parts[1::2])
        is_plain = operators.rstrip("+") == "~" and len(terms) <= LARGEST_SIDE
        if is_plain and None not in terms and len(set(terms)) == len(terms):  # as most are
            return Relation(text, 1, terms)  # type: ignore[arg-type]
        sides = self._sides(text, place)
        n_left, every = len(sides[0]) * (len(sides) == 2), [term for x in sides for term in x]
        series, lags, signs = zip(*every, strict=True)
        names = [self._names[at] for at in series]
        return Relation(relation_text(names, n_left, lags, signs), n_left, tuple(every))

    def _sides(self, text: str, place: str) -> list[list[Term]]:
        def fail(at: int, cause: str) -> NoReturn:
            start = max(0, at - 60)
            shown = re.sub(r"\s", " ", text[start : at + 60])
            raise UsageError(f"{place}: {cause}\n  {shown}\n  {' ' * (at - start)}^")

        sides: list[list[Term]] = [[]]
        at, operator = 0, "~"
        while operator:
            sign = (
                _SIGN.match(text, at) if operator == "~" else re.compile(r"\s*()").match(text, at)
            )
            assert sign is not None
            start, is_minus = sign.end(), "-" in (operator, sign[1])
            name, at = self._name_at(text, start)
            if (series := self._position(name)) is None:
                cause = f"no series is named {name!r}.{suggest(name, self._names)}"
                fail(start, cause if at > start else "a name is missing here.")
            lag = 0
            if found := None if at == len(text) else _LAG.match(text, at):
                if (lag := -int(found[1])) < 0:
                    fail(found.start(1), "a lag counts back, as in B[-3].")
                if lag > _LONGEST_LAG:
                    fail(found.start(1), "no table has that many rows.")
                at = found.end()
            if any((series, lag) == term[:2] for side in sides for term in side):
                fail(start, f"{name!r} comes twice.")
            sides[-1].append((series, lag, -1 if is_minus else 1))
            if max(len(sides), len(sides[-1])) > LARGEST_SIDE:
                fail(start, f"a side takes at most {LARGEST_SIDE} series.")
            if not (found := _OPERATOR.match(text, at)):
                fail(at, "+, - or ~ is missing here.")
            at, operator = found.end(), found[1]
            sides += [[]] * (operator == "~")
            if len(sides) > 2 and max(map(len, sides)) > 1:
                fail(found.start(1), "a relation has two sides, or is a set such as A ~ B ~ C.")
        if len(sides) == 1:
            fail(len(text), "~ and the other side are missing, as in A ~ B + C.")
        return sides

    def _position(self, name: str) -> int | None:
        return self._positions[name] if name in self._positions else position_of(name, self._names)

    def _name_at(self, text: str, start: int) -> tuple[str, int]:
        """With where it ends. An unknown name runs up to the next operator or lag."""
        quoted = _QUOTED.match(text, start)
        if quoted and quoted[1]:
            try:
                return json.loads(quoted[1]), quoted.end()
            except ValueError:  # a backslash that was meant as itself
                return quoted[1][1:-1], quoted.end()
        end = _TERM_END.search(text, start).start()  # type: ignore[union-attr]
        cuts = [start + cut.start() for cut in re.finditer(r"\s*[-+\[]", text[start:end])]
        if (
            re.search(r"\[[-+]?\d+\]$", text[start:end])
            and self._position(text[start : cuts[-1]]) is not None
        ):
            return text[start : cuts[-1]], cuts[
                -1
            ]  # a name that ends like a lag is printed in quotes
        for stop in (end, *reversed(cuts)):
            if stop > start and self._position(text[start:stop]) is not None:
                return text[start:stop], stop
        if quoted:
            return quoted[2] or quoted[3] or "", quoted.end()
        lag = _LAG.search(text, start, end)
        return text[start : lag.start() if lag else end], lag.start() if lag else end
