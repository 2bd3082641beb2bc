"""The options of `check`."""

from typing import Annotated, Any

from codep_cli.options.declaration import File, Texts, panel
from codep_cli.options.search import MissingOption
from codep_cli.options.shared import RunOptions, SeriesOptions

_query, _status = panel("Query"), panel("Constraints")


class CheckOptions(SeriesOptions, RunOptions, total=False):
    """The options of `check`."""

    relation: Annotated[
        Texts, _query("TEXT", 'A relation, such as "XOM ~ CVX + COP" or "A ~ -B[-3]". Repeatable.')
    ]
    relations: Annotated[
        Any, _query("FILE", "Relations, one a line or as detect, matrix or check wrote them.")
    ]
    fit_to: Annotated[
        Any, _query("DATE", "Fit the weights on the rows up to this.", "all before the window")
    ]
    window: Annotated[
        int | None, _query("N", "Judge the last N rows.", "60, or a fifth of a short table")
    ]
    step: Annotated[int | None, _query("M", "Give the history: a window every M rows.")]
    measure: Annotated[
        str | None, _query("NAME", "That of the score, as in detect.", "pearson, or multipole")
    ]
    max_error: Annotated[
        float | None, _status("E", "Broken if residuals are over E times those of the fit.", "3")
    ]
    tau: Annotated[float | None, _status("T", "Broken if the score is under T.")]
    for_: Annotated[int | None, _status("N", "Broken only after N such steps in a row.", "1")]
    stale: Annotated[
        int | None,
        _status("N", "Stale once a member has not changed for N rows.", "5 times its longest wait"),
    ]
    missing: MissingOption
    report: Annotated[
        File, panel("Output")("FILE", "Also write an HTML page with each relation's history.")
    ]
