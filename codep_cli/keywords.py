"""Gives each public function its keywords: in its signature, its docstring and its errors."""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast, get_args

from codep_cli.errors import CodepError, UsageError, require_known
from codep_cli.options.declaration import Option, options_in

Function = TypeVar("Function", bound=Callable[..., Any])

_SELECTIONS = ("columns", "target", "select", "variable", "against", "measure")
# A flag, and any value after it: a quoted text, a number, or a word that is not plain English.
_FLAG = re.compile(
    r"(?<![\w'-])(--[a-z]+(?:-[a-z]+)*)(?![\w'-])"
    r"(?: ('[^']*'|-?\d[\w.,:-]*(?<![.,:])|[A-Z][\w/,]*(?<!,)|[a-z][\w:.-]*(?<![.:])))?"
)
_PROSE = re.compile(
    "a|alone|and|asks|belongs|beyond|bounds|can|cannot|chooses|confirms|differ|does|for|gives|goes|"
    "has|hold|if|in|is|it|keeps|leaves?|lists|makes|means|merges|must|names?|needs?|on|or|picks|"
    "prints|reads|says|scores|sets|settles|shares?|stands|stopped|takes?|tames|tells|than|that|the|"
    "to|was|with|without|writes"
)


def public(group: type) -> Callable[[Function], Function]:
    """Mark a function whose `**options` are those of this group.

    It gets each as its annotation has it: NumPy's and pandas' values as Python's own, and a number
    that names a column as text. One that is None is left out. In its docstring, the line
    `{options}` becomes their description.
    """

    def decorate(function: Function) -> Function:
        options, signature = options_in(group), inspect.signature(function)
        own = [each for each in signature.parameters.values() if each.kind != each.VAR_KEYWORD]
        own_names = {each.name for each in own if each.kind != each.VAR_POSITIONAL}

        @wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Any:
            with naming_keywords(group):
                require_known(keywords, [*options, *own_names])
                typed = {
                    key: _as_hinted(options[key], value) if key in options else value
                    for key, value in keywords.items()
                    if value is not None
                }
                return function(*arguments, **typed)

        only_by_name = inspect.Parameter.KEYWORD_ONLY
        added = [
            inspect.Parameter(keyword, only_by_name, default=None, annotation=option.hint)
            for keyword, option in options.items()
        ]
        checked.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
        described = "\n".join(_described(option, options) for option in options.values())
        checked.__doc__ = inspect.cleandoc(function.__doc__ or "").replace("{options}", described)
        return cast(Function, checked)

    return decorate


@contextmanager
def naming_keywords(group: type) -> Iterator[None]:
    """Have errors speak of keywords. The command prints their `message`, which has the flags."""
    try:
        yield
    except CodepError as error:
        error.args = (_with_keywords(str(error), options_in(group)),)
        raise


def _with_keywords(text: str, options: Mapping[str, Option]) -> str:
    """`--top-k 5` becomes `top_k=5`."""
    by_flag = {option.flag: option for option in options.values()}

    def respelled(match: re.Match[str]) -> str:
        option, value = by_flag.get(match[1]), match[2]
        if option is None:
            return match[0].replace("--no-header", "header=False")
        if option.metavar is None or value is None or _PROSE.fullmatch(value):
            name = f"{option.keyword}=True" if option.metavar is None else f"`{option.keyword}`"
            return name + match[0][len(match[1]) :]
        is_bare = value[0] == "'" or option.flag_type in (int, float)
        return f"{option.keyword}={value if is_bare else repr(value)}"

    return _FLAG.sub(respelled, text)


def _described(option: Option, options: Mapping[str, Option]) -> str:
    """An entry of a NumPy-style list of parameters."""
    kind = re.sub(r"\b(collections\.abc|datetime|typing|os)\.| \| None", "", str(option.hint))
    kind = re.sub(r"(Optional|Union)\[(.*)\]", r"\2", kind).removesuffix(", NoneType")
    heading = f"{option.keyword} : {kind}, " + (
        f"default {option.default}" if option.default else "optional"
    )
    text = option.help.replace("Repeatable.", "May be a list.")
    text = (
        f"{option.metavar}: {text}"
        if option.metavar
        and re.search(rf"\b{option.metavar}\b", text)
        and "|" not in option.metavar
        else text
    )
    text = textwrap.fill(text, 96, initial_indent="    ", subsequent_indent="    ")
    return _with_keywords(f"{heading}\n{text}", options)


def _as_hinted(option: Option, value: Any) -> Any:
    hint, typed = option.hint, value
    if hint is not Any and not {type(value), object} & set(get_args(hint)):
        plain = _plain(value)
        try:
            # To Pydantic, True is as good a number as 1.
            if isinstance(plain, bool) and bool not in get_args(hint):
                raise ValueError(plain)
            is_texts = option.flag_type == list[str] and isinstance(plain, list)
            is_plain = is_texts and all(isinstance(item, str) for item in plain)
            typed = plain if is_plain else _validator(hint)(plain)  # Pydantic is slow to import
        except ValueError:
            raise UsageError(f"{option.keyword} cannot be {repr(value)[:60]}.") from None
    if option.keyword in _SELECTIONS and isinstance(typed, list | tuple) and not typed:
        raise UsageError(f"{option.keyword} is empty, so it picks nothing. None gives the default.")
    return typed


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    is_list = isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)
    return [_plain(item) for item in value] if is_list else value


@cache
def _validator(hint: Any) -> Callable[[Any], Any]:
    from pydantic import ConfigDict, TypeAdapter

    config = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True)
    return TypeAdapter(hint, config=config).validate_python
