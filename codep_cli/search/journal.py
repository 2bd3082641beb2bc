"""A search in a checkpoint: the groups found so far, and what is left of the pass under way.

Scores are not stored. They depend on a group's members alone, and are computed again.
"""

from dataclasses import asdict, fields
from numbers import Real
from typing import Any, NamedTuple

from codep_cli.arrays import Floats, Ints32
from codep_cli.errors import DataError
from codep_cli.runtime.checkpoint import Arrays, Checkpoint, fingerprint
from codep_cli.search.collecting import BestCollector, CandidateSink
from codep_cli.search.members import ExcludedPairs
from codep_cli.search.passes import Block
from codep_cli.search.problem import PassKey
from codep_cli.search.query import Query, Shape
from codep_cli.search.records import rows_of
from codep_cli.search.walks import Tally, WalkSetting

_FRONTIER = "frontier"


class SavedPass(NamedTuple):
    """Where in a pass a saved search stands."""

    pass_key: PassKey
    floor: float
    digest: str
    blocks: list[Block]


def job_of(
    values: Floats, query: Query, targets: Ints32 | None, excluded_pairs: ExcludedPairs | None
) -> dict[str, str]:
    """The name by which a checkpoint knows a search.

    Only what differs from its default counts, so that a new option spoils no saved file.
    """
    asked: dict[str, object] = {
        name: float(value) if isinstance(value, Real) else value
        for (name, value), field in zip(query.identity().items(), fields(query), strict=True)
        if value != field.default
    }
    asked["targets"] = None if targets is None else targets.tolist()
    asked["barring"] = excluded_pairs and excluded_pairs.identity()  # a stored key
    return {"command": "detect", "query": fingerprint(asked), "data": fingerprint(values)}


class Journal:
    """Saves a search to a checkpoint, and restores it."""

    def __init__(self, checkpoint: Checkpoint, sink: CandidateSink, strategies: set[str]) -> None:
        self.checkpoint, self._sink, self._strategies = checkpoint, sink, strategies
        self.bookmark: SavedPass | None = None
        self.finished: list[Shape] = []
        self._keeps_all = not isinstance(sink.results, BestCollector)
        if self._keeps_all:
            sink.on_collected = self._note
        if "pass" in (state := checkpoint.state):
            if state["keepsAll"] != self._keeps_all:  # for a --top-k beyond --max-results
                raise DataError(f"{checkpoint.path} was saved with another --max-results.")
            sink.tally.add(Tally(**state["tally"]))
            strategies.update(state["strategies"])
            self.finished = shapes = sink.problem.shapes
            if state["pass"]:
                self.bookmark = self._read_bookmark(state["pass"])
                self.finished = shapes[: shapes.index(self.bookmark.pass_key.shape)]
                if sink.problem.query.traits.has_units and not state.get("byMerit"):
                    # Its cuts are similarities, so its blocks belong to no walk of today's.
                    self.bookmark = self.bookmark._replace(digest="")

    def recall(self, shape: Shape) -> None:
        """Collect the saved results of this shape."""
        for (groups,) in self.checkpoint.read(_shelf(shape)):
            self._sink.keep(groups, self._sink.problem.measure.merit(groups, shape), shape)

    def forget(self, shape: Shape) -> None:
        self.checkpoint.clear(_shelf(shape))

    def save(self, bookmark: SavedPass | None) -> None:
        """With no bookmark, the search is complete."""
        sink, checkpoint = self._sink, self.checkpoint
        state = {
            "pass": bookmark and _written(bookmark),
            "keepsAll": self._keeps_all,
            "byMerit": True,
            "tally": asdict(sink.tally),
            "strategies": sorted(self._strategies),
        }
        blocks = bookmark.blocks if bookmark else []
        shelves: dict[str, list[Arrays]] = {_FRONTIER: [[block.nodes] for block in blocks]}
        if isinstance(sink.results, BestCollector):
            best, pattern = sink.results.best(), sink.problem.query.pattern
            for shape in sink.problem.shapes:
                shelves[_shelf(shape)] = [[rows_of(best, shape, pattern)[1]]]
        checkpoint.save(state, shelves)

    def _note(self, groups: Ints32, shape: Shape) -> None:
        self.checkpoint.append(_shelf(shape), [groups])

    def _read_bookmark(self, saved: dict[str, Any]) -> SavedPass:
        entries = zip(self.checkpoint.read(_FRONTIER), saved["blocks"], strict=True)
        blocks = [Block(nodes, frozen, share) for (nodes,), (frozen, share) in entries]
        setting = WalkSetting(**{key: saved[key] for key in WalkSetting._fields if key in saved})
        pass_key = PassKey(Shape(*saved["shape"]), saved["cut"], setting)
        return SavedPass(pass_key, saved["floor"], saved["digest"], blocks)


def _written(bookmark: SavedPass) -> dict[str, Any]:
    shape, cut, setting = bookmark.pass_key
    return {
        "shape": shape,
        "cut": cut,
        **setting._asdict(),
        "floor": bookmark.floor,
        "digest": bookmark.digest,
        "blocks": [(block.frozen, block.share) for block in bookmark.blocks],
    }


def _shelf(shape: Shape) -> str:
    return f"found {shape.left},{shape.right}"
