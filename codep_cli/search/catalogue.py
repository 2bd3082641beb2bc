"""The table of the search's measures. It imports nothing heavy, so that `--help` can list it."""

from typing import Any, Literal, NamedTuple

from codep_cli.errors import choose


class MeasureTraits(NamedTuple):
    """One row of the table of measures: all that the rest of the code may ask about one."""

    scorer: str  # module:class under search.scores, imported when the measure is used
    java_name: str  # in parameters.json
    two_sided: bool
    lowest: float
    highest: float | None  # None where it depends on the query
    takes_signs: bool = False
    has_units: bool = False  # those of the series, which its sides --combine
    has_bins: bool = False
    standardises: bool = False  # each series, so that scores on any rows can be compared
    on_ranks: bool = False
    incremental: bool = False  # whether a stream can update its pairwise products
    weights: Literal["regression", "eigenvector"] | None = None  # how its results get theirs
    n_squares: int = 1  # of pairwise values
    predicts: bool = False  # one series on the left, so that A ~ B is not B ~ A
    fewest_members: int = 2
    inverts: bool = False  # the members' correlations, which needs more rows than members

    @property
    def can_be_unstored(self) -> bool:
        """Whether it compares two sides by the members' correlations alone."""
        return self.two_sided and self.standardises


_CORRELATION: dict[str, Any] = {"takes_signs": True, "standardises": True, "incremental": True}
_GAUSSIAN: dict[str, Any] = {
    "two_sided": False,
    "lowest": -400,  # nats, beyond what ten copies of one series reach
    "highest": 400,
    "standardises": True,
    "on_ranks": True,
    "inverts": True,
}

MEASURES = {
    "pearson": MeasureTraits(
        "pearson:Pearson", "PEARSON_CORRELATION", True, -1, 1, weights="regression", **_CORRELATION
    ),
    "spearman": MeasureTraits(
        "pearson:Spearman", "SPEARMAN_CORRELATION", True, -1, 1, on_ranks=True, **_CORRELATION
    ),
    "r2": MeasureTraits(
        "regression:Regression",
        "R2",
        two_sided=True,
        lowest=0,
        highest=1,
        standardises=True,
        weights="regression",
        predicts=True,
        inverts=True,
    ),
    "euclidean": MeasureTraits(
        "distances:Euclidean", "EUCLIDEAN_SIMILARITY", True, 0, 1, has_units=True, incremental=True
    ),
    "manhattan": MeasureTraits(
        "distances:Manhattan", "MANHATTAN_SIMILARITY", True, 0, 1, has_units=True, n_squares=2
    ),
    "multipole": MeasureTraits(
        "multipole:Multipole", "MULTIPOLE", False, 0, 1, standardises=True, weights="eigenvector"
    ),
    "total-correlation": MeasureTraits(
        "total_correlation:TotalCorrelation", "TOTAL_CORRELATION", False, 0, None, has_bins=True
    ),
    "gaussian-total-correlation": MeasureTraits(
        "gaussian:GaussianTotalCorrelation", "GAUSSIAN_TOTAL_CORRELATION", **_GAUSSIAN
    ),
    "redundancy": MeasureTraits("gaussian:Redundancy", "REDUNDANCY", fewest_members=3, **_GAUSSIAN),
    "synergy": MeasureTraits("gaussian:Synergy", "SYNERGY", fewest_members=3, **_GAUSSIAN),
}


def measure_named(name: str) -> str:
    """Our name for a measure given by it, or by the Java library's."""
    ours = {entry.java_name: own for own, entry in MEASURES.items()}
    return ours.get(name.strip().upper().replace("-", "_")) or choose("--measure", name, MEASURES)
