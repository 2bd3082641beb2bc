"""What the checks cost beside a plain search, and how often noise passes `--null`."""

import logging
import re
import tempfile
from pathlib import Path

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtr

from codep_cli import detect
from tests.bench.search_data import dataset, write_csv
from tests.bench.timing import CODEP, print_header, print_row, time_call, time_command

_EXTRAS = {
    "--null 99": {"null": 99},
    "--signed": {"signed": True},
    "--holdout 0.3": {"holdout": 0.3},
}
_NOISES = {
    "white": lambda normal, heavy: normal,
    "heavy tails": lambda normal, heavy: heavy,
    "AR(0.8)": lambda normal, heavy: _persistent(normal, 0.8),
    "AR(0.93)": lambda normal, heavy: _persistent(normal, 0.93),
    "skewed AR(0.8)": lambda normal, heavy: np.exp(0.6 * _persistent(normal, 0.8)),
    "runs of 0 and 1": lambda normal, heavy: 1.0 * (_persistent(normal, 0.8) > 1.5),
    "AR(0.8), heavy shocks": lambda normal, heavy: _persistent(heavy, 0.8),
    "GARCH": lambda normal, heavy: _garch(normal),
    "random walks": lambda normal, heavy: normal.cumsum(axis=0),
    "one period, any phase": lambda normal, heavy: normal + _seasons(normal),
    "80% zeros": lambda normal, heavy: np.maximum(normal - 0.84, 0),
    "one jump in level": lambda normal, heavy: normal + _jumps(normal),
}
_RUNS = 1000


def run(options):
    logging.disable(logging.WARNING)
    parts = {"costs": _costs, "report": _report}
    with tempfile.TemporaryDirectory() as folder:
        for name, part in parts.items():
            if re.search(options.only, name):
                part(options.data, Path(folder))
    noises = {
        name: noise for name, noise in _NOISES.items() if re.search(options.only, f"noise {name}")
    }
    if noises:
        _noise(noises)


def _costs(data, folder):
    print_header("Data", "Through", "Plain, s", *(f"`{flags}`, times plain" for flags in _EXTRAS))
    returns = dataset("returns", data)
    inputs = {"returns": returns, "few returns": returns[:, :30].copy()}
    for name, values in (inputs | {name: dataset(name, data) for name in ("SST", "bus")}).items():
        label = f"{name}, {values.shape[1]:,} × {len(values):,}"

        def call(repeats, values=values, **extra):
            return time_call(lambda: detect(values, **extra).results, repeats)[0]

        detect(values[:, :9], null=1, signed=True)  # loads the kernels
        plain = call(5)
        costs = [call(1 if "null" in extra else 3, **extra) / plain for extra in _EXTRAS.values()]
        print_row(label, "Python", plain, *costs)
        write_csv(values, folder / "in.csv")
        command = [*CODEP, "detect", folder / "in.csv"]
        plain = time_command(command).seconds
        costs = [time_command(command + flags.split()).seconds / plain for flags in _EXTRAS]
        print_row(label, "command", plain, *costs)


def _report(data, folder):
    print_header("Results", "Search, s", "Report, s", "Report, MB")
    values, page = dataset("returns", data), folder / "report.html"
    for count in (100, 1_000_000):
        searching, found = time_call(
            lambda count=count: detect(values, top_k=count, holdout=0.3), 2
        )
        drawing, _ = time_call(lambda found=found: found.save_report(page), 2)
        print_row(f"{count:,}", searching, drawing, page.stat().st_size / 1e6)


def _noise(noises):
    measures = ("pearson", "spearman")
    print_header("Independent noise", *(f"Runs with p ≤ 0.05, {name}" for name in measures))
    for name, noise in noises.items():
        passed = np.zeros(len(measures))
        for seed in range(_RUNS):
            random = np.random.default_rng(seed)
            values = noise(random.standard_normal((300, 15)), random.standard_t(2, (300, 15)))[100:]
            query = {"top_k": 1, "null": 19, "seed": seed, "allow_levels": True, "threads": 1}
            for at, measure in enumerate(measures):
                passed[at] += detect(values, measure=measure, **query).results["p_value"][0] <= 0.05
        print_row(name, *(f"{count / _RUNS:.1%}" for count in passed))


def _garch(shocks):
    moves, variance = np.empty_like(shocks), 1.0
    for row, shock in enumerate(shocks):
        moves[row] = np.sqrt(variance) * shock
        variance = 0.02 + 0.12 * moves[row] ** 2 + 0.86 * variance
    return moves


def _seasons(normal):
    """The first row, which is not searched, gives the phases."""
    return 1.5 * np.sin(2 * np.pi * (np.arange(len(normal))[:, None] / 24 + ndtr(normal[0])))


def _jumps(normal):
    return 3.0 * (np.arange(len(normal))[:, None] > 100 + 200 * ndtr(normal[0]))


def _persistent(shocks, memory):
    return lfilter([1], [1, -memory], shocks, axis=0)
