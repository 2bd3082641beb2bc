"""Machine code is kept between runs, and only sound and current files are used."""

import os
import subprocess
import sys

import pytest

from codep_cli.jit import cache

RANK = """
import numpy
from codep_cli.series import standardise
print(standardise.average_ranks(numpy.array([[5.0, 1.0, 5.0]])).tolist())
print(len(standardise._fill_ranks.compiled.stats.cache_hits))
"""


def test_kernels_are_cached_and_a_damaged_cache_does_no_harm(tmp_path):
    def run():
        environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        done = subprocess.run(
            [sys.executable, "-c", RANK], env=environment, capture_output=True, text=True
        )
        return done.stdout.splitlines()

    assert [run(), run()] == [["[[2.5, 1.0, 2.5]]", hits] for hits in "01"]
    for damage in (lambda data: b"", lambda data: data[:4096] + bytes(4096) + data[8192:]):
        for file in tmp_path.rglob("*.nb?"):
            file.write_bytes(damage(file.read_bytes()))
        assert [run(), run()] == [["[[2.5, 1.0, 2.5]]", hits] for hits in "01"]


@pytest.mark.parametrize("edited", ["tolerances", "jit.sums", "jit.compiling"])
def test_an_edit_to_an_imported_module_changes_the_cache_folder(monkeypatch, edited):
    module, read = "codep_cli.search.scoring", cache._source
    before = cache.folder_name(module)
    monkeypatch.setattr(cache, "_source", lambda name: read(name) + b"#" * name.endswith(edited))
    assert cache.folder_name.__wrapped__(module) != before


@pytest.fixture
def new_process(tmp_path, monkeypatch):
    """As far as the cache's folders go."""
    monkeypatch.setattr(cache.tempfile, "tempdir", str(tmp_path))
    for name in ("writable_root", "_readable_roots"):
        monkeypatch.setattr(cache, name, getattr(cache, name).__wrapped__)


@pytest.mark.skipif(os.name != "posix", reason="needs modes")
@pytest.mark.usefixtures("new_process")
def test_without_a_home_only_a_private_temporary_folder_is_trusted(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.path.join(os.devnull, "cache"))
    folder = cache.writable_root()
    assert folder.parent == tmp_path
    folder.chmod(0o777)
    assert cache.writable_root() is None


@pytest.mark.usefixtures("new_process")
def test_a_cache_that_an_image_filled_serves_when_it_is_read_only(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "image"))
    cache.save(cache.save, "at build", b"first")
    # Modes would not stop root.
    writable = cache._made_writable
    monkeypatch.setattr(
        cache,
        "_made_writable",
        lambda own, mode: own.parent.name != "image" and writable(own, mode),
    )
    cache.save(cache.save, "later", b"second")
    assert [cache.load(cache.save, own) for own in ("at build", "later")] == [b"first", b"second"]
    assert len(list((tmp_path / "image").rglob("*.nbc"))) == 1
