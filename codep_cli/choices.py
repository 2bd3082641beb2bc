"""Parses named choices, some of which take numbers, such as `minkowski:3`."""

import math
import re
from collections.abc import Mapping
from typing import NamedTuple

from codep_cli.errors import UsageError, choose


class Choice(NamedTuple):
    """One entry of a menu, with the numbers that it was given."""

    name: str
    numbers: tuple[float, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name}:{','.join(f'{x:g}' for x in self.numbers)}".removesuffix(":")

    def number(self, default: float, place: int = 0) -> float:
        return self.numbers[place] if place < len(self.numbers) else default


class Menu(NamedTuple):
    """The choices of one flag. In a form, a capital is a number above 0, and brackets may go.

    N and K are whole. `limits` has what the numbers of some choices must stay below.
    """

    flag: str
    forms: tuple[str, ...]
    limits: Mapping[str, float] = {}

    @property
    def listed(self) -> str:
        return f"{', '.join(self.forms[:-1])} or {self.forms[-1]}"

    def parse(self, text: str) -> Choice:
        forms = {re.split(r"\[|:[A-Z]", form)[0]: form for form in self.forms}
        parts = str(text).split(":")
        is_compound = any(name.startswith(f"{parts[0].strip().lower()}:") for name in forms)
        n_words = 1 + (is_compound and len(parts) > 1 and parts[1].strip().isalpha())
        word, colon, rest = ":".join(parts[:n_words]), parts[n_words:], ":".join(parts[n_words:])
        name = choose(self.flag, word, forms)
        form, limit = forms[name], self.limits.get(name, math.inf)
        letters = [letter for letter in form if letter.isupper()]
        if colon and not letters:
            raise UsageError(f"{self.flag} {name} takes no number; not {text!r}.")
        least = 0 if "[" in form else len(letters)
        try:
            numbers = tuple(map(float, rest.split(","))) if colon else ()
        except ValueError:
            numbers = (math.nan,)
        whole = bool({"N", "K"} & set(letters))
        fits = all(0 < x < limit and (x.is_integer() or not whole) for x in numbers)
        if not (fits and least <= len(numbers) <= len(letters)):
            rule = f"{' and '.join(letters)} {'whole and ' if whole else ''}above 0"
            rule += f" and below {limit:g}" if limit < math.inf else ""
            raise UsageError(f"{self.flag} takes {form}, with {rule}; not {text!r}.")
        return Choice(name, numbers)


TRANSFORMS = Menu(
    "--transform",
    (
        *("returns", "log-returns", "diff", "fracdiff:D", "log"),
        *("detrend", "anomaly[:N]", "anomaly:day", "anomaly:week", "residual:mean"),
        *("residual:pca:K", "rank", "zscore", "unit", "winsorize:Q"),
    ),
    {"fracdiff": 10, "winsorize": 0.5},
)
METRICS = Menu(
    "--metric",
    (
        *("angular", "cosine", "correlation", "euclidean", "sqeuclidean", "cityblock"),
        *("chebyshev", "minkowski:P", "hamming", "jaccard", "braycurtis", "chisq", "hellinger"),
    ),
)
FILLS = Menu(
    "--fill",
    ("auto", "drop", "error", "zero", "constant:V", "mean", "median", "ffill[:N]", "bfill[:N]"),
)
SCALES = Menu("--scale", ("auto", "none", "zscore", "robust", "minmax", "rank"))
COLLAPSES = Menu("--collapse", ("last", "mean", "median", "distances", "stack"))
SIMILARITIES = Menu(
    "--similarity", ("auto", "angular", "complement", "exponential[:C[,P]]", "max-distance")
)
PRODUCERS = Menu("--produce", ("loadings", "stepwise[:P]", "proximity", "clusters:K"))
SEPARATIONS = Menu("--separation", ("hops[:N]", "path[:B]"))
DECAYS = Menu("--decay", ("linear", "exponential[:R]", "reciprocal[:P]", "none"))
