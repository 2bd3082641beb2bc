import numpy as np
import polars as pl
import pytest

from codep_cli import feature_distance


@pytest.fixture(scope="session")
def square():
    """The distances as an array, with no scaling or filling unless it is asked for."""

    def measure(*data, **options):
        frame = feature_distance(*data, **{"scale": "none", "fill": "drop", **options})
        return frame[:, 1:].to_numpy()

    return measure


@pytest.fixture
def saved(tmp_path):
    """Write a file from lines, which `|` may part."""

    def save(text, name="panel.csv"):
        (tmp_path / name).write_bytes(text.replace("|", "\n").encode() + b"\n")
        return tmp_path / name

    return save


@pytest.fixture
def features_of(tmp_path):
    """What the metric reads, unscaled unless that is asked for."""

    def read(*data, **options):
        target = tmp_path / "features.parquet"
        feature_distance(*data, features_output=target, **{"scale": "none", **options})
        return pl.read_parquet(target)

    return read


@pytest.fixture
def rng():
    return np.random.default_rng(0)
