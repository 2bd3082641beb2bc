"""The named choices of `feature-distance`, some of which take numbers: `minkowski:3`."""

import math
from typing import NamedTuple

from codep_cli.errors import UsageError, choose


class Choice(NamedTuple):
    name: str
    numbers: tuple[float, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.name}:{','.join(f'{x:g}' for x in self.numbers)}".removesuffix(":")

    def number(self, default: float, place: int = 0) -> float:
        return self.numbers[place] if place < len(self.numbers) else default


class Menu(NamedTuple):
    """In a form, each capital is a positive number, which brackets make optional."""

    flag: str
    forms: tuple[str, ...]

    @property
    def listed(self) -> str:
        return f"{', '.join(self.forms[:-1])} or {self.forms[-1]}"

    def parse(self, text: str) -> Choice:
        word, colon, rest = str(text).partition(":")
        forms = {form.partition(":")[0].rstrip("["): form for form in self.forms}
        name = choose(self.flag, word, forms)
        form = forms[name]
        letters = [letter for letter in form if letter.isupper()]
        least = 0 if "[" in form else len(letters)
        try:
            numbers = tuple(map(float, rest.split(","))) if colon else ()
        except ValueError:
            numbers = (math.nan,)
        whole = bool({"N", "K"} & set(letters))
        fits = all(0 < x < math.inf and (x.is_integer() or not whole) for x in numbers)
        if not (fits and least <= len(numbers) <= len(letters)):
            rule = f", with {' and '.join(letters)} {'whole and ' * whole}above 0" * bool(letters)
            raise UsageError(f"{self.flag} takes {form}{rule}; not {text!r}.")
        return Choice(name, numbers)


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
