"""The options of `pairwise` and `matrix`."""

from typing import Annotated, TypedDict

from codep_cli.options.declaration import File, Texts, panel
from codep_cli.options.shared import (
    AllowLevelsOption,
    LongJobOptions,
    RunOptions,
    SeedOption,
    SeriesOptions,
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


class PairwiseOptions(SeriesOptions, RunOptions, total=False):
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
    permutations: Annotated[
        int | None, _checks("N", "Add p-values, from N rotations of the second series.")
    ]
    allow_levels: AllowLevelsOption
    plot: Annotated[
        File, _output("FILE", "Draw the two series and their scatter as .png, .svg or .pdf.")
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
    against: Annotated[Texts, _pairs("NAME", "Only this one against all others. Repeatable.")]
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
        str | None, _tree("NAME", "average, single, complete or ward.", "average")
    ]
    plot: Annotated[File, _tree("FILE", "Draw a clustered heat map as .png, .svg or .pdf.")]


class MatrixOptions(LayoutOptions, SeriesOptions, LongJobOptions, total=False):
    """The options of `matrix`."""

    measure: Annotated[str | None, _scoring("NAME", f"{_PAIR_MEASURES}.", "angular")]
    bins: _Bins
    min_rows: Annotated[
        int | None,
        _scoring(
            "N", "Leave a pair empty if it shares fewer rows.", "30, or half the rows if fewer"
        ),
    ]
    seed: SeedOption
