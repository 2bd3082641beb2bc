"""Time codep beside its peers: python -m tests.bench SUITE [--data DIR] [--only TEXT]."""

import argparse
import os
from importlib import import_module
from pathlib import Path

# These pin an older, slower BLAS kernel where they are set. They must go before NumPy loads.
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
# Small calls are timed as they run once a process has made many.
os.environ["CODEP_ALWAYS_COMPILE"] = "1"

SUITES = sorted(
    path.stem.removeprefix("suite_") for path in Path(__file__).parent.glob("suite_*.py")
)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="+", choices=SUITES)
parser.add_argument("--data", type=Path, help="a folder of real data; seeded synthetic without")
parser.add_argument("--jar", type=Path, help="CorrelationDetective.jar")
parser.add_argument("--stream-jar", type=Path, help="CDStream.jar")
parser.add_argument("--peer-limit", type=float, default=300, help="seconds that a jar may take")
parser.add_argument("--only", default="", help="run the cases whose names match this regex")
options = parser.parse_args()
for suite in options.suites:
    import_module(f"tests.bench.suite_{suite}").run(options)
