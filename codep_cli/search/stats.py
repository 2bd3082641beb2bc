"""The search's statistics, under the Java library's names."""

from typing import Any

from codep_cli.search.walks import Tally

READING, LOADING, WRITING = "Read", "Load kernels", "Write"
PAIRWISE = "Compute pairwise distances"
CLUSTERING = "Hierarchical clustering"
BOUNDING = "Recursive bounding"
STAGES = (PAIRWISE, CLUSTERING, BOUNDING, READING, LOADING, WRITING)


def counters(tally: Tally, threads: int) -> dict[str, Any]:
    """The last four count mechanisms that this search does not have."""
    return {
        "nLookups": tally.lookups,
        "nCCs": tally.combinations,
        "nSecCCs": tally.single,
        "nParallelCCs": tally.combinations if threads > 1 else 0,
        "avgCCSize": tally.members / max(tally.combinations, 1),
        "nPosDCCs": tally.accepted,
        "nNegDCCs": tally.rejected,
        "actualHashSize": 0,
        "nDiscountedCCs": 0,
        "nDiscountCuts": 0,
        "discountingTime": 0,
    }
