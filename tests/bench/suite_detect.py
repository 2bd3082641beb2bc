"""`detect` beside CorrelationDetective.jar, each as a whole process on the same CSV file."""

import json
import os
import re
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import polars as pl

from tests.bench.search_data import dataset, write_csv
from tests.bench.timing import CODEP, print_header, print_row, time_command

NOT_SEARCH = ("Read", "Load kernels", "Write")
PEER_DIGITS = 1e-4  # it prints four decimals
PEER_MEASURES = {
    "pearson": "pearson_correlation",
    "euclidean": "euclidean_similarity",
    "multipole": "multipole",
    "total-correlation": "total_correlation",
}


class Case(NamedTuple):
    measure: str
    pattern: str
    data: str
    series: int | None = None  # where the peer is known to need minutes for all of them
    tau: float | None = None
    jump: float = 0  # −1 asks the peer for irreducibility
    clusters: bool = False  # time that strategy too

    def __str__(self):
        query = f", τ {self.tau}" if self.tau else ""
        constraint = {0: "", -1: ", irreducible"}.get(self.jump, f", jump {self.jump}")
        return f"{self.measure} {self.pattern}{query}{constraint}: {self.data}"

    def flags(self):
        flags = ["--measure", self.measure, "--pattern", self.pattern]
        flags += ["--tau", self.tau] if self.tau else []
        flags += {0: [], -1: ["--irreducible"]}.get(self.jump, ["--min-jump", self.jump])
        flags += ["--bins", 10] * (self.measure == "total-correlation")
        # The jar scales series to unit vectors before it takes their distances.
        return flags + ["--transform", "unit"] * (self.measure == "euclidean")


CASES = [
    *[Case("pearson", "1,2", data, clusters=True) for data in ("returns", "SST", "levels")],
    *[Case("pearson", "1,2", data) for data in ("bus", "tall")],
    Case("pearson", "1,2", "wide", 2880),
    Case("pearson", "1,2", "returns", tau=0.85),
    Case("pearson", "1,2", "returns", tau=0.8, jump=0.05),
    Case("pearson", "1,2", "returns", tau=0.8, jump=-1),
    *[Case("pearson", "1,3", data, clusters=True) for data in ("returns", "SST")],
    Case("pearson", "1,3", "levels", 360),
    *[Case("pearson", "2,2", data) for data in ("returns", "SST")],
    Case("pearson", "2,2", "levels", 360),
    Case("pearson", "1,4", "returns", 360),
    Case("pearson", "1,4", "SST", 360),
    Case("pearson", "2,3", "returns", 180),
    Case("euclidean", "1,2", "returns"),
    *[Case("multipole", "3", data) for data in ("returns", "SST")],
    Case("multipole", "4", "returns", 180),
    Case("total-correlation", "3", "SST"),
    Case("total-correlation", "3", "returns", 180),
]


def run(options):
    if not options.jar:
        raise SystemExit("This suite needs --jar.")
    ratios = {}
    print_header(
        *("Case", "Series", "Java, s", "codep, s", "Search", "Whole", "Memory", "`clusters`"),
        "Our rows that Java has",
    )
    with tempfile.TemporaryDirectory() as scratch:
        for number, case in enumerate(CASES):
            if re.search(options.only, str(case)):
                folder = Path(scratch, str(number))
                folder.mkdir()
                ratios[case] = _compare(case, options, folder, first=not ratios)
    for title, measures in (("Pearson", {"pearson"}), ("all measures", PEER_MEASURES)):
        if found := [ratio for case, ratio in ratios.items() if case.measure in measures]:
            mean = statistics.geometric_mean(found)
            print(
                f"\nSearch, {title}: {mean:.0f}× as a geometric mean, {min(found):.0f}× at least."
            )


def time_detect(arguments, folder, repeats=3, env=None):
    """The median run's search time and process, with the kernels already compiled."""
    command = [*CODEP, "detect", *arguments, "-q", "--stats", folder / "stats.json"]
    runs = []
    while len(runs) < repeats:
        process = time_command([*command, "-o", folder / "ours.csv"], env=env)
        stats = json.loads((folder / "stats.json").read_text())
        stages = {stage["name"]: stage["duration"] for stage in stats["stageDurations"]}
        if stages["Load kernels"] < 0.5 or env:
            runs.append((stats["totalDuration"] - sum(map(stages.get, NOT_SEARCH)), process))
        else:
            env = dict(os.environ)
    return sorted(runs)[len(runs) // 2]


def _compare(case, options, folder, first):
    values, file = dataset(case.data, options.data), folder / "input.csv"
    count, peer = 2 * (case.series or values.shape[1]), None
    while peer is None:
        count //= 2
        write_csv(values[:, :count], file)
        peer = _time_peer(case, file, folder, options)
    peer_search = float(re.search(r"Total duration *: ([\d.]+)", peer.output)[1])
    search, ours = time_detect([file, *case.flags()], folder)
    agreement = _agreement(next((folder / "results").rglob("*.csv")), folder / "ours.csv", case)
    clusters = ""
    if case.clusters:
        seconds = time_detect([file, *case.flags(), "--strategy", "clusters"], folder, 1)[0]
        clusters = f"{peer_search / seconds:.0f}×"
    print_row(
        *(case, f"{count:,}", peer_search, search, f"{peer_search / search:,.0f}×"),
        *(f"{peer.seconds / ours.seconds:.1f}×", f"1/{peer.peak_bytes / ours.peak_bytes:.1f}"),
        *(clusters, agreement),
    )
    if first:
        empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder / "kernels")}
        cold = time_detect([file, *case.flags()], folder, 1, empty_cache)[1]
        ratio = f"{peer.seconds / cold.seconds:.1f}×"
        print_row("the same, on the first run ever", "", "", "", "", ratio, "", "", "")
    return peer_search / search


def _time_peer(case, file, folder, options):
    # It leaves one processor idle.
    java = ["java", "-Xmx8g", f"-XX:ActiveProcessorCount={os.cpu_count() + 1}", "-cp", options.jar]
    query = ["threshold" if case.tau else "topk", case.tau or 0, case.jump, 100]
    sides = [*case.pattern.split(","), 0][:2]
    command = [*java, "core/Main", "cd", file, folder, PEER_MEASURES[case.measure], *query, *sides]
    return time_command(command, options.peer_limit)


def _agreement(theirs, ours, case):
    """How many rows both found. A row that beats one of ours and that we lack is a failure."""
    theirs, ours = _scores(theirs), _scores(ours)
    shared = theirs.keys() & ours.keys()
    least = case.tau or min(ours.values())
    differing = [key for key in shared if abs(theirs[key] - ours[key]) > PEER_DIGITS]
    lacking = [key for key in theirs.keys() - shared if theirs[key] > least + PEER_DIGITS]
    flaws = f"; {len(differing)} differ, {len(lacking)} only in Java" * bool(differing or lacking)
    return f"{len(shared):,} of {len(ours):,}{flaws}"


def _scores(path):
    rows = (
        pl.read_csv(path, infer_schema=False).drop_nulls("lhs").select("lhs", "rhs", "sim").rows()
    )
    return {
        frozenset(frozenset((side or "").split("-")) for side in sides): float(score)
        for *sides, score in rows
    }
