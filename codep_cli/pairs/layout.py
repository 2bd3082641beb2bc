"""Which pairs the user wants, and in what shape."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass

from codep_cli.errors import UsageError, choose, require_at_least

ORDERS = ("input", "cluster")
LINKAGE_METHODS = ("ward", "average", "single", "complete")

_TREE_FLAGS = "--clusters, --order cluster, --linkage and --plot"


@dataclass
class PairLayout:
    """Which pairs the user wants, and in what shape."""

    long: bool = False
    top_k: int | None = None
    tau: float | None = None
    against: str | Sequence[str] | None = None
    neighbours: int | None = None
    fdr: float | None = None
    order: str = "input"
    clusters: int | str | None = None
    linkage: str | os.PathLike[str] | None = None
    linkage_method: str = "ward"
    plot: str | os.PathLike[str] | None = None
    denoise: bool = False
    detone: int | None = None
    window: int | None = None

    def __post_init__(self) -> None:
        self.order = choose("--order", self.order, ORDERS)
        self.linkage_method = choose("--linkage-method", self.linkage_method, LINKAGE_METHODS)
        require_at_least("--top-k", self.top_k, 1)
        require_at_least("--neighbours", self.neighbours, 1)
        require_at_least("--detone", self.detone, 1)
        if self.tau is not None and not math.isfinite(self.tau):
            raise UsageError(f"--tau takes a number; not {self.tau}.")
        if self.fdr is not None and not 0 < self.fdr < 1:
            raise UsageError(f"--fdr takes a share above 0 and below 1; not {self.fdr:g}.")
        if self.clusters is not None:
            self.clusters = _cluster_count(self.clusters)
        if self.against is not None and not isinstance(self.against, str):
            names = list(dict.fromkeys(self.against))
            self.against = names if len(names) > 1 else next(iter(names), None)
        if conflict := self._conflict():
            raise UsageError(conflict)

    def _conflict(self) -> str | None:
        if self.neighbours and (self.ranked or self.needs_tree):
            return (
                "--neighbours is a table of its own, so it takes none of --top-k, --tau, --fdr, "
                f"{_TREE_FLAGS}."
            )
        if self.against is not None and (self.needs_tree or self.cleans):
            whole = _TREE_FLAGS if self.needs_tree else "--denoise and --detone"
            return (
                f"--against scores some rows of the matrix, and {whole} need all of it. Leave out "
                "one or the other."
            )
        if self.clusters and (self.long or self.ranked):
            return "--clusters is a table of its own. Leave out --long, --top-k, --tau and --fdr."
        if self.ranked and self.order == "cluster":
            return "--top-k, --tau and --fdr list the closest first. Leave out --order cluster."
        if self.window is not None and self.needs_tree:
            return f"--window gives a list for each window, so it takes none of {_TREE_FLAGS}."
        if self.fdr and self.cleans:
            return "--fdr tests pairs as they were measured. Leave out --denoise and --detone."
        return None

    @property
    def against_names(self) -> list[str]:
        return [self.against] if isinstance(self.against, str) else list(self.against or ())

    @property
    def ranked(self) -> bool:
        return self.top_k is not None or self.tau is not None or self.fdr is not None

    @property
    def _is_selection(self) -> bool:
        return bool(self.ranked or self.neighbours or self.clusters or self.against is not None)

    @property
    def square(self) -> bool:
        return not (self.long or self._is_selection)

    @property
    def every_pair(self) -> bool:
        """Whether it is a list of them all."""
        return self.long and not self._is_selection

    @property
    def needs_tree(self) -> bool:
        return bool(self.order == "cluster" or self.linkage or self.plot or self.clusters)

    @property
    def cleans(self) -> bool:
        """Whether the eigenvalues of the square are changed first."""
        return bool(self.denoise or self.detone)


def _cluster_count(given: int | str) -> int | str:
    word = str(given).strip().lower()
    if word == "auto":
        return word
    if not (word.isdecimal() and len(word) < 10 and int(word) >= 2):
        raise UsageError(f"--clusters takes auto or a whole number from 2; not {given!r}.")
    return int(word)
