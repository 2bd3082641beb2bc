"""The first run ever of small jobs, beside a later one and one with every kernel cached."""

import os
import re
import tempfile
from statistics import median

from codep_cli.jit.kernels import ALWAYS_COMPILE
from tests.bench.timing import CODEP, print_header, print_row, time_command

PRICES = "fixtures/prices.csv --transform log-returns"
JOBS = {
    "`detect`": f"detect {PRICES} --pattern 1,2 --tau 0.7 --min-jump 0.05",
    "`detect`, r2": f"detect {PRICES} --measure r2 --top-k 10",
    "`pairwise`": "pairwise fixtures/a.csv fixtures/b.csv --transform log-returns",
    "`matrix`, nvi": f"matrix {PRICES} --measure nvi",
    "`feature-distance`": "feature-distance fixtures/panel.csv --neighbours 2",
    "`check`": f"check {PRICES} --relation USD~CNY+INR",
    "`stream`": "stream fixtures/feed/history.csv fixtures/feed/ticks.csv"
    " --transform log-returns --slot 1m --window 30 --tau 0.9",
    "`detect` 2,3, which must compile": f"detect {PRICES} --pattern 2,3 --top-k 10",
}


def run(options):
    titles = "First, s", "Later, s", "MB", "Always compiled: first, s", "Later, s", "MB"
    print_header("Job", *titles)
    for name, job in JOBS.items():
        if re.search(options.only, name):
            print_row(name, *_runs(job, ""), *_runs(job, "1"))


def _runs(job, always_compile):
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"NUMBA_CACHE_DIR": folder, ALWAYS_COMPILE: always_compile}
        first, *later = (time_command([*CODEP, *job.split()], env=environment) for _ in range(4))
    return first.seconds, median(own.seconds for own in later), later[-1].peak_bytes // 10**6
