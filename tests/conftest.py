import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

from codep_cli.cli.app import app
from codep_cli.jit.kernels import ALWAYS_COMPILE

# Or the order of the tests would decide which of them run machine code. See tests/jit.
os.environ[ALWAYS_COMPILE] = "1"

pytest.register_assert_rewrite("tests.search.cases")

settings.register_profile(
    "quick", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.register_profile(
    "thorough", settings.get_profile("quick"), derandomize=False, max_examples=3000
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def fixtures():
    return Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def codep(tmp_path, monkeypatch):
    """Run the command in this process, in an empty folder. An unexpected exception propagates."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, stdin=None):
        return CliRunner().invoke(app, list(map(str, arguments)), stdin, catch_exceptions=False)

    return run
