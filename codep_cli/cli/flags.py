"""The flags that only the commands have: where results go, and how much is said."""

from typing import Annotated, TypedDict

from codep_cli.options.declaration import panel

PARTIAL, FOUND = 3, 4  # exit statuses

_output, _running = panel("Output", stored=False), panel("Running", stored=False)


class MessageFlags(TypedDict, total=False):
    """The flags of every command."""

    quiet: Annotated[bool | None, _running(None, "Print errors only.", other_spelling="-q")]
    verbose: Annotated[
        bool | None, _running(None, "Print notes without a terminal too.", other_spelling="-v")
    ]


class OutputFlags(MessageFlags, total=False):
    """The flags of the commands that give a table."""

    output: Annotated[
        str | None,
        _output(
            "FILE",
            "Write the results to a .csv, .json, .jsonl or .parquet file.",
            other_spelling="-o",
        ),
    ]
    format: Annotated[
        str | None,
        _output("NAME", "csv, json, jsonl or parquet, whatever the extension or the terminal."),
    ]
    stats: Annotated[
        str | None, _output("FILE", "Write timings, what was read and what was left out, as JSON.")
    ]


class DetectFlags(OutputFlags, total=False):
    """The flags of `codep detect`."""

    output_dir: Annotated[
        str | None, _output("DIR", "Write results, stats and parameters as the Java library does.")
    ]
    exit_code: Annotated[bool | None, _output(None, "Exit with status 4 if there are results.")]


class CheckFlags(OutputFlags, total=False):
    """The flags of `codep check`."""

    exit_code: Annotated[
        bool | None, _output(None, "Exit with status 4 if any relation is broken or stale.")
    ]


class StreamFlags(MessageFlags, total=False):
    """The flags of `codep stream`."""

    output: Annotated[
        str | None, _output("FILE", "Append the events to a .jsonl file.", other_spelling="-o")
    ]
    format: Annotated[str | None, _output("NAME", "jsonl, to get events on a terminal.")]
    stats: Annotated[
        str | None, _output("FILE", "Write each epoch's time and mode, and what was skipped.")
    ]
    exit_code: Annotated[
        bool | None, _output(None, "Exit with status 4 if there were events after epoch 0.")
    ]
