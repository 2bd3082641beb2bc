"""`codep feature-distance`."""

import sys
from dataclasses import asdict
from functools import partial
from typing import Annotated

from typer import Argument, Option

from codep_cli.commands.feature_flags import FeatureFlags
from codep_cli.commands.flags import OutputFlags, RunFlags, Transforms
from codep_cli.commands.pair_delivery import deliver_pairs
from codep_cli.commands.pair_flags import LayoutFlags
from codep_cli.commands.reading_flags import ReadFlags
from codep_cli.commands.terminal import printable


def feature_distance(
    files: Annotated[
        list[str] | None,
        Argument(
            metavar="FILE...",
            show_default=False,
            help="A row for each asset, or for each date and asset. Several files are joined.",
        ),
    ] = None,
    *,
    asked: FeatureFlags,
    labels: Annotated[
        bool,
        Option(
            "--labels",
            rich_help_panel="Features",
            help="Only list the columns, as entries for --select.",
        ),
    ] = False,
    shape: LayoutFlags,
    transform: Transforms = None,
    reading: ReadFlags,
    output: OutputFlags,
    run: RunFlags,
) -> None:
    """Measure how far apart assets are by what describes them: sector, size, loadings.

    Example: codep feature-distance panel.csv --select Sector --select Cap --neighbours 5
    """
    from codep_cli.api import feature_distance as api
    from codep_cli.features.query import FeatureQuery
    from codep_cli.scheduling.resources import Resources

    query = FeatureQuery(**asdict(asked), transform=transform)
    resources = Resources.of(run.threads, run.memory)
    job = api.FeatureJob(files or [], query, reading.keywords(), resources)
    if labels:
        _print_labels(api.column_labels(job), output, job.input_paths())
        return
    layout = api.layout_for(query, shape.settled())
    work = partial(api.run_feature_distance, job, layout)
    deliver_pairs(work, layout, resources, output, job.input_paths(), job.own_targets())


def _print_labels(labels: list[str], output: OutputFlags, inputs: list[str]) -> None:
    """Bare lines, as `--select-file` reads them; or a table, if one of another format is asked."""
    import polars as pl

    from codep_cli.commands.delivery import Delivery
    from codep_cli.writing.atomic import check_targets, replacing

    target, lines = output.output, "".join(f"{label}\n" for label in labels).encode()
    if output.format or str(target).lower().endswith((".json", ".jsonl", ".parquet")):
        Delivery(output, inputs).write([pl.DataFrame({"label": labels})])
    elif target not in (None, "-"):
        check_targets([target], inputs)
        with replacing(str(target)) as file:
            file.write(lines)
    elif sys.stdout.isatty():
        print(*map(printable, labels), sep="\n")
    else:
        sys.stdout.buffer.write(lines)
