"""`codep detect`: shows a search as it runs, and prints or writes its results."""

import shlex
import sys
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any

import polars as pl

from codep_cli.cli.flags import FOUND, PARTIAL, DetectFlags
from codep_cli.cli.output import Delivery
from codep_cli.cli.terminal import print_table, printable, progress_bar
from codep_cli.detection.detect import DetectJob, DetectListener, detect
from codep_cli.detection.formatting import decimals_for, layout_for, readable
from codep_cli.detection.refusal import TooManyResultsError
from codep_cli.detection.result import Detection, make_folder
from codep_cli.detection.walk_forward import WalkForward
from codep_cli.errors import UsageError
from codep_cli.messages import counted, note, notes_are_shown
from codep_cli.options.declaration import as_flags
from codep_cli.search.query import Query
from codep_cli.writing.atomic import explained
from codep_cli.writing.tables import write_batches, write_more_csv

_SHOWN = 100
_MOST_SHOWN = 1000  # when --top-k asks for more
_NO_GAIN = 0.01  # a jump under this share of the score adds nothing worth a member


def run_detect(files: list[str] | None, options: dict[str, Any], flags: DetectFlags) -> int:
    """Search, show or write the results, and return the exit status."""
    with ExitStack() as search:
        listener = _Listener(flags, search)
        try:
            detection = detect(*files or [], listener=listener, **options)
        except TooManyResultsError as error:
            given = options | flags | {"checkpoint": None}  # that is of the refused query
            lines = [
                f"{_command_line(files or [], given | change)}  # {effect}"
                for change, effect in error.remedies
            ]
            raise UsageError("\n  ".join([error.cause, *lines])) from None
    listener.deliver(detection, options.get("report"))
    if not detection.complete:
        return PARTIAL
    return FOUND if "exit_code" in flags and len(detection) else 0


def _command_line(files: list[str], given: dict[str, Any]) -> str:
    given |= {"progressive": None} if given.get("top_k") else {}
    return shlex.join(["codep", "detect", *files, *chain.from_iterable(as_flags(given))])


class _Listener(DetectListener):
    """Shows a search as it runs, and sends its results where the flags say."""

    def __init__(self, flags: DetectFlags, search: ExitStack) -> None:
        self._flags, self._folder, self._search = flags, flags.get("output_dir"), search

    def begin(self, job: DetectJob) -> None:
        folder, self._query = self._folder, job.spec.query
        others = [*(make_folder(folder) if folder else ()), *job.targets]
        delivery = self._delivery = Delivery(self._flags, job.files, others)
        to_files = bool(delivery.file or folder)
        if delivery.wants_table and not to_files:
            most = _MOST_SHOWN if self._query.per_target else _SHOWN
            self.preview = min(self._query.top_k or most, _MOST_SHOWN)
        self.layout = "flat"
        if job.progressive:
            self.on_found = live = _LivePrinter(delivery, to_files or "report" in job.options)
            self.layout = layout_for(live.form)
        # A bar would be drawn over results that are printed beside it.
        if not (job.progressive and sys.stdout.isatty()):
            bar = self._search.enter_context(progress_bar("Searching"))
            self.progress, self.announce = bar, bar.announce

    def deliver(self, detection: Detection, report: str | None) -> None:
        delivery, folder = self._delivery, self._folder
        # Files come first, so that a reader who closes the pipe early loses none of them.
        if delivery.file:
            delivery.write(detection.batches(layout_for(delivery.form)))
        if folder:
            detection.save(folder)
        with suppress(BrokenPipeError):
            if self.on_found:
                self.on_found(detection.head(1, self.layout).clear())  # a header for no results
            elif self.preview:
                _print_best(detection, self.preview, self._query)
            elif not delivery.file and (
                delivery.has_format or "output" in self._flags or not folder
            ):
                delivery.write(detection.batches(layout_for(delivery.form)))
        delivery.write_stats(detection.stats)
        if places := " and ".join(filter(None, (delivery.file, folder))):
            note(f"Wrote {counted(len(detection), 'result')} to {places}.")
        if report:
            note(f"Wrote the report to {report}.")
        if notes_are_shown():
            _advise(self._query, detection.head(_MOST_SHOWN, "flat"))
            for sentence in detection.advice:
                note(sentence)
            if isinstance(detection, WalkForward):
                _sum_up(detection.stats)


class _LivePrinter:
    """Prints new results at once: as text on a terminal, else as CSV or JSON Lines."""

    def __init__(self, delivery: Delivery, files_follow: bool) -> None:
        self.form = "csv" if delivery.file else delivery.form
        if self.form not in ("csv", "jsonl"):
            raise UsageError("--progressive prints csv or jsonl. For other formats, add -o FILE.")
        self.as_text = sys.stdout.isatty() and bool(delivery.file or not delivery.has_format)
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


def _print_best(detection: Detection, count: int, query: Query) -> None:
    best = detection.head(count, "flat")
    total = counted(detection.estimated_count or len(detection), "result")
    if len(best) < (detection.estimated_count or len(detection)):
        about = "about " if detection.estimated_count else ""
        total = f"The best {len(best):,} of {about}{total}. Give -o FILE to get them all"
    table = readable(best, query)
    print_table(table.columns, table.rows(), f"{total}.", decimals=decimals_for(best["sim"]))


def _advise(query: Query, best: pl.DataFrame) -> None:
    if query.traits.predicts:  # its default --min-gain sees to both
        return
    idle = (best["jump"] < _NO_GAIN * best["sim"].abs()).sum()
    if 2 * idle > len(best) and query.min_jump is None:
        note(
            "Most of these groups add next to nothing to a smaller one that they contain. "
            "--min-jump 0.05 keeps only those in which every member counts."
        )
    elif 2 * best["jump"].null_count() > len(best) and query.pattern.size > 2:
        note("Most of these results are plain pairs. --min-size 3 keeps only the larger groups.")


def _sum_up(stats: dict[str, Any]) -> None:
    if stats["medianHoldout"] is not None:
        note(
            f"Over {counted(len(stats['windows']), 'window')}, the median score is "
            f"{stats['medianScore']:.3f}, and {stats['medianHoldout']:.3f} on the rows that "
            f"follow. {stats['nRecurring']:,} of {counted(stats['nRelations'], 'relation')} came "
            "back in another window."
        )
