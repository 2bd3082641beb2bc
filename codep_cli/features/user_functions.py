"""Calls a function that the user gave for the weights, a similarity or a producer."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codep_cli.arrays import Floats
from codep_cli.errors import DataError
from codep_cli.reading.formats.memory import real_array


def name_of(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "the function")


def result_of(flag: str, function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise DataError(f"{flag}: {name_of(function)} failed with {cause}") from error


def as_numbers(flag: str, function: Callable[..., Any], result: Any) -> Floats:
    """NaN is a gap, and nothing may be infinite."""
    try:
        values = np.array(real_array(result), np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"{flag}: {name_of(function)} must give real numbers.") from error
    if np.isinf(values).any():
        raise DataError(f"{flag}: {name_of(function)} gave an infinite value.")
    return values


def numbers_from(flag: str, function: Callable[..., Any], *arguments: Any) -> Floats:
    return as_numbers(flag, function, result_of(flag, function, *arguments))
