"""The options of `pairwise` and `matrix`."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from codep_cli.options.declaration import File, Texts, panel
from codep_cli.options.shared import (
    AllowLevelsOption,
    LongJobOptions,
    RunOptions,
    SeedOption,
    SeriesOptions,
    WindowOptions,
)
from codep_cli.pairs.measures import table as pair_measures

_scoring, _pairs, _tree = panel("Measures"), panel("Which pairs"), panel("Clustering")
_checks, _output = panel("Checks against chance"), panel("Output", stored=False)

_PAIR_MEASURES = ", ".join(measure.usage for measure in pair_measures.MEASURES.values())
_Bins = Annotated[
    str | int | None,
    _scoring(
        "N",
        "Bins for mi, nmi, vi and nvi: a number, auto (what suits each pair) or shared (one count "
        "for all pairs).",
        "auto",
    ),
]


_Lags = str | int | Sequence[int] | None


class PairwiseOptions(SeriesOptions, WindowOptions, RunOptions, total=False):
    """The options of `pairwise`."""

    measure: Annotated[
        Texts,
        _scoring(
            "NAME",
            f"{_PAIR_MEASURES}, or all. Repeatable.",
            ", ".join(pair_measures.PAIRWISE_DEFAULT),
        ),
    ]
    bins: _Bins
    lags: Annotated[
        _Lags,
        _scoring(
            "LAGS",
            "A row for each lag, such as -10:10. At lag k, the second series is k rows earlier.",
        ),
    ]
    permutations: Annotated[
        int | None, _checks("N", "Add p-values, from N rotations of the second series.")
    ]
    allow_levels: AllowLevelsOption
    plot: Annotated[
        File,
        _output("FILE", "Draw the pair, or its scores by lag or window, as .png, .svg or .pdf."),
    ]
    seed: SeedOption


class LayoutOptions(TypedDict, total=False):
    """The options that say which pairs to give, and in what shape."""

    long: Annotated[bool | None, _pairs(None, "A row per pair, a,b,value,n; no square.")]
    top_k: Annotated[int | None, _pairs("K", "Only the K closest pairs, best first.")]
    tau: Annotated[
        float | None,
        _pairs(
            "T", "Only pairs at least this close: a distance up to T, any other score from T up."
        ),
    ]
    against: Annotated[
        Texts,
        _pairs("NAMES|FILE", "Only these against all others: names, globs or a file. Repeatable."),
    ]
    neighbours: Annotated[int | None, _pairs("K", "Only the K closest others of each one.")]
    clusters: Annotated[
        int | str | None,
        _tree("K|auto", "Cut the tree into clusters, and list name,cluster,silhouette."),
    ]
    order: Annotated[
        str | None, _tree("NAME", "input, or cluster to put like beside like.", "input")
    ]
    linkage: Annotated[
        File,
        _tree(
            "FILE", "Write the tree in SciPy's format, and its leaves' names to a file beside it."
        ),
    ]
    linkage_method: Annotated[
        str | None, _tree("NAME", "ward, average, single or complete.", "ward")
    ]
    plot: Annotated[File, _tree("FILE", "Draw a clustered heat map as .png, .svg or .pdf.")]


class MatrixOptions(LayoutOptions, SeriesOptions, WindowOptions, LongJobOptions, total=False):
    """The options of `matrix`."""

    measure: Annotated[str | None, _scoring("NAME", f"{_PAIR_MEASURES}.", "angular")]
    bins: _Bins
    lags: Annotated[
        _Lags,
        _scoring(
            "LAGS",
            "Each pair at the best of these lags, such as 1:6. At lag k, b is k rows before a.",
        ),
    ]
    fdr: Annotated[
        float | None,
        _pairs("Q", "Only the pairs that pass a test at this false discovery rate, such as 0.05."),
    ]
    denoise: Annotated[
        bool | None,
        _scoring(None, "Level the eigenvalues that noise would give, so that the matrix inverts."),
    ]
    detone: Annotated[int | None, _scoring("K", "Remove the K leading components of the matrix.")]
    min_rows: Annotated[
        int | None,
        _scoring(
            "N", "Leave a pair empty if it shares fewer rows.", "30, or half the rows if fewer"
        ),
    ]
    seed: SeedOption
