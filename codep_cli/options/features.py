"""The options of `feature_distance`."""

from collections.abc import Callable
from typing import Annotated, Any, TypedDict

from codep_cli import choices
from codep_cli.options.declaration import Texts, panel
from codep_cli.options.pairs import LayoutOptions
from codep_cli.options.shared import (
    ReadOptions,
    RunOptions,
    TransformOption,
)

_panel, _features, _distance = panel("The panel"), panel("Features"), panel("Distance")
_returns = panel("Features from returns")
_output = panel("Output", stored=False)


class FeatureQueryOptions(TypedDict, total=False):
    """The options that say which features to compare, and how."""

    asset: Annotated[
        str | None, _panel("COLUMN", "What names the assets, if not asset, ticker, symbol or id.")
    ]
    time: Annotated[str | None, _panel("COLUMN", "What dates the rows, if that is not obvious.")]
    categorical: Annotated[
        Texts, _panel("COLUMN", "Take this column's numbers as codes of groups. Repeatable.")
    ]
    from_: Annotated[Any, _panel("DATE", "The first date to read.")]
    to: Annotated[Any, _panel("DATE", "The last date to read.")]
    select: Annotated[
        Texts, _features("ENTRY", "FIELD, FIELD=LEVEL,LEVEL or FIELD:observed. Repeatable.")
    ]
    select_file: Annotated[Any, _features("FILE", "Entries for --select, one on each line.")]
    strict: Annotated[bool | None, _features(None, "Fail on an unknown field or level.")]
    fill: Annotated[
        Texts,
        _features(
            "POLICY",
            f"What a gap becomes: {choices.FILLS.listed}. FIELD=POLICY is for one field. "
            "Repeatable.",
        ),
    ]
    scale: Annotated[str | None, _features("NAME", f"{choices.SCALES.listed}.", "auto")]
    metric: Annotated[
        str | Callable[..., float] | None,
        _distance("NAME", f"{choices.METRICS.listed}; or your own module:function.", "angular"),
    ]
    collapse: Annotated[
        str | None, _distance("NAME", f"How dates combine: {choices.COLLAPSES.listed}.", "last")
    ]
    weights: Annotated[
        Any, _distance("FILE", "date,weight for mean, median and distances; or weights alone.")
    ]
    half_life: Annotated[
        float | None, _distance("H", "Halve a date's weight for every H dates of age.")
    ]
    similarity: Annotated[
        str | Callable[..., Any] | None,
        _distance("NAME", f"Give a similarity instead: {choices.SIMILARITIES.listed}."),
    ]
    similarity_output: Annotated[
        Any, _output("FILE", "Write the similarities here, and keep the distances.")
    ]
    features_output: Annotated[Any, _output("FILE", "Write the values that the metric reads.")]
    produce: Annotated[
        str | Callable[..., Any] | None,
        _returns("NAME", f"Build a field: {choices.PRODUCERS.listed}."),
    ]
    returns: Annotated[Any, _returns("FILE", "The assets' series, read as for matrix.")]
    factors: Annotated[Any, _returns("FILE", "The factors' returns, for loadings and stepwise.")]
    separation: Annotated[
        str | None, _returns("NAME", f"How far proximity reaches: {choices.SEPARATIONS.listed}.")
    ]
    decay: Annotated[str | None, _returns("NAME", f"How proximity falls: {choices.DECAYS.listed}.")]
    transform: TransformOption


class FeatureOptions(FeatureQueryOptions, LayoutOptions, ReadOptions, RunOptions, total=False):
    """The options of `feature_distance`."""

    labels: Annotated[
        bool | None, _features(None, "Only list the columns, as entries for --select.")
    ]
    features: Annotated[
        bool | None,
        _features(None, "Only give the values that the metric reads, filled and scaled."),
    ]
