"""Run a search and show or write its results. Imported late, as it needs Polars."""

import sys
from contextlib import nullcontext, suppress

import polars as pl

from codep_cli.api.detect import Audience, Job
from codep_cli.api.detection import Detection
from codep_cli.commands.delivery import Delivery
from codep_cli.commands.flags import OutputFlags
from codep_cli.commands.terminal import Bar, print_table, printable, progress_bar
from codep_cli.errors import UsageError
from codep_cli.messages import counted, note, notes_are_shown
from codep_cli.writing.atomic import explained
from codep_cli.writing.output_folder import make_folder
from codep_cli.writing.search_results import decimals_for, layout_for
from codep_cli.writing.tables import write_batches, write_more_csv

_SHOWN = 100
_MOST_SHOWN = 1000  # when --top-k asks for more
_NO_GAIN = 0.01  # a jump under this share of the score adds nothing worth a member


def run_and_deliver(
    job: Job, output: OutputFlags, folder: str | None, report: str | None
) -> Detection:
    others = [*(make_folder(folder) if folder else ()), report, job.options.get("checkpoint")]
    delivery = Delivery(output, job.files, others)
    to_files = bool(delivery.file or folder)
    shown = min(job.question.query.top_k or _SHOWN, _MOST_SHOWN)
    preview = shown if delivery.wants_table and not to_files else None
    live = _LivePrinter(output, delivery, to_files or bool(report)) if job.progressive else None
    # A bar would be drawn over results that are printed beside it.
    beside_results = live and sys.stdout.isatty()
    with nullcontext(Bar()) if beside_results else progress_bar("Searching") as bar:
        layout = layout_for(live.form) if live else "flat"
        detection = job.run(Audience(bar, live, layout, preview, bar.announce))
    # Files come first, so that a reader who closes the pipe early loses none of them.
    if delivery.file:
        delivery.write(detection.batches(layout_for(delivery.form)))
    if folder:
        detection.save(folder)
    if report:
        detection.save_report(report)
    with suppress(BrokenPipeError):
        if live:
            live(detection.head(1, layout).clear())  # so that even no results have their header
        elif preview:
            _print_best(detection, shown)
        elif not delivery.file and (output.format or output.output or not folder):
            delivery.write(detection.batches(layout_for(delivery.form)))
    delivery.write_stats(detection.stats)
    if to_files:
        places = " and ".join(filter(None, (delivery.file, folder)))
        note(f"Wrote {counted(len(detection), 'result')} to {places}.")
    if report:
        note(f"Wrote the report to {report}.")
    if notes_are_shown():
        _advise(job, detection.head(_MOST_SHOWN, "flat"))
    return detection


class _LivePrinter:
    """Prints new results at once: as text on a terminal, else as CSV or JSON Lines."""

    def __init__(self, output: OutputFlags, delivery: Delivery, files_follow: bool) -> None:
        self.form = "csv" if delivery.file else delivery.form
        if self.form not in ("csv", "jsonl"):
            raise UsageError("--progressive prints csv or jsonl. For other formats, add -o FILE.")
        self.as_text = sys.stdout.isatty() and bool(delivery.file or not output.format)
        self._started = False
        # A closed pipe ends the search, unless files still wait for its results.
        self._borne = [BrokenPipeError] * files_follow

    def __call__(self, batch: pl.DataFrame) -> None:
        with suppress(*self._borne), explained("standard output"):
            if self.as_text:
                for relation, score in batch.select("relation", "sim").iter_rows():
                    print(f"{score:.4f}  {printable(relation)}")
            elif self.form == "csv" and self._started:
                write_more_csv(batch, sys.stdout.buffer)
            else:
                write_batches([batch], sys.stdout.buffer, self.form)
            sys.stdout.flush()
        self._started = True


def _print_best(detection: Detection, count: int) -> None:
    best = detection.head(count, "flat")
    total = counted(detection.estimated_count or len(detection), "result")
    if len(best) < (detection.estimated_count or len(detection)):
        about = "about " if detection.estimated_count else ""
        total = f"The best {len(best):,} of {about}{total}. Give -o FILE to get them all"
    table = best.select(
        "relation",
        pl.col("sim").alias("score"),
        (pl.col("sim") - pl.col("jump")).alias("best part"),
        *(check for check in ("holdout", "p_value") if check in best.columns),
    )
    print_table(table.columns, table.rows(), f"{total}.", decimals=decimals_for(best["sim"]))


def _advise(job: Job, best: pl.DataFrame) -> None:
    query = job.question.query
    idle = (best["jump"] < _NO_GAIN * best["sim"].abs()).sum()
    if 2 * idle > len(best) and query.min_jump is None:
        note(
            "Most of these groups add next to nothing to a smaller one that they contain. "
            "--min-jump 0.05 keeps only those in which every member counts."
        )
    elif 2 * best["jump"].null_count() > len(best) and query.pattern.size > 2:
        note("Most of these results are plain pairs. --min-size 3 keeps only the larger groups.")
