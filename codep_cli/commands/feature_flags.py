"""The flags of `feature-distance`."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Option

from codep_cli.features import choices

_PANEL, _FEATURES, _DISTANCE = "The panel", "Features", "Distance"
_OUTPUT, _RETURNS = "Output", "Features from returns"


def _flag(panel: str, metavar: str, help: str, *names: str) -> Any:
    # Rich would take an optional part, such as [:N], for markup.
    return Option(*names, metavar=metavar, help=help.replace("[", r"\["), rich_help_panel=panel)


@dataclass(frozen=True)
class FeatureFlags:
    asset: Annotated[
        str | None,
        _flag(_PANEL, "COLUMN", "What names the assets, if not asset, ticker, symbol or id."),
    ] = None
    time: Annotated[
        str | None, _flag(_PANEL, "COLUMN", "What dates the rows, if that is not obvious.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        _flag(_PANEL, "COLUMN", "Take this column's numbers as codes of groups. Repeatable."),
    ] = None
    from_: Annotated[str | None, _flag(_PANEL, "DATE", "The first date to read.", "--from")] = None
    to: Annotated[str | None, _flag(_PANEL, "DATE", "The last date to read.")] = None
    select: Annotated[
        list[str] | None,
        _flag(_FEATURES, "ENTRY", "FIELD, FIELD=LEVEL,LEVEL or FIELD:observed. Repeatable."),
    ] = None
    select_file: Annotated[
        str | None, _flag(_FEATURES, "FILE", "Entries for --select, one on each line.")
    ] = None
    strict: Annotated[
        bool,
        Option("--strict", rich_help_panel=_FEATURES, help="Fail on an unknown field or level."),
    ] = False
    fill: Annotated[
        list[str] | None,
        _flag(
            _FEATURES,
            "POLICY",
            f"What a gap becomes: {choices.FILLS.listed}. FIELD=POLICY is for one field. "
            "Repeatable.",
        ),
    ] = None
    scale: Annotated[str, _flag(_FEATURES, "NAME", f"{choices.SCALES.listed}.")] = "auto"
    metric: Annotated[
        str, _flag(_DISTANCE, "NAME", f"{choices.METRICS.listed}; or your own module:function.")
    ] = "angular"
    collapse: Annotated[
        str, _flag(_DISTANCE, "NAME", f"How dates combine: {choices.COLLAPSES.listed}.")
    ] = "last"
    weights: Annotated[
        str | None,
        _flag(_DISTANCE, "FILE", "date,weight for mean, median and distances; or weights alone."),
    ] = None
    half_life: Annotated[
        float | None, _flag(_DISTANCE, "H", "Halve a date's weight for every H dates of age.")
    ] = None
    similarity: Annotated[
        str | None,
        _flag(_DISTANCE, "NAME", f"Give a similarity instead: {choices.SIMILARITIES.listed}."),
    ] = None
    neighbours: Annotated[
        int | None, _flag("Which pairs", "K", "Only the K nearest others of each asset.")
    ] = None
    similarity_output: Annotated[
        str | None, _flag(_OUTPUT, "FILE", "Write the similarities here, and keep the distances.")
    ] = None
    features_output: Annotated[
        str | None, _flag(_OUTPUT, "FILE", "Write the values that the metric reads.")
    ] = None
    produce: Annotated[
        str | None, _flag(_RETURNS, "NAME", f"Build a field: {choices.PRODUCERS.listed}.")
    ] = None
    returns: Annotated[
        str | None, _flag(_RETURNS, "FILE", "The assets' series, read as for matrix.")
    ] = None
    factors: Annotated[
        str | None, _flag(_RETURNS, "FILE", "The factors' returns, for loadings and stepwise.")
    ] = None
    separation: Annotated[
        str | None,
        _flag(_RETURNS, "NAME", f"How far proximity reaches: {choices.SEPARATIONS.listed}."),
    ] = None
    decay: Annotated[
        str | None, _flag(_RETURNS, "NAME", f"How proximity falls: {choices.DECAYS.listed}.")
    ] = None
