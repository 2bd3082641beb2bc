"""What an option is, and how it is spelled as a flag and as a keyword."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, partial
from typing import Any, get_args, get_type_hints

Texts = str | Sequence[str] | None
File = str | os.PathLike[str] | None
Span = str | float | timedelta


@dataclass(frozen=True)
class Option:
    """One option: how it is shown and stored. `options_in` adds its keyword and its type."""

    panel: str  # of the command's help
    metavar: str | None  # None for a switch
    help: str
    default: str | None = None  # as it is shown; an option that is not given is None
    stored: bool = True  # whether it can change an answer, and so goes into parameters.json
    other_spelling: str | None = None  # a short flag, or a switch's opposite
    keyword: str = ""
    hint: Any = None

    @property
    def flag(self) -> str:
        return flag_of(self.keyword)

    @property
    def flag_type(self) -> Any:
        """What the command line makes of its values."""
        kinds = set(get_args(self.hint)) - {type(None)}
        if self.metavar is None:
            return bool
        if Sequence[str] in kinds:
            return list[str]
        return kinds.pop() if kinds in ({int}, {float}) else str


@cache
def options_in(group: type) -> dict[str, Option]:
    """The options of a group, by keyword."""
    hints = get_type_hints(group, include_extras=True).items()
    return {
        keyword: replace(hint.__metadata__[0], keyword=keyword, hint=hint.__origin__)
        for keyword, hint in hints
    }


def picked(given: Mapping[str, Any], group: type) -> Any:
    """Those of the given options that belong to a group, or are fields of a dataclass."""
    return {keyword: value for keyword, value in given.items() if keyword in group.__annotations__}


def flag_of(keyword: str) -> str:
    return "--" + keyword.rstrip("_").replace("_", "-")


def as_flags(given: Mapping[str, Any]) -> list[list[str]]:
    """The words of each flag that would give these options."""
    flags = []
    for keyword, value in given.items():
        if value is True or (value is False and keyword == "header"):
            flags.append([flag_of(keyword if value else "no_header")])
        elif value is not None and value is not False:
            values = value if isinstance(value, list | tuple) else [value]
            flags += [[flag_of(keyword), str(each)] for each in values]
    return flags


def panel(title: str, *, stored: bool = True) -> Callable[..., Option]:
    """A maker of options that stand together in the help."""
    return partial(Option, title, stored=stored)
