"""`codep check`: prints or writes the status of each relation."""

from contextlib import suppress
from typing import Any

import polars as pl

from codep_cli.checking.check import CheckJob, CheckListener, check
from codep_cli.checking.judging import STATUSES
from codep_cli.checking.results import Checked
from codep_cli.cli.flags import FOUND, CheckFlags
from codep_cli.cli.output import Delivery
from codep_cli.cli.terminal import print_table
from codep_cli.messages import counted, note

_SHOWN = 100
_READ_BY = ("relation", "status", "score", "r2", "error", "z", "adf", "half_life")


def run_check(files: list[str], options: dict[str, Any], flags: CheckFlags) -> int:
    """Check, show or write the results, and return the exit status."""
    listener = _Listener(flags)
    check(*files, listener=listener, **options)
    return FOUND if "exit_code" in flags and not listener.all_hold else 0


class _Listener(CheckListener):
    def __init__(self, flags: CheckFlags) -> None:
        self._flags, self.all_hold = flags, True

    def begin(self, job: CheckJob) -> None:
        self._delivery, self._report = Delivery(self._flags, job.files, [job.report]), job.report

    def end(self, checked: Checked) -> None:
        delivery, results = self._delivery, checked.results
        self.all_hold = bool((checked.latest["status"] == STATUSES[0]).all())
        delivery.write_stats(checked.stats())
        if delivery.form == "csv":
            texts = pl.col("weights").cast(pl.List(pl.String)).list.join(" ")
            results = results.with_columns(texts)
        with suppress(BrokenPipeError):  # the exit status must still tell
            _print(checked) if delivery.wants_table else delivery.write([results])
        if delivery.file:
            note(f"Wrote {counted(len(results), 'row')} to {delivery.file}. {_summary(checked)}")
        if self._report:
            note(f"Wrote the report to {self._report}.")


def _print(checked: Checked) -> None:
    """Those that do not hold come first. Of a history, the windows in which a status changes."""
    results, caption = checked.results, _summary(checked)
    if len(results) > len(checked.relations):
        changes = pl.col("status").ne_missing(pl.col("status").shift()).over("relation")
        table = results.filter(changes | pl.col("relation").is_last_distinct())
        table = table.select("to", *_READ_BY)
        caption += " Each change of status is shown."
    else:
        table = results.sort(pl.col("status") == STATUSES[0], maintain_order=True).select(_READ_BY)
    if len(results) > min(len(table), _SHOWN):
        caption += f" Give -o FILE to get all {len(results):,} rows."
    print_table(table.columns, table.head(_SHOWN).rows(), caption)


def _summary(checked: Checked) -> str:
    latest, stats = checked.latest, checked.stats()
    counts = [f"{stats[f'n{x.title()}']:,} {x}" for x in STATUSES if stats[f"n{x.title()}"]]
    told = ", ".join(counts).replace("holds", "holding")
    return f"From {latest['from'][0]} to {latest['to'][0]}: {told}."
