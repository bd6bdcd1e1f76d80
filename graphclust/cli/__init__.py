"""The command line. Its modules import no heavy library until a command runs, so that ``--help`` is quick."""

import atexit
import gc
from collections.abc import Sequence

from graphclust.runtime.garbage_collection import raise_collection_threshold
lazy from graphclust.cli.app import app


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command, and exit with its code."""
    raise_collection_threshold()
    atexit.register(gc.freeze)  # skips the final collection, a tenth of a short command's time
    app(arguments, prog_name="graphclust")
