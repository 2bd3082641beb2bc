"""The table of the search's measures. It imports nothing heavy, so that `--help` can list it."""

from typing import NamedTuple

from codep_cli.errors import choose


class Entry(NamedTuple):
    scorer: str  # module:class under search.scores, imported when the measure is used
    java_name: str
    two_sided: bool
    lowest: float
    highest: float | None  # None where it depends on the query
    takes_signs: bool = False
    has_units: bool = False  # those of the series, which its sides --combine


MEASURES = {
    "pearson": Entry("pearson:Pearson", "PEARSON_CORRELATION", True, -1, 1, takes_signs=True),
    "spearman": Entry("pearson:Spearman", "SPEARMAN_CORRELATION", True, -1, 1, takes_signs=True),
    "euclidean": Entry("euclidean:Euclidean", "EUCLIDEAN_SIMILARITY", True, 0, 1, has_units=True),
    "manhattan": Entry("manhattan:Manhattan", "MANHATTAN_SIMILARITY", True, 0, 1, has_units=True),
    "multipole": Entry("multipole:Multipole", "MULTIPOLE", False, 0, 1),
    "total-correlation": Entry(
        "total_correlation:TotalCorrelation", "TOTAL_CORRELATION", False, 0, None
    ),
}


def measure_named(name: str) -> str:
    """Our name for a measure given by it, or by the Java library's."""
    ours = {entry.java_name: own for own, entry in MEASURES.items()}
    return ours.get(name.strip().upper().replace("-", "_")) or choose("--measure", name, MEASURES)
