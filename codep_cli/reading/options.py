"""The keywords that say how to read series. Each is also a flag."""

from collections.abc import Sequence
from typing import TypedDict


class ReadOptions(TypedDict, total=False):
    index: str | None
    columns: str | Sequence[str] | None
    exclude: str | Sequence[str] | None
