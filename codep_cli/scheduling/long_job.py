"""What `--scheduler` and `--checkpoint` give a job."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from codep_cli.scheduling.checkpoint import Checkpoint, open_checkpoint
from codep_cli.scheduling.cluster import Cluster, connect
from codep_cli.scheduling.crew import Crew
from codep_cli.scheduling.resources import Resources


class LongJob(NamedTuple):
    scheduler: str | None = None
    checkpoint: str | os.PathLike[str] | None = None

    @contextmanager
    def opened(self, resources: Resources) -> Iterator["Backing"]:
        """Before the input is read, so that a bad file or address costs no time."""
        with ExitStack() as stack:
            yield Backing(
                stack.enter_context(open_checkpoint(self.checkpoint)) if self.checkpoint else None,
                stack.enter_context(connect(self.scheduler, resources)) if self.scheduler else None,
            )


class Backing(NamedTuple):
    checkpoint: Checkpoint | None
    cluster: Cluster | None

    @contextmanager
    def crew(self, prepare: Callable[[Resources], object]) -> Iterator[Crew | None]:
        if self.cluster is None:
            yield None
            return
        with closing(Crew(self.cluster, prepare)) as crew:
            yield crew
