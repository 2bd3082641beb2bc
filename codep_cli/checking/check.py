"""`check`: whether relations that are already known still hold."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import polars as pl

from codep_cli.arrays import Ints
from codep_cli.checking.judging import Judge
from codep_cli.checking.relation_files import Listed, listed_in
from codep_cli.checking.relations import Relation, RelationParser
from codep_cli.checking.results import Checked, results_of
from codep_cli.checking.staleness import stale_at
from codep_cli.errors import DataError, UsageError, require_at_least
from codep_cli.keywords import public
from codep_cli.messages import held_warnings, warn
from codep_cli.options.check import CheckOptions
from codep_cli.reading.confounds import confound_files, read_with_covariates, where_confounds_are
from codep_cli.reading.formats.opening import is_path
from codep_cli.reading.table.time_selection import rows_within
from codep_cli.runtime.blocks import one_blas_thread
from codep_cli.runtime.resources import Resources
from codep_cli.search.catalogue import measure_named
from codep_cli.series.gaps import FEWEST_ROWS, Preparation, block_of
from codep_cli.series.split import rescaled_alike
from codep_cli.series.table import Covariates, SeriesTable
from codep_cli.series.transforms import gives_moves, parse_transforms, removal_for
from codep_cli.writing.atomic import check_targets

_USUAL_WINDOW, _MOST_ERROR = 60, 3.0
_WINDOWS_DRAWN = 300
_ROW_BYTES = 600  # of one relation in one window, as arrays and as frames


class CheckListener:
    """Hooks for a caller, such as the command, that needs more than the frame."""

    def begin(self, job: "CheckJob") -> None:
        """Called once the options are settled, before anything is read."""
        check_targets([job.report], job.files)

    def end(self, checked: "Checked") -> None:
        """Called with the results, and the series behind them."""


@public(CheckOptions)
def check(
    *data: Any, listener: CheckListener | None = None, **options: Unpack[CheckOptions]
) -> pl.DataFrame:
    """Tell whether relations still hold on the latest rows.

    Parameters
    ----------
    *data : frames, arrays (rows × series), xarray objects or paths
        The series. Several inputs are joined on their dates.
    {options}
    listener : CheckListener, optional
        How the command gets its stats.

    Returns
    -------
    polars.DataFrame
        A row for each relation; with `step`, for each relation and window.

    Notes
    -----
    `relations` may also be a `Detection`, a list of texts, or a frame from `matrix` or `check`.

    Examples
    --------
    >>> found = check("fixtures/prices.csv", relation="USD ~ CNY + INR", transform="log-returns")
    >>> found["status"][0]
    'holds'
    """
    job, listener = CheckJob(data, options), listener or CheckListener()
    listener.begin(job)
    checked = job.run()
    listener.end(checked)
    return checked.results


class CheckJob:
    """A check whose options are settled. Nothing is read until it runs."""

    def __init__(self, data: Sequence[Any], options: Mapping[str, Any]) -> None:
        self.sources, self.options, get = list(data), options, options.get
        if not (get("relation") or "relations" in options):
            raise UsageError('Give a --relation, such as "A ~ B + C", or a file of --relations.')
        if sum(is_path(each) and each == "-" for each in (*data, get("relations"))) > 1:
            raise UsageError("Standard input can hold the series or the --relations; not both.")
        for flag, value, least in (
            ("--window", get("window"), FEWEST_ROWS),
            ("--step", get("step"), 1),
            ("--for", get("for_"), 1),
            ("--stale", get("stale"), 1),
        ):
            require_at_least(flag, value, least)
        if not 0 < get("max_error", _MOST_ERROR) <= math.inf:
            raise UsageError("--max-error takes a ratio above 0, such as 3.")
        self._measure = measure_named(options["measure"]) if "measure" in options else None
        self._transforms = parse_transforms(get("transform"))
        # A value that is made up for a gap would break a tight relation.
        self._preparation = Preparation(
            self._transforms, get("missing", "auto"), keeps_gaps=True, bridges=False
        )
        self._resources = Resources.of(get("threads"), get("memory"))
        self.report = str(options["report"]) if "report" in options else None

    @property
    def files(self) -> list[str]:
        """Those that the job reads, which no output may replace."""
        inputs: list[Any] = [*self.sources, self.options.get("relations")]
        return [str(x) for x in inputs if is_path(x)] + confound_files(self.options)

    def run(self) -> Checked:
        options: Any = self.options
        with ExitStack() as job, one_blas_thread():
            table = read_with_covariates(
                self.sources, self._resources, options, keep_empty=True, keep_rows=True
            )
            relations, listed = self._relations(table.names)
            judge = self._judge(table, listed)
            judge.table.warn_now_and_last(job)
            self._resources.require(_ROW_BYTES * len(listed) * len(judge.ends), "That history")
            results = results_of(judge, relations, listed, "step" in options)
            checked = Checked(results, relations, judge)
            if self.report:
                self._save_report(checked, table, listed)
            return checked

    def _save_report(self, checked: Checked, read: SeriesTable, listed: Sequence[Listed]) -> None:
        """Without --step, it needs a history of the relations that it draws."""
        from codep_cli.checking.report import save_check_page, to_draw

        past = checked
        if "step" not in self.options:
            step = math.ceil(checked.judge.table.n_rows / _WINDOWS_DRAWN)
            steps = {"step": step, "for_": math.ceil(checked.judge.patience / step)}
            relations = [checked.relations[at] for at in to_draw(checked)]
            with held_warnings():  # they have been given
                judge = CheckJob(self.sources, {**self.options, **steps})._judge(read, listed)
                results = results_of(
                    judge, relations, [listed[at] for at in to_draw(checked)], True
                )
            past = Checked(results, relations, judge)
        save_check_page(checked, past, self.sources, self.options)

    def _relations(self, names: Sequence[str]) -> tuple[list[Relation], list[Listed]]:
        """Of one that is listed twice, as by each window of a history, the last counts."""
        typed = self.options.get("relation", [])
        listed = [Listed(x, "--relation") for x in ([typed] if isinstance(typed, str) else typed)]
        if "relations" in self.options:
            listed += listed_in(self.options["relations"], set(names), self._resources)
        if not listed:
            raise DataError("--relations lists no relation, so there is nothing to check.")
        parse, found = RelationParser(names), {}
        for each in listed:
            relation = parse(each.text, each.place)
            found[relation.text] = relation, each
        return [each[0] for each in found.values()], [each[1] for each in found.values()]

    def _judge(self, read: SeriesTable, listed: Sequence[Listed]) -> Judge:
        get, resources = self.options.get, self._resources
        resources.require((3 + 3 * bool(read.covariates)) * read.values.nbytes, "This check")
        block = self._block(where_confounds_are(read))
        size = get("window", min(_USUAL_WINDOW, max(FEWEST_ROWS, block.n_rows // 5)))
        if size > block.n_rows:
            raise DataError(
                f"{read.source}: --window {size} is more than its {block.n_rows:,} rows."
            )
        is_frozen = all(each.rmse > 0 for each in listed)
        ends, fit_ends = self._windows(block, size, is_frozen=is_frozen)
        # Staleness is judged on the rows as read, of which the last may since have been left out.
        read_ends = 1 + read.row_numbers.searchsorted(block.row_numbers[ends - 1])
        read_ends[-1] = read.n_rows
        # The rows that stay stop too, when a confound or --missing has cost all the latest.
        staying = np.full((1, read.n_rows), np.nan)
        staying[0, read.row_numbers.searchsorted(block.row_numbers)] = block.row_numbers
        # Rows at the end that have a time and no value are not in the table, and count too.
        read_ends[-1] += read.n_dead_rows
        padded = (
            np.pad(each, ((0, 0), (0, read.n_dead_rows)), constant_values=np.nan)
            if read.n_dead_rows
            else each
            for each in (read.values, staying)
        )
        stale = [stale_at(each, read_ends, size, get("stale")) for each in padded]
        return Judge(
            self._residuals(block, int(fit_ends[-1]) or block.n_rows),
            size,
            ends,
            fit_ends,
            stale[0] | stale[1],
            gives_moves(self._transforms),
            not is_frozen and "fit_to" not in self.options,
            self._measure or _shared_measure(listed),
            get("tau"),
            get("max_error", _MOST_ERROR),
            get("for_", 1),
            resources,
        )

    def _block(self, read: SeriesTable) -> SeriesTable:
        """With every series that was read, even one that is dead, and its rows' numbers."""
        nothing = read.take_series(np.empty(0, np.int64))
        numbered = Covariates(read.row_numbers, nothing, nothing.values, None)
        is_empty = np.asarray(np.isnan(read.values).all(axis=1))
        # A series without values is not left out, so that its relations are stale and not unknown.
        table = (
            read.with_values(np.where(is_empty[:, None], 1.0, read.values))
            if is_empty.any()
            else read
        )
        block = block_of(replace(table, covariates=read.covariates or numbered), self._preparation)
        if is_empty.any():
            block.values[is_empty] = np.nan
        return block

    def _windows(self, block: SeriesTable, size: int, *, is_frozen: bool) -> tuple[Ints, Ints]:
        """The row after each window, counted back from the last; and after those of its fit."""
        get, n_rows = self.options.get, block.n_rows
        is_fixed = is_frozen or "fit_to" in self.options
        # A window is not judged by a fit on fewer rows than its own, unless it is the only one.
        first = size if is_fixed else min(2 * size, n_rows)
        ends = np.arange(n_rows, first - 1, -get("step", 1))
        if len(ends) < get("for_", 1):
            raise DataError(
                f"{block.source}: its {n_rows:,} rows are too few for --for {get('for_')}."
            )
        ends = np.sort(ends[: None if "step" in self.options else get("for_", 1)])
        fit_ends = ends - size
        if "fit_to" in self.options:
            fit_ends[:] = np.count_nonzero(rows_within(block, "--fit-to", stop=get("fit_to")))
            if fit_ends[0] == n_rows and not is_frozen:
                warn(
                    "--fit-to is past the last row, so the window is judged by a fit that holds it."
                )
        if fit_ends[-1] <= FEWEST_ROWS and not is_frozen:
            raise DataError(
                f"{block.source}: {fit_ends[-1]} rows are too few to fit weights on. Give more "
                "history, a shorter --window or a later --fit-to, or --relations from `check -o`."
            )
        return ends, fit_ends

    def _residuals(self, block: SeriesTable, n_fitted: int) -> SeriesTable:
        """Residuals and rescalings are fitted once, on the rows of the last window's fit."""
        if removal := removal_for(block.take_rows(slice(n_fitted)), self._transforms):
            block = removal(block)
        if not any(transform.rescales for transform in self._transforms):
            return block
        fitted = block.values[:, :n_fitted]
        return block.with_values(rescaled_alike(block.values, fitted, self._transforms))


def _shared_measure(listed: Sequence[Listed]) -> str | None:
    """That of the file, if it names but one."""
    named = {each.measure for each in listed if each.measure}
    return measure_named(named.pop()) if len(named) == 1 else None
