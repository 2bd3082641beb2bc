"""Every pair measure, by name. `--help` reads this, so it imports no numerical library."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from codep_cli.choices import Menu
from codep_cli.errors import UsageError

MOST_TEST_LAGS = 100


class Parameter(NamedTuple):
    """A number after the name: a share, as in `gerber:0.4`, or a count, as in `cointegration:2`."""

    letter: str
    value: float


@dataclass(frozen=True)
class PairMeasure:
    """One measure. Its `kind` says which way is closer and how it becomes a distance."""

    name: str
    summary: str
    family: str  # the module beside this one that scores it
    kind: Literal["correlation", "strength", "distance", "statistic"]
    low: float = 0.0
    high: float = 1.0
    diagonal: float | None = 1.0  # a series against itself; None where that depends on the series
    parameter: Parameter | None = None
    clusters_on: str | None = None  # the measure that is its distance
    tested_as: str | None = None  # the measure whose p-value it shares
    on_ranks: bool = False  # or in another way proof against outliers
    undefined_if: str = "constant"  # said of a series
    has_test: bool = False  # whether a formula gives its p-value

    @property
    def largest_first(self) -> bool:
        """Whether a larger value is a closer pair."""
        return self.kind in ("correlation", "strength")

    @property
    def for_levels(self) -> bool:
        """Whether it is for series that trend, where the others are for their moves."""
        return self.kind == "statistic"

    @property
    def correlation(self) -> "PairMeasure | None":
        """The correlation that it is, or is a function of."""
        base = MEASURES.get(self.tested_as or "", self)
        return base if base.kind == "correlation" else None

    @property
    def keeps_sign(self) -> bool:
        """Whether that correlation can be told from it."""
        return self.kind == "correlation" or self.name == "angular"

    @property
    def label(self) -> str:
        """The name, with its number if that is not the usual one."""
        if self.parameter is None or self == MEASURES[self.name]:
            return self.name
        return f"{self.name}:{self.parameter.value}"

    @property
    def usage(self) -> str:
        return f"{self.name}[:{self.parameter.letter}]" if self.parameter else self.name


def _angular(name: str, summary: str, high: float) -> PairMeasure:
    return PairMeasure(
        name, summary, "pearson", "distance", 0, high, 0, tested_as="pearson", has_test=True
    )


def _correlation(name: str, summary: str, *, on_ranks: bool = False) -> PairMeasure:
    return PairMeasure(name, summary, name, "correlation", -1, on_ranks=on_ranks, has_test=True)


_INFINITY = float("inf")
_ROOT_HALF = 0.5**0.5

MEASURES = {
    measure.name: measure
    for measure in [
        _correlation("pearson", "Linear correlation"),
        _correlation("spearman", "Correlation of ranks", on_ranks=True),
        _correlation("kendall", "Kendall's tau-b", on_ranks=True),
        _correlation("bicor", "Biweight midcorrelation: outliers count less", on_ranks=True),
        _angular("angular", "Distance: opposites are far apart", 1),
        _angular("absolute-angular", "Distance: opposites are close", _ROOT_HALF),
        _angular("squared-angular", "Distance: the share left unexplained", _ROOT_HALF),
        PairMeasure("dcor", "Distance correlation: any dependence", "dcor", "strength"),
        PairMeasure(
            "dcor2-corrected",
            "Its square, without the small-sample bias",
            "dcor",
            "strength",
            -1,
            undefined_if="constant, but for its lowest and its highest value,",
        ),
        PairMeasure(
            "mi",
            "Mutual information, in nats",
            "information",
            "strength",
            high=_INFINITY,
            diagonal=None,
            clusters_on="vi",
        ),
        PairMeasure(
            "nmi", "Mutual information, 0 to 1", "information", "strength", clusters_on="nvi"
        ),
        PairMeasure(
            "vi", "Distance: variation of information", "information", "distance", 0, _INFINITY, 0
        ),
        PairMeasure("nvi", "Distance: the same, 0 to 1", "information", "distance", diagonal=0),
        PairMeasure(
            "xi",
            "Chatterjee's: is y a function of x",
            "xi",
            "strength",
            -_INFINITY,
            diagonal=None,
            on_ranks=True,
        ),
        PairMeasure(
            "gerber",
            "Agreement of the large moves",
            "gerber",
            "correlation",
            -1,
            parameter=Parameter("C", 0.5),
        ),
        PairMeasure(
            "lower-tail",
            "How often the worst rows coincide",
            "lower_tail",
            "strength",
            parameter=Parameter("Q", 0.05),
            on_ranks=True,
        ),
        PairMeasure(
            "cointegration",
            "Engle-Granger t: does the spread revert",
            "cointegration",
            "statistic",
            -_INFINITY,
            _INFINITY,
            diagonal=None,
            parameter=Parameter("LAGS", 1),
            undefined_if="constant, too short, or exactly set by the other or by its own past",
            has_test=True,
        ),
    ]
}

_MENU = Menu("--measure", tuple(x.usage for x in MEASURES.values()), dict.fromkeys(MEASURES, 1))

PAIRWISE_DEFAULT = (
    "pearson",
    "angular",
    "absolute-angular",
    "squared-angular",
    "dcor",
    "mi",
    "nmi",
    "vi",
    "nvi",
)


def parse_measures(texts: str | Sequence[str] | None) -> list[PairMeasure]:
    """Measures that are listed or separated by commas; by default the usual nine.

    `all` leaves out those for levels, as no one input suits both them and the rest.
    """
    every = [measure for measure in MEASURES.values() if not measure.for_levels]
    listed = [texts] if isinstance(texts, str) else texts or PAIRWISE_DEFAULT
    measures: list[PairMeasure] = []
    for word in (word for text in listed for word in text.split(",")):
        measures += every if word.strip().lower() == "all" else [parse_measure(word)]
    return list(dict.fromkeys(measures))


def parse_measure(text: str) -> PairMeasure:
    """The measure that `kendall` or `gerber:0.4` names."""
    word, colon, rest = str(text).partition(":")
    measure = MEASURES[_MENU.parse(word).name]
    if not colon:
        return measure
    if measure.parameter and isinstance(measure.parameter.value, int):
        number: float = _count(rest, measure)
    else:
        (number,) = _MENU.parse(text).numbers
    assert measure.parameter
    return replace(measure, parameter=measure.parameter._replace(value=number))


def _count(text: str, measure: PairMeasure) -> int:
    if not (text.strip().isdecimal() and float(text) <= MOST_TEST_LAGS):
        raise UsageError(
            f"--measure takes {measure.usage}, with a whole number from 0 to {MOST_TEST_LAGS}; "
            f"not {text!r}."
        )
    return int(text)
