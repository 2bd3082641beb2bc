"""The files in which kernels' machine code is kept. Looking there does not need Numba."""

import getpass
import hashlib
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

_ROOT = Path(__file__).parents[2]
_DIGEST_BYTES = 32
_OWN_IMPORT = re.compile(rb"^from (codep_cli\.[\w.]+) import", re.MULTILINE)


def is_cached(function: Callable[..., Any]) -> bool:
    """For some types of argument, when this process first looked."""
    return function.__qualname__ in _cached_names(function.__module__)


def load(function: Callable[..., Any], variant: str) -> bytes | None:
    """A file for each variant, with a checksum.

    Numba's own have none, and share an index that two processes can write at cross purposes.
    """
    for root in _readable_roots():
        with suppress(OSError):
            content = _path(root, function, variant).read_bytes()
            if hashlib.sha256(content[_DIGEST_BYTES:]).digest() == content[:_DIGEST_BYTES]:
                return content[_DIGEST_BYTES:]
    return None


def save(function: Callable[..., Any], variant: str, content: bytes) -> None:
    """A full disk costs only the time to compile again."""
    if root := writable_root():
        path = _path(root, function, variant)
        with suppress(OSError):
            path.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
                draft = Path(scratch, "kernel")
                draft.write_bytes(hashlib.sha256(content).digest() + content)
                draft.replace(path)


def _path(root: Path, function: Callable[..., Any], variant: str) -> Path:
    digest = hashlib.sha256(variant.encode()).hexdigest()[:16]
    return root / folder_name(function.__module__) / f"{function.__qualname__}.{digest}.nbc"


@cache
def _cached_names(module: str) -> set[str]:
    names = set()
    for root in _readable_roots():
        with suppress(OSError):
            names |= {name.partition(".")[0] for name in os.listdir(root / folder_name(module))}
    return names


@cache
def folder_name(module: str) -> str:
    """From every source that the module imports: Numba notices edits to one file only."""
    digest, found = hashlib.sha256(), [module, "codep_cli.jit.compiling"]
    for name in found:
        source = _source(name)
        digest.update(source)
        found += sorted({match.decode() for match in _OWN_IMPORT.findall(source)} - set(found))
    return digest.hexdigest()[:16]


@cache
def _source(module: str) -> bytes:
    path = _ROOT.joinpath(*module.split("."))
    return (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()


def _usual_root() -> Path:
    return Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("codep")) / "kernels"


@cache
def _readable_roots() -> list[Path]:
    """One that was filled when an image was built may be read-only."""
    usual, writable = _usual_root(), writable_root()
    return [usual] if writable in (usual, None) else [usual, writable]


@cache
def writable_root() -> Path | None:
    """The first usable of the user's cache folder and a private temporary one (for cron)."""
    # A folder that was asked for by name may be meant for other accounts to read.
    if _made_writable(_usual_root(), 0o755 if os.environ.get("NUMBA_CACHE_DIR") else 0o700):
        return _usual_root()
    user = os.getuid() if hasattr(os, "getuid") else getpass.getuser()
    spare = Path(tempfile.gettempdir()) / f"codep-kernels-{user}"
    if not _made_writable(spare, 0o700):
        return None
    # The cache holds code that will run, so no other account may be able to write there.
    status = spare.lstat()
    private = os.name == "nt" or (status.st_uid == user and not status.st_mode & 0o077)
    return spare if private else None


def _made_writable(folder: Path, mode: int) -> bool:
    try:
        folder.mkdir(mode=mode, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:
        return False
    return True
