"""Nameless files for what does not fit in memory. They vanish with the process, however it ends."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import psutil

from codep_cli.errors import CodepError

_IN_MEMORY = {"tmpfs", "ramfs", "devtmpfs"}
_FOR_LARGE_FILES = "/var/tmp"  # on disk even where /tmp is not


def scratch_file() -> IO[bytes]:
    return tempfile.TemporaryFile(prefix="codep-", dir=disk_folder())


def disk_folder() -> str:
    """A temporary folder whose files take no memory."""
    for folder in (tempfile.gettempdir(), _FOR_LARGE_FILES):
        if os.access(folder, os.W_OK) and _file_system(folder) not in _IN_MEMORY:
            return folder
    raise CodepError(
        f"This job does not fit in --memory, and {tempfile.gettempdir()} is itself held in memory. "
        "Set TMPDIR to a folder on a disk, or raise --memory."
    )


@contextmanager
def holding(what: str) -> Iterator[None]:
    """Turn a failure to write a scratch file into a message that names the ways out."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from error
        raise CodepError(
            f"Cannot hold {what} in {disk_folder()}: {error.strerror}. "
            "Set TMPDIR to a folder with more room, or raise --memory."
        ) from error


def _file_system(folder: str) -> str:
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    path = Path(folder).resolve()
    return next((kinds[place] for place in (path, *path.parents) if place in kinds), "")
