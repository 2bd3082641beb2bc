"""Checks the options that say how to read a table."""

from collections.abc import Mapping
from typing import Any

from codep_cli.errors import UsageError, choose, require_at_least, require_known
from codep_cli.options.shared import ReadOptions

LAYOUTS = ("columns", "rows", "long")
JOINS = ("outer", "inner")
_CHARACTER_NAMES = {
    "tab": "\t",
    "\\t": "\t",
    "space": " ",
    "comma": ",",
    "semicolon": ";",
    "point": ".",
}


def checked(options: Mapping[str, Any], kind: Any = ReadOptions) -> Any:
    """The options that were given, each in one spelling. A bad one is refused."""
    require_known(options, kind.__optional_keys__)
    given = {keyword: value for keyword, value in options.items() if value is not None}
    for keyword in given.keys() & {"separator", "decimal"}:
        given[keyword] = _CHARACTER_NAMES.get(given[keyword].lower(), given[keyword])
    separator = given.get("separator", ",")
    if len(separator.encode(errors="replace")) != 1 or separator in '"\r\n':
        raise UsageError(f"--separator takes one character, tab or space; not {separator!r}.")
    if given.get("decimal", ".") not in (".", ","):
        raise UsageError(f"--decimal takes '.' or ','; not {given['decimal']!r}.")
    if "%" not in given.get("date_format", "%"):
        raise UsageError(
            f"--date-format takes a pattern such as %d/%m/%Y; not {given['date_format']!r}."
        )
    require_at_least("--skip-rows", given.get("skip_rows"), 0)
    try:
        "a".encode(given.get("encoding", "utf-8"))  # which, unlike codecs, takes no rot13 or zip
    except (LookupError, TypeError, ValueError):
        raise UsageError(f"--encoding: {given['encoding']!r} is not a known encoding.") from None
    if "layout" in given:
        given["layout"] = choose("--layout", given["layout"], LAYOUTS)
    if "join" in given:
        given["join"] = choose("--join", given["join"], JOINS)
    if "series" in given and given.setdefault("layout", "long") != "long":
        raise UsageError("--series belongs to --layout long.")
    return given
