"""Clocks and tables for every suite."""

import subprocess
import sys
import time
from typing import NamedTuple

CODEP = [sys.executable, "-m", "codep_cli"]

# A child's peak starts from its parent's size, so a small process in between does the measuring.
_WATCH = """
import resource, subprocess, sys, time
start = time.perf_counter()
try:
    status = subprocess.run(sys.argv[2:], timeout=float(sys.argv[1])).returncode
except subprocess.TimeoutExpired:
    status = 124
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(f"\\n{time.perf_counter() - start} {peak * (1 if sys.platform == 'darwin' else 1024)}")
sys.exit(status)
"""


class Finished(NamedTuple):
    seconds: float
    peak_bytes: int
    output: str


def time_command(command, limit=3600, env=None):
    """Run a process from start to exit. Past `limit` seconds it is ended and None is returned."""
    watched = [sys.executable, "-S", "-c", _WATCH, str(limit), *map(str, command)]
    done = subprocess.run(watched, capture_output=True, text=True, env=env)
    if done.returncode == 124:
        return None
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, peak = figures.split()
    return Finished(float(seconds), int(peak), output + done.stderr)


def time_call(function, repeats=3):
    """The least seconds that `function()` took, and what it returned."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        result = function()
        best = min(best, time.perf_counter() - start)
    return best, result


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")


def print_row(*cells):
    """A row of a Markdown table, with floats to three figures."""
    shown = [f"{float(f'{cell:.3g}'):,g}" if isinstance(cell, float) else cell for cell in cells]
    print("| " + " | ".join(map(str, shown)) + " |", flush=True)


def search_seconds(detection):
    """Without reading, writing and the loading of kernels."""
    return sum(stage["duration"] for stage in detection.stats["stageDurations"][:3])
